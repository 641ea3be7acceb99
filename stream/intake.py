"""A worker's membership of its consumer group: what it owns, what it fetches and what it commits."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Iterator
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition, errors
from aiokafka.consumer.fetcher import FetchResult, PartitionRecords
from aiokafka.protocol.commit import OffsetFetchRequest

from core.consumers import asking
from core.errors import ClickwakeError, OutageError
from core.kafka import connection
from core.settings import Settings
from stream.batch import Fetch, Offsets

# One partition's fetch is at most 1 MB, which may be less than a batch.
_BACKLOG_MESSAGES = 4096
# Each message may make an interest record, at about 150 bytes of memory for each campaign in it.
_MAX_CAMPAIGNS_A_BATCH = 1 << 20
_REBALANCED = (errors.CommitFailedError, errors.IllegalStateError)


class EvictedError(ClickwakeError):
    """The group has gone on without this worker, so its partitions may be another's."""


class _AsParsed(PartitionRecords):  # type: ignore[misc]
    """Hands records on as they are parsed: making a `ConsumerRecord` costs more than decoding its event."""

    def __iter__(self) -> Iterator[object]:
        return self._records_iterator  # type: ignore[no-any-return]

    def _consumer_record(self, _: TopicPartition, record: object) -> object:
        return record


class _Unwrapped(OrderedDict[TopicPartition, Any]):
    """The fetcher's buffer."""

    def __setitem__(self, partition: TopicPartition, fetched: Any) -> None:
        if isinstance(fetched, FetchResult):
            fetched._partition_records.__class__ = _AsParsed
        super().__setitem__(partition, fetched)


class Intake(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: Settings, on_revoked: Callable[[], Awaitable[None]]) -> None:
        self.partitions: list[TopicPartition] = []
        """Replaced by each rebalance, so its identity tells assignments apart."""
        self._settings = settings
        self._on_revoked = on_revoked
        self._max_batch = min(
            settings.worker.max_batch, _MAX_CAMPAIGNS_A_BATCH // settings.worker.top_campaigns
        )
        self._consumer = self._new_consumer()
        self._generation: int | None = None
        self._sure_until = 0.0

    async def start(self) -> None:
        try:
            self._consumer.subscribe(self._settings.topics.events, listener=self)
            async with asking(timeout_s=None):
                await self._consumer.start()
            self._consumer._fetcher._records = _Unwrapped(self._consumer._fetcher._records)
        except OutageError:
            await self.renew()
            raise

    async def renew(self) -> None:
        """Give up this consumer, in whatever state it is, for one that has yet to be started."""
        old, self._consumer = self._consumer, self._new_consumer()
        self.partitions, self._generation = [], None
        # Not `wait_for`, which would wait for a stuck one to take its cancellation.
        stopping = asyncio.create_task(old.stop())
        stopping.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([stopping], timeout=5)
        stopping.cancel()

    async def aclose(self) -> None:
        await self._consumer.stop()

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.partitions = []
        await self._on_revoked()
        self._generation = None

    async def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self.partitions = sorted(assigned)
        self._generation, self._sure_until = self._consumer._coordinator.generation, 0.0

    async def confirm(self) -> None:
        """Return only while no other worker can have these partitions, or raise `EvictedError`.

        Kafka evicts nobody within a session timeout of a heartbeat, so one in each half of that is enough.
        """
        while self._member():
            if (asked_at := time.monotonic()) < self._sure_until:
                return
            async with asking():
                if await self._consumer._coordinator._do_heartbeat():
                    self._sure_until = asked_at + self._settings.worker.session_timeout_s / 2
                elif self._member():
                    raise OutageError("kafka", "the group's coordinator does not answer")
        raise EvictedError("this worker is no longer in its group")

    async def committed(self, partitions: list[TopicPartition]) -> Offsets:
        """Asked directly: aiokafka takes a coordinator that is still loading for one with no offsets."""
        coordinator, group = self._consumer._coordinator, self._settings.kafka.group
        topics = {tp.topic for tp in partitions}
        wanted = [(topic, [tp.partition for tp in partitions if tp.topic == topic]) for topic in topics]
        offsets = {}
        async with asking():
            await coordinator.ensure_coordinator_known()
            response = await coordinator._send_req(OffsetFetchRequest(group, wanted))
            if response.error_code:
                raise errors.for_code(response.error_code)(group)
            for topic, answers in response.topics:
                for number, offset, _, error_code in answers:
                    if error_code:
                        raise errors.for_code(error_code)(topic)
                    offsets[TopicPartition(topic, number)] = max(0, offset)
        return offsets

    async def starts(self, partitions: list[TopicPartition]) -> Offsets:
        """The earliest offsets that Kafka retains."""
        async with asking():
            starts: Offsets = await self._consumer.beginning_offsets(partitions)
        return starts

    async def ends(self, partitions: list[TopicPartition]) -> Offsets:
        async with asking():
            ends: Offsets = await self._consumer.end_offsets(partitions)
        return ends

    def seek(self, offsets: Offsets) -> None:
        """An offset that Kafka no longer retains becomes the earliest that it does."""
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)

    async def fetch(self, timeout_s: float) -> Fetch:
        """Whatever has arrived, on all partitions together. Only a backlog is fetched ahead."""
        consumer = self._consumer
        async with asking(timeout_s=None):
            consumer.resume(*consumer.paused())
            fetch: Fetch = await consumer.getmany(timeout_ms=timeout_s * 1000)
            if 0 < sum(map(len, fetch.values())) < min(self._max_batch, _BACKLOG_MESSAGES):
                # A fetch now would bring the next few messages, and hold the rest back for a whole batch.
                consumer.pause(*consumer.assignment())
        return fetch

    async def positions(self) -> Offsets:
        """Where the next fetch starts."""
        async with asking():
            return {partition: await self._consumer.position(partition) for partition in self.partitions}

    async def commit(self, offsets: Offsets) -> bool:
        """False if the partitions may be another worker's by now."""
        if not self._member():
            return False
        try:
            async with asking():
                await self._consumer.commit(offsets)
        except OutageError as outage:
            if isinstance(outage.__cause__, _REBALANCED):
                return False
            raise
        return True

    async def backlog(self) -> Offsets:
        """How many messages wait to be fetched. It asks the broker, so it also notices one that is down."""
        partitions = self.partitions
        ends = await self.ends(partitions)
        if partitions is not self.partitions:
            return {}
        async with asking():
            return {tp: max(0, ends[tp] - await self._consumer.position(tp)) for tp in partitions}

    def _member(self) -> bool:
        return bool(self._generation == self._consumer._coordinator.generation)

    def _new_consumer(self) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(
            **connection(self._settings.kafka),
            group_id=self._settings.kafka.group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            max_poll_records=self._max_batch,
            fetch_max_bytes=8 << 20,
            session_timeout_ms=self._settings.worker.session_timeout_s * 1000,
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=30_000,
            # A worker that is waiting out an outage keeps its partitions: no other could do better.
            max_poll_interval_ms=2**31 - 1,
            metadata_max_age_ms=30_000,
        )
