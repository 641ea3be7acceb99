"""A refused message, with where it came from and why it was refused."""

from typing import Self

from aiokafka import ConsumerRecord, TopicPartition
from msgspec import Struct

from core.errors import BadEventError

# JSON can need six bytes for one, and the letter must still fit Kafka's default 1 MB.
MAX_VALUE_BYTES = 128 * 1024


class DeadLetter(Struct, omit_defaults=True):
    topic: str
    partition: int
    offset: int
    reason: str
    field: str = ""
    value: str | None = None
    """The message, if it is UTF-8."""
    value_base64: bytes | None = None
    """The message, if it is not."""
    truncated: bool = False

    @classmethod
    def of(cls, partition: TopicPartition, record: ConsumerRecord, error: BadEventError) -> Self:
        letter = cls(partition.topic, partition.partition, record.offset, str(error), error.field)
        if record.value is not None:
            letter.truncated = len(record.value) > MAX_VALUE_BYTES
            kept = record.value[:MAX_VALUE_BYTES]
            try:
                letter.value = kept.decode()
            except UnicodeDecodeError:
                letter.value_base64 = kept
        return letter

    @property
    def message(self) -> bytes | None:
        return self.value_base64 if self.value is None else self.value.encode()
