"""Entries of the compacted topics that are keyed by pseudonym. Each says what wrote it."""

from typing import ClassVar, Self

import msgspec
from aiokafka import ConsumerRecord

from core.errors import ClickwakeError
from core.privacy import FORMAT


class Stamped(msgspec.Struct):
    """Its key is the user's pseudonym, in hex."""

    noun: ClassVar[str]
    advice: ClassVar[str]
    """For a record that is no such entry."""
    risk: ClassVar[str]
    """Of going on under another secret."""

    format: int
    secret: str
    """The fingerprint of the secret that made the key."""

    @classmethod
    def read(cls, record: ConsumerRecord, fingerprint: str) -> Self:
        """Guessing here could undo a refusal or an erasure, so anything unexpected stops the reader."""
        try:
            entry = msgspec.json.decode(record.value, type=cls)
        except ValueError as error:
            raise cls._foreign(record, error) from None
        if entry.format > FORMAT:
            raise ClickwakeError(f"A newer Clickwake wrote {_place(record)}. Upgrade this one.")
        if entry.secret != fingerprint:
            raise ClickwakeError(
                f"{_place(record)} was written under another privacy.secret, and {cls.risk}. "
                "Set privacy.secret back."
            )
        return entry

    @classmethod
    def user(cls, record: ConsumerRecord) -> bytes:
        try:
            return bytes.fromhex((record.key or b"").decode())
        except ValueError as error:
            raise cls._foreign(record, error) from None

    @classmethod
    def _foreign(cls, record: ConsumerRecord, error: ValueError) -> ClickwakeError:
        return ClickwakeError(f"{_place(record)} is not {cls.noun} ({error}). {cls.advice}")


def _place(record: ConsumerRecord) -> str:
    return f"{record.topic}/{record.partition} at offset {record.offset}"
