"""The only link from a user to their rows in MySQL: random bytes, on a compacted topic."""

from collections.abc import Mapping
from hashlib import blake2b
from secrets import token_bytes

import msgspec
from aiokafka import ConsumerRecord

from core.privacy import FORMAT, PSEUDONYM_BYTES, Pseudonyms
from core.settings import Settings
from stream.outlet import Records
from stream.record_batch import key_partitions
from stream.stamps import Stamped

_NAME_BYTES = _KEY_BYTES = 16


def new_alias() -> bytes:
    return token_bytes(_NAME_BYTES + _KEY_BYTES)


def name_of(alias: bytes) -> bytes:
    """The half that MySQL sees."""
    return alias[:_NAME_BYTES]


def tag(alias: bytes, event: bytes) -> bytes:
    """An event's id may give its user away, so it is hashed under the half that MySQL never sees."""
    return blake2b(event, key=alias[_NAME_BYTES:], digest_size=8).digest()


class _Entry(Stamped):
    noun = "an alias"
    advice = "Only archivers may write to this topic."
    risk = "an erasure would miss that user's rows"

    alias: bytes


class AliasTopic:
    def __init__(self, settings: Settings) -> None:
        self.name = settings.topics.aliases
        self._fingerprint = Pseudonyms(settings.privacy).fingerprint

    def records(self, aliases: Mapping[bytes, bytes | None]) -> Records:
        return Records(
            [user.hex().encode() for user in aliases],
            [
                alias and msgspec.json.encode(_Entry(FORMAT, self._fingerprint, alias))
                for alias in aliases.values()
            ],
        )

    def read(self, record: ConsumerRecord) -> tuple[bytes, bytes | None]:
        """A pseudonym, and its alias unless that was destroyed."""
        return _Entry.user(record), _Entry.read(record, self._fingerprint).alias if record.value else None


def nobodies(partitions: int) -> list[bytes]:
    """For each partition, a pseudonym that is no user's."""
    users = [number.to_bytes(PSEUDONYM_BYTES) for number in range(64 * partitions)]
    places = key_partitions([user.hex().encode() for user in users], partitions)
    return list(dict(zip(places.tolist(), users, strict=True)).values())
