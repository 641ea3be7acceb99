"""The only link from a user to their rows in MySQL: random bytes, on a compacted topic."""

from collections.abc import Mapping
from hashlib import blake2b
from secrets import token_bytes

import msgspec
from aiokafka import ConsumerRecord

from core.errors import ClickwakeError
from core.privacy import PSEUDONYM_BYTES, Pseudonyms
from core.settings import Settings
from stream.outlet import Records, key_partitions

FORMAT = 1
_NAME_BYTES = _KEY_BYTES = 16


def new_alias() -> bytes:
    return token_bytes(_NAME_BYTES + _KEY_BYTES)


def name_of(alias: bytes) -> bytes:
    """The half that MySQL sees."""
    return alias[:_NAME_BYTES]


def tag(alias: bytes, event: bytes) -> bytes:
    """An event's id may give its user away, so it is hashed under the half that MySQL never sees."""
    return blake2b(event, key=alias[_NAME_BYTES:], digest_size=8).digest()


class _Entry(msgspec.Struct):
    """Its key is the user's pseudonym, in hex."""

    format: int
    secret: str
    """The fingerprint of the secret that made the key."""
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
        place = f"{record.topic}/{record.partition} at offset {record.offset}"
        try:
            user = bytes.fromhex((record.key or b"").decode())
            if not record.value:
                return user, None
            entry = msgspec.json.decode(record.value, type=_Entry)
        except ValueError as error:
            raise ClickwakeError(
                f"{place} is not an alias ({error}). Only archivers may write to this topic."
            ) from None
        if entry.format > FORMAT:
            raise ClickwakeError(f"A newer Clickwake wrote {place}. Upgrade this one.")
        if entry.secret != self._fingerprint:
            raise ClickwakeError(
                f"{place} was written under another privacy.secret, and an erasure would miss that user's "
                "rows. Set privacy.secret back."
            )
        return user, entry.alias


def nobodies(partitions: int) -> list[bytes]:
    """For each partition, a pseudonym that is no user's."""
    users = [number.to_bytes(PSEUDONYM_BYTES) for number in range(64 * partitions)]
    places = key_partitions([user.hex().encode() for user in users], partitions)
    return list(dict(zip(places.tolist(), users, strict=True)).values())
