"""What Kafka's offsets tell. It reads no message, so the work is the same at any rate of traffic."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from clickwake.api.lookout.shared import Shared
from core.consumers import asking, partitions_of
from core.errors import ClickwakeError
from core.kafka import connection
from core.settings import Settings

_TIMEOUT_S = 5
_PARTITIONS_FRESH_S = 60


class Progress(NamedTuple):
    """A group's, summed over the partitions."""

    committed: int
    lag: int


class _Clients(NamedTuple):
    consumer: AIOKafkaConsumer
    admin: AIOKafkaAdminClient


class Offsets:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients: _Clients | None = None
        self._turn = asyncio.Lock()
        self._partitions = Shared(self._list_partitions, _PARTITIONS_FRESH_S)

    async def written_before(self, time_ms: int, topics: Sequence[str]) -> dict[str, int]:
        """How many records each topic had ever been given, at a time in the past."""
        partitions = await self._partitions_of(topics)
        async with self._asking() as (consumer, _):
            ends = await consumer.end_offsets(partitions)
            firsts = await consumer.offsets_for_times(dict.fromkeys(partitions, time_ms))
        written = dict.fromkeys(topics, 0)
        for partition, first in firsts.items():
            written[partition.topic] += first.offset if first else ends[partition]
        return written

    async def progress(self, group: str, topics: Sequence[str]) -> Progress:
        partitions = await self._partitions_of(topics)
        async with self._asking() as (consumer, admin):
            starts, ends = (
                await consumer.beginning_offsets(partitions),
                await consumer.end_offsets(partitions),
            )
            try:
                commits = await admin.list_consumer_group_offsets(group, partitions=partitions)
            except errors.GroupCoordinatorNotAvailableError:
                commits = {}  # As on a cluster that has never had a group.
        done = {tp: max(starts[tp], commits[tp].offset if tp in commits else 0) for tp in partitions}
        return Progress(sum(done.values()), sum(max(0, ends[tp] - done[tp]) for tp in partitions))

    async def aclose(self) -> None:
        await self._partitions.aclose()
        await self._disconnect()

    async def _partitions_of(self, topics: Sequence[str]) -> list[TopicPartition]:
        return [partition for partition in await self._partitions.get() if partition.topic in topics]

    async def _list_partitions(self) -> list[TopicPartition]:
        own = self._settings.topics
        topics = (*own.events, own.clicks, own.dead_letters, own.privacy)
        async with self._asking() as (consumer, _):
            return [partition for topic in topics for partition in await partitions_of(consumer, topic)]

    @asynccontextmanager
    async def _asking(self) -> AsyncIterator[_Clients]:
        """One caller at a time, since a failure closes the clients."""
        async with self._turn:
            try:
                async with asking(_TIMEOUT_S):
                    yield self._clients or await self._connect()
            except ClickwakeError:
                await self._disconnect()
                raise

    async def _connect(self) -> _Clients:
        options = connection(self._settings.kafka)
        self._clients = clients = _Clients(AIOKafkaConsumer(**options), AIOKafkaAdminClient(**options))
        await clients.consumer.start()
        await clients.admin.start()
        return clients

    async def _disconnect(self) -> None:
        clients, self._clients = self._clients, None
        if clients is not None:
            with suppress(TimeoutError, errors.KafkaError):
                await asyncio.wait_for(asyncio.gather(clients.consumer.stop(), clients.admin.close()), 1)
