"""Kafka for a store that keeps its own offsets: reading spans of them, and settling which process writes."""

import asyncio
import logging
import time
from bisect import bisect_left
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from prometheus_client import Counter

from core.consumers import asking, partitions_of
from core.errors import ClickwakeError, OutageError
from core.kafka import connection
from core.settings import Settings
from stream.batch import Fetch, Offsets

log = logging.getLogger(__name__)

# A broker that is recovering may state too early an end, and starting over then would store all twice.
_MADE_ANEW_AFTER_S = 120


def named(partition: TopicPartition) -> str:
    return f"{partition.topic}/{partition.partition}"


def by_name(offsets: Offsets) -> dict[str, int]:
    return {named(partition): offset for partition, offset in offsets.items()}


class _Lazy:
    """Connects at first use, and again after `aclose`."""

    def __init__(self, settings: Settings, *topics: str, **options: Any) -> None:
        self._topics = topics
        self._options = connection(settings.kafka) | options
        self._consumer: AIOKafkaConsumer | None = None

    async def aclose(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            with suppress(TimeoutError, errors.KafkaError):
                await asyncio.wait_for(consumer.stop(), 2)

    async def _started(self) -> AIOKafkaConsumer:
        if self._consumer is None:
            self._consumer = AIOKafkaConsumer(*self._topics, **self._options, enable_auto_commit=False)
            try:
                async with asking(timeout_s=None):
                    await self._consumer.start()
            except BaseException:
                await self.aclose()
                raise
        return self._consumer


class Seat(_Lazy):
    """The group gives one member the consent topic's first partition, and that one writes.

    This only saves work: the store itself is what stops a second writer.
    """

    def __init__(self, settings: Settings, group: str) -> None:
        super().__init__(
            settings,
            settings.topics.consent,
            group_id=group,
            session_timeout_ms=settings.worker.session_timeout_s * 1000,
            heartbeat_interval_ms=500,
            max_poll_interval_ms=2**31 - 1,
        )

    async def held(self) -> bool:
        consumer = await self._started()
        try:
            # Membership is a background task, whose end only a fetch would report, and this never fetches.
            if consumer._coordinator._coordination_task.done():
                raise OutageError("kafka", "the consumer has dropped out of its group")
            async with asking():
                consumer._coordinator.check_errors()
        except ClickwakeError:
            await self.aclose()
            raise
        return TopicPartition(self._topics[0], 0) in consumer.assignment()


class Spans(_Lazy):
    def __init__(self, settings: Settings, expired: Counter) -> None:
        """`expired` counts the messages that Kafka deleted unread."""
        super().__init__(
            settings,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            max_poll_records=8192,
            fetch_max_bytes=8 << 20,
            fetch_max_wait_ms=50,
        )
        self._expired = expired
        self._short_since_s: dict[tuple[TopicPartition, int], float] = {}

    async def ends(self, topics: Iterable[str]) -> Offsets:
        consumer = await self._started()
        async with asking():
            partitions = [tp for topic in topics for tp in await partitions_of(consumer, topic)]
            ends: Offsets = await consumer.end_offsets(partitions)
        return ends

    async def read(self, stored: Mapping[str, int], ends: Offsets) -> AsyncIterator[tuple[Fetch, Offsets]]:
        """The messages from `stored` to `ends` and none beyond, each fetch with the offsets after it."""
        consumer = await self._started()
        positions = await self._starts(consumer, stored, ends)
        if not positions:
            return
        yield {}, dict(positions)
        consumer.assign(list(positions))
        for partition, start in positions.items():
            consumer.seek(partition, start)
        while unfinished := [tp for tp in positions if positions[tp] < ends[tp]]:
            consumer.pause(*positions.keys() - unfinished)
            before, fetch = dict(positions), {}
            # A fetch from a dead broker only comes back empty, so the time limit is on making progress.
            async with asking(timeout_s=30):
                while positions == before:
                    fetch = await consumer.getmany(*unfinished, timeout_ms=100)
                    positions |= {tp: min(ends[tp], await consumer.position(tp)) for tp in unfinished}
            cut = {
                tp: records[: bisect_left(records, ends[tp], key=lambda record: record.offset)]
                for tp, records in fetch.items()
            }
            yield cut, dict(positions)
        consumer.unsubscribe()

    async def _starts(self, consumer: AIOKafkaConsumer, stored: Mapping[str, int], ends: Offsets) -> Offsets:
        """For the partitions whose ends have moved."""
        moved = [tp for tp, end in ends.items() if end != stored.get(named(tp), 0)]
        if not moved:
            return {}
        async with asking():
            firsts: Offsets = await consumer.beginning_offsets(moved)
        now_s = time.monotonic()
        short = [(tp, start) for tp in moved if (start := stored.get(named(tp), 0)) > ends[tp]]
        self._short_since_s = {at: self._short_since_s.get(at, now_s) for at in short}
        if short and now_s - min(self._short_since_s.values()) < _MADE_ANEW_AFTER_S:
            raise OutageError("kafka", f"{named(short[0][0])} ends before what is stored of it")
        starts = {}
        for tp, first in firsts.items():
            start = stored.get(named(tp), first)
            if start > ends[tp]:
                log.error("%s ends before offset %d, so it was made anew. Starting over.", named(tp), start)
                start = first
            elif start < first:
                log.error(
                    "Kafka deleted %d messages of %s before they were stored.", first - start, named(tp)
                )
                self._expired.inc(first - start)
            starts[tp] = max(start, first)
        return starts
