"""Write and read topics from ordinary, blocking code.

Both use aiokafka, as the worker does: it batches many times faster than kafka-python, and reads every
compression that Kafka has.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, Self, TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors

from core.codec import encode
from core.consumers import MissingTopicError, partitions_of
from core.errors import ClickwakeError, OutageError
from core.events import Event
from core.kafka import admin, check_access, connection, ensure_topics
from core.privacy import Record
from core.settings import Settings, Topics
from stream.batch import Offsets
from stream.outlet import Outlet, Records

Result = TypeVar("Result")

CHUNK = 8192
_TIMEOUT_S = 30
# A seek, a question about offsets and closing each wait for the fetch that is out to come back.
_FETCH_WAIT_MS = 20


def named(topics: Topics, name: str) -> tuple[str, ...]:
    """The topics that a short name stands for. Any other name stands for itself."""
    short = {
        "events": topics.events,
        "clicks": (topics.clicks,),
        "interests": (topics.interests,),
        "dead-letters": (topics.dead_letters,),
        "consent": (topics.consent,),
        "privacy": (topics.privacy,),
    }
    return short.get(name, (name,))


def key_of(event: Event) -> bytes | None:
    return event.user.encode() if event.user else None


def for_ledger(records: Sequence[Record]) -> Records:
    return Records([record.subject.encode() for record in records], list(map(msgspec.json.encode, records)))


def ensure_input(settings: Settings) -> None:
    """Create the topics only if a `Sender`'s is missing: a producer may have no right to see the others."""
    with admin(settings.kafka, timeout_s=5) as client:
        missing = settings.topics.events[0] not in client.list_topics()
    if missing:
        ensure_topics(settings)


class _Blocking:
    def __init__(self) -> None:
        self._runner = asyncio.Runner()

    def _run(self, call: Coroutine[Any, Any, Result], timeout_s: float | None = _TIMEOUT_S) -> Result:
        try:
            return self._runner.run(asyncio.wait_for(call, timeout_s))
        except TimeoutError:
            raise OutageError("kafka", f"no answer in {timeout_s} s") from None
        except errors.KafkaError as error:
            raise OutageError("kafka", error) from error


class Sender(_Blocking):
    """A context manager. Each call returns once Kafka has confirmed what it sent."""

    def __init__(self, settings: Settings, timeout_s: float | None = _TIMEOUT_S) -> None:
        super().__init__()
        self.confirmed = 0
        self._topics = settings.topics
        self._outlet = Outlet(settings.kafka)
        self._timeout_s = timeout_s

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._runner, suppress(OutageError):
            self._run(self._outlet.aclose(), 1)

    def send(self, events: Iterable[Event]) -> int:
        """To the first input topic, in order and keyed by user. Returns how many."""
        sent, rest = 0, iter(events)
        while chunk := list(islice(rest, CHUNK)):
            self.publish(self._topics.events[0], Records(list(map(key_of, chunk)), list(map(encode, chunk))))
            sent += len(chunk)
        return sent

    def record(self, records: Sequence[Record]) -> None:
        """To the ledger's topic."""
        self.publish(self._topics.privacy, for_ledger(records))

    def publish(self, topic: str, records: Records) -> None:
        self._run(self._outlet.publish({topic: records}), self._timeout_s)
        self.confirmed += len(records.keys)


class Reader(_Blocking):
    """A context manager over every partition of some topics.

    With a `group` it starts at that group's committed offsets, but never joins it.
    """

    def __init__(
        self, settings: Settings, *topics: str, from_start: bool = True, group: str | None = None
    ) -> None:
        super().__init__()
        self._options = connection(settings.kafka) | {"group_id": group, "enable_auto_commit": False}
        self._kafka = settings.kafka
        self._topics = topics
        self._from_start = from_start

    def __enter__(self) -> Self:
        try:
            self._run(self._start())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._runner:
            self._run(self._consumer.stop())

    @property
    def partitions(self) -> int:
        return len(self._consumer.assignment())

    def poll(self, timeout_s: float = 0.1, *partitions: TopicPartition) -> list[ConsumerRecord]:
        """Whatever has arrived, waiting up to `timeout_s` if nothing has."""
        fetch = self._run(self._consumer.getmany(*partitions, timeout_ms=timeout_s * 1000), None)
        return [record for records in fetch.values() for record in records]

    def backlog(self) -> int:
        """How many offsets lie between here and where the topics end now."""
        return self._distance(self.ends())

    def drain(self) -> Iterator[ConsumerRecord]:
        """The records from here to where the topics end now."""
        ends = self.ends()
        while self._distance(ends):
            yield from self._poll_or_check()

    def latest(self, count: int) -> Iterator[ConsumerRecord]:
        """The last `count` records of each partition. This moves the reader."""
        ends = self.ends()
        for partition, start in self._run(self._consumer.beginning_offsets(ends)).items():
            self._consumer.seek(partition, max(start, ends[partition] - count))
        while behind := [tp for tp, end in ends.items() if self._distance({tp: end})]:
            records = self._poll_or_check(*behind)
            yield from (r for r in records if r.offset < ends[TopicPartition(r.topic, r.partition)])

    def follow(self, stopped: Callable[[], bool]) -> Iterator[ConsumerRecord]:
        """The records from here on."""
        while not stopped():
            yield from self.poll()

    def value_at(self, partition: TopicPartition, offset: int) -> bytes | None:
        """One record's value, if Kafka still has it. This moves the reader."""
        consumer = self._consumer
        if partition not in consumer.assignment() or not 0 <= offset < self.ends()[partition]:
            return None
        consumer.seek(partition, offset)
        while self._run(consumer.position(partition)) <= offset:
            if records := self._poll_or_check(partition):
                return records[0].value if records[0].offset == offset else None
        return None

    def _poll_or_check(self, *partitions: TopicPartition) -> list[ConsumerRecord]:
        """A fetch from a dead broker only comes back empty, whereas asking it for offsets fails."""
        if not (records := self.poll(0.1, *partitions)):
            self.ends()
        return records

    def ends(self) -> Offsets:
        ends: Offsets = self._run(self._consumer.end_offsets(self._consumer.assignment()))
        return ends

    def _distance(self, ends: Offsets) -> int:
        return sum(max(0, end - self._run(self._consumer.position(tp))) for tp, end in ends.items())

    async def _start(self) -> None:
        self._consumer = consumer = AIOKafkaConsumer(
            **self._options,
            auto_offset_reset="earliest" if self._from_start else "latest",
            isolation_level="read_committed",
            fetch_max_wait_ms=_FETCH_WAIT_MS,
        )
        try:
            await consumer.start()
        except errors.KafkaConnectionError:
            await check_access(self._kafka)
            raise
        try:
            partitions = [tp for topic in self._topics for tp in await partitions_of(consumer, topic)]
        except MissingTopicError as missing:
            raise ClickwakeError(
                f"Kafka has no topic {missing.topic}, or will not show it to this user."
            ) from None
        consumer.assign(partitions)
        for partition in partitions:
            await consumer.position(partition)
