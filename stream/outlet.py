"""Publish a batch's records, and return only once Kafka has confirmed them all."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from aiokafka import AIOKafkaProducer, errors
from aiokafka.protocol.produce import ProduceRequest

from core import settings
from core.errors import ClickwakeError, OutageError
from core.kafka import connection
from stream.record_batch import Records, record_batches

__all__ = ["Outlet", "Records"]

_REFUSALS = (
    errors.ClusterAuthorizationFailedError,
    errors.MessageSizeTooLargeError,
    errors.TopicAuthorizationFailedError,
)


async def _open() -> None:
    """The gate of an outlet that may always write."""


class Outlet:
    def __init__(self, kafka: settings.Kafka, gate: Callable[[], Awaitable[None]] = _open) -> None:
        """`gate` is awaited just before each write to a broker. It bars one by raising a `ClickwakeError`."""
        self._options = connection(kafka)
        self._gate = gate
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()
        self._stopping: set[asyncio.Task[None]] = set()

    async def publish(self, topics: Mapping[str, Records]) -> None:
        """Blocks while Kafka is down. After an `OutageError`, some records may have been written."""
        await self._gate()
        try:
            producer = await self._started()
            queued = [
                (topic, partition, batch)
                for topic, records in topics.items()
                if records.keys
                for partition, batch in record_batches(records, len(await producer.partitions_for(topic)))
            ]
            sent = [
                await producer.send_batch(batch, topic, partition=partition)
                for topic, partition, batch in queued
            ]
            await asyncio.gather(*sent)
        except _REFUSALS as error:
            raise ClickwakeError(f"Kafka refuses these records: {error}. Run `clickwake doctor`.") from None
        except errors.KafkaError as error:
            # A failed batch leaves a hole in an idempotent producer's sequence, so it takes a new one.
            self.abandon()
            await self._gate()
            raise OutageError("kafka", error) from error

    def abandon(self) -> None:
        """Never write the records that are still queued, which a producer would go on retrying."""
        producer, self._producer = self._producer, None
        if producer is not None:
            stopping = asyncio.create_task(producer.stop())
            stopping.add_done_callback(self._stopping.discard)
            self._stopping.add(stopping)

    async def abandoned(self) -> None:
        """Wait until the abandoned writes that were already on their way have landed or failed."""
        if self._stopping:
            await asyncio.wait(self._stopping)

    async def aclose(self) -> None:
        self.abandon()
        await self.abandoned()

    async def _started(self) -> AIOKafkaProducer:
        # Callers that start together would each make a producer, and bar the others'.
        async with self._starting:
            if self._producer is None:
                producer = AIOKafkaProducer(**self._options, enable_idempotence=True)
                try:
                    await producer.start()
                except BaseException:
                    await producer.stop()
                    raise
                self._guard(producer)
                self._producer = producer
            return self._producer

    def _guard(self, producer: AIOKafkaProducer) -> None:
        """Put the gate behind the producer's queue and its retries, where records can wait for any time."""
        client, send = producer.client, producer.client.send

        async def guarded(node: int, request: object, **options: Any) -> Any:
            if isinstance(request, ProduceRequest):
                connected = await client.ready(node)
                try:
                    await self._gate()
                except ClickwakeError as error:
                    raise errors.KafkaError(str(error)) from error
                if self._producer is not producer:
                    raise errors.ProducerClosed
                if not connected:
                    raise errors.NodeNotReadyError(node)
            return await send(node, request, **options)

        client.send = guarded
