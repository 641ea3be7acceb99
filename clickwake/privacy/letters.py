"""Reading a dead letter, and telling whose data it holds."""

import re
from contextlib import suppress

import msgspec

from core.settings import Settings
from core.values import read_id
from stream.dead_letters import DeadLetter

_decode = msgspec.json.Decoder(DeadLetter).decode
_ID = rb'"(?:[^"\\]|\\.)+"|-?[\d.]+(?=\s*[,}])'


def letter_in(value: bytes | None) -> DeadLetter | None:
    """None for whatever else others may have written to the topic."""
    with suppress(ValueError):
        return _decode(value or b"")
    return None


def users_in(letter: DeadLetter, settings: Settings) -> set[str]:
    """A refused message cannot be decoded, so these are whatever stands under the user's field.

    Clickwake's own events share their topics with mapped ones, so either name counts.
    """
    mapped = re.escape((settings.mapping.fields.get("user") or "user").rpartition(".")[2]).encode()
    users = set()
    for value in re.findall(rb'"(?:user|%b)"\s*:\s*(%b)' % (mapped, _ID), letter.message or b""):
        with suppress(ValueError):
            users.add(read_id(msgspec.json.decode(value)))
    return users


def shown_to(user: str, letter: DeadLetter, settings: Settings) -> DeadLetter | None:
    """As much of a letter as is this user's to see."""
    users = users_in(letter, settings)
    if user not in users:
        return None
    withheld = "the message is left out, as it may name others too"
    return letter if len(users) == 1 else DeadLetter(letter.topic, letter.partition, letter.offset, withheld)
