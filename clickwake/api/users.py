"""Looking at one user's data. Kafka has confirmed the ledger's record of a look before anything is shown."""

import time
from collections.abc import Callable, Coroutine
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any, TypeVar

import anyio
from fastapi import HTTPException, Path
from msgspec import Struct

from clickwake.api.calls import Call, Calls
from clickwake.api.lookout.dead_letters import letter_at
from clickwake.api.privacy import Subject
from clickwake.api.services import AS_OF_MS
from clickwake.privacy.letters import users_in
from clickwake.privacy.looks import record_look
from core.ads import Ad
from core.consent import Standing
from core.errors import ClickwakeError
from core.events import LongText, Text
from core.settings.api import MAX_DEADLINE_MS
from core.times import now_ms
from stream.dead_letters import DeadLetter
from stream.ranking.messages import Explanation, Interests, Ranking, RankRequest, Recommendations

calls = Calls("Privacy", "privacy")
Part = TypeVar("Part")

TOP = 6

_Position = Annotated[int, Path(ge=0, lt=2**63)]


class Look(Subject, kw_only=True):
    query: LongText | None = None
    ad: Text | None = None
    """The ad whose score is explained: by default, the one ranked first."""


class Profile(Struct, kw_only=True):
    """A part that cannot be had is null, and `absent` says why."""

    user: str
    consent: Standing | None
    """Null while Redis is down."""
    as_of_ms: int | None
    """Null for now. A history too old for the model to read today is shown as it stood at its last step."""
    ranking: Ranking | None
    ads: list[Ad]
    """Those of the ranking, as the catalogue has them. Empty while MySQL is down."""
    explanation: Explanation | None
    interests: Interests | None
    recommendations: Recommendations | None
    absent: dict[str, str]


@calls.post("/privacy/profile")
def profile(call: Call, body: Look) -> Profile:
    """What the models make of a user, and why. The look is recorded in the ledger."""
    services, user, absent = call.services, body.user, dict[str, str]()
    ranker = services.ranker
    known = anyio.from_thread.run(record_look, services.settings, services.outlet, [user]).get(user)
    if known and 0 < known.last_step_ms < now_ms() - services.settings.training.max_age_ms:
        AS_OF_MS.set(known.last_step_ms + 1)

    def part(name: str, ask: Callable[[], Coroutine[Any, Any, Part]]) -> Part | None:
        try:
            return anyio.from_thread.run(ask)
        except ClickwakeError as error:
            absent[name] = str(error)
            return None

    request = RankRequest(user=user, query=body.query, top=TOP, deadline_ms=MAX_DEADLINE_MS)
    ranking = part("ranking", partial(ranker.rank, request, time.monotonic()))
    ranked = [ad.id for ad in ranking.ads] if ranking else []
    if explained := body.ad or next(iter(ranked), None):
        explanation = part(
            "explanation", partial(ranker.explain, user, explained, services.taxonomies.categories())
        )
    else:
        explanation, absent["explanation"] = None, absent.get("ranking", "The catalogue has no active ad.")
    try:
        ads = [ad for ad in map(services.catalogue.ads.get, ranked) if ad]
    except ClickwakeError as error:
        ads, absent["ads"] = [], str(error)
    return Profile(
        user=user,
        consent=known.standing if known else None,
        as_of_ms=AS_OF_MS.get(),
        ranking=ranking,
        ads=ads,
        explanation=explanation,
        interests=part("interests", partial(ranker.interests, user, TOP)),
        recommendations=part("recommendations", partial(ranker.recommend, user, TOP)),
        absent=absent,
    )


@calls.get("/dead-letters/{partition}/{offset}")
def dead_letter(call: Call, partition: _Position, offset: _Position) -> DeadLetter:
    """A refused message itself. The look is recorded in the ledger, for each user whom it names."""
    settings = call.services.settings
    if (letter := letter_at(settings, partition, offset)) is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "Kafka holds no such dead letter. It may have expired.")
    anyio.from_thread.run(record_look, settings, call.services.outlet, sorted(users_in(letter, settings)))
    return letter
