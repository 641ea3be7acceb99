"""One fetch from all of a worker's partitions, and its decoding."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from aiokafka import ConsumerRecord, TopicPartition

from core.codec import Codec
from core.consent import Rules
from core.errors import BadEventError
from core.events import Consent, Erase, Event
from core.times import format_time
from stream.dead_letters import DeadLetter

Offsets = dict[TopicPartition, int]
Fetch = dict[TopicPartition, list[ConsumerRecord]]
"""A worker's records have an offset, a timestamp, a key and a value, but no topic or partition."""


@dataclass(frozen=True)
class Batch:
    records: Fetch
    rebuilding: bool = False
    """Its outputs were published before, and only Redis needs it."""
    replayed: bool = False
    """Redis may have seen some of it, but its outputs may not have been published."""

    def __len__(self) -> int:
        return sum(map(len, self.records.values()))

    @property
    def ends(self) -> Offsets:
        return {partition: records[-1].offset + 1 for partition, records in self.records.items()}

    @property
    def age_s(self) -> float:
        oldest_ms: int = min(records[0].timestamp for records in self.records.values())
        return max(0.0, time.time() - oldest_ms / 1000)

    def parts(self, size: int) -> Iterator["Batch"]:
        for partition, records in self.records.items():
            for first in range(0, len(records), size):
                yield Batch({partition: records[first : first + size]})

    def decode(self, codec: Codec, rules: Rules, max_ahead_ms: int) -> tuple[list[Event], list[DeadLetter]]:
        events: list[Event] = []
        letters = []
        horizon_ms = int(time.time() * 1000) + max_ahead_ms
        for partition, records in self.records.items():
            for record in records:
                try:
                    decoded = codec.decode(record.value)
                    if type(event := decoded[0]) is Consent or type(event) is Erase:
                        rules.mend_clock(event, record.timestamp, horizon_ms)
                    elif event.ts > horizon_ms:
                        raise BadEventError(f"ts: {format_time(event.ts)} is too far in the future.", "ts")
                    events += decoded
                except BadEventError as error:
                    letters.append(DeadLetter.of(partition, record, error))
        return events, letters
