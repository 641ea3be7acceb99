"""Events from producers that have no Kafka client."""

import asyncio
from typing import Annotated

from msgspec import Meta, Raw, Struct

from clickwake.api.bodies import invalid
from clickwake.api.calls import Call, Calls
from clickwake.topics import key_of
from core.codec import encode, json_schema
from core.errors import BadEventError, OutageError
from core.events import Consent, Erase, Event
from core.settings import Settings
from stream.outlet import Records

calls = Calls("Events", "ranking")

MAX_EVENTS = 10_000
_CONFIRMED_WITHIN_S = 10

_Event = Annotated[Raw, Meta(extra_json_schema={"oneOf": list(json_schema()["$defs"].values())})]


class Accepted(Struct):
    events: int


@calls.post("/events")
async def post_events(call: Call, body: Annotated[list[_Event], Meta(max_length=MAX_EVENTS)]) -> Accepted:
    """Send events to the input topic.

    One bad event refuses them all. The answer comes once Kafka has confirmed them, and a repeat changes
    nothing. `consent` and `erase` events need the privacy right as well.
    """
    settings = call.services.settings
    events = await asyncio.to_thread(_decoded, body, settings)
    if any(isinstance(event, Consent | Erase) for event in events):
        call.holder.require("privacy")
    records = Records(list(map(key_of, events)), list(map(encode, events)))
    try:
        async with asyncio.timeout(_CONFIRMED_WITHIN_S):
            await call.services.outlet.publish({settings.topics.events[0]: records})
    except TimeoutError:
        raise OutageError("kafka", f"no answer in {_CONFIRMED_WITHIN_S} s") from None
    return Accepted(len(events))


def _decoded(messages: list[Raw], settings: Settings) -> list[Event]:
    codec, events = settings.codec(), list[Event]()
    for index, message in enumerate(messages):
        try:
            events += codec.decode(bytes(message))
        except BadEventError as error:
            raise invalid(f"No event was sent. At `$[{index}]`, {error}") from None
    return events
