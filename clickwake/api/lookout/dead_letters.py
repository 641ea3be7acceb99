"""The tail of the dead-letter topic, without the messages themselves."""

import math
from collections import Counter
from collections.abc import Iterator

from aiokafka import TopicPartition
from msgspec import Struct

from clickwake.privacy.letters import letter_in
from clickwake.topics import Reader
from core.settings import Settings
from stream.dead_letters import DeadLetter

SAMPLE = 200
LATEST = 20

_MAX_SAMPLE_BYTES = 16 * 2**20


class Refusal(Struct):
    """`partition` and `offset` are the letter's own, on the dead-letter topic."""

    partition: int
    offset: int
    ts: int
    topic: str
    """The one that the message came from."""
    field: str
    """The one at fault, or empty if the message as a whole is."""
    reason: str


class DeadLetters(Struct):
    retained: int
    """All that the topic holds."""
    fields: dict[str, int]
    """About 200 of the latest, by the field at fault, the commonest first."""
    latest: list[Refusal]
    """Newest first."""


def sample(settings: Settings) -> DeadLetters:
    with Reader(settings, settings.topics.dead_letters) as reader:
        retained = reader.backlog()
        refusals = sorted(_refusals(reader), key=lambda refusal: (refusal.ts, refusal.offset), reverse=True)
    fields = Counter(refusal.field for refusal in refusals)
    return DeadLetters(retained, dict(fields.most_common()), refusals[:LATEST])


def letter_at(settings: Settings, partition: int, offset: int) -> DeadLetter | None:
    topic = settings.topics.dead_letters
    with Reader(settings, topic, from_start=False) as reader:
        return letter_in(reader.value_at(TopicPartition(topic, partition), offset))


def _refusals(reader: Reader) -> Iterator[Refusal]:
    read_bytes = 0
    for record in reader.latest(max(LATEST, math.ceil(SAMPLE / reader.partitions))):
        if letter := letter_in(record.value):
            yield Refusal(
                record.partition, record.offset, record.timestamp, letter.topic, letter.field, letter.reason
            )
        if (read_bytes := read_bytes + record.serialized_value_size) > _MAX_SAMPLE_BYTES:
            return
