"""Publish a batch's records, and return only once Kafka has confirmed them all."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from itertools import count, repeat, takewhile
from typing import Any, NamedTuple

import numpy as np
from aiokafka import AIOKafkaProducer, errors
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.produce import ProduceRequest
from numpy.typing import NDArray

from core import settings
from core.errors import ClickwakeError, OutageError
from core.jit import compiled
from core.kafka import connection
from core.steps import Indices
from core.times import now_ms

# Under the 1 MB that a broker accepts by default.
_BATCH_BYTES = 900_000
_REFUSALS = (
    errors.ClusterAuthorizationFailedError,
    errors.MessageSizeTooLargeError,
    errors.TopicAuthorizationFailedError,
)


class Records(NamedTuple):
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]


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
                for partition, batch in _batches(producer, records, len(await producer.partitions_for(topic)))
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
                producer = AIOKafkaProducer(
                    **self._options, enable_idempotence=True, max_batch_size=_BATCH_BYTES
                )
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


def key_partitions(keys: Sequence[bytes | None], partitions: int) -> Indices:
    """Where Kafka's Java client would put each key. Those without one go to one partition at random."""
    filled = [key or b"" for key in keys]
    lengths = np.fromiter(map(len, filled), np.int64, len(filled))
    hashes = _murmur2(np.frombuffer(b"".join(filled), np.uint8), lengths)
    return np.where(lengths, (hashes & 0x7FFFFFFF) % partitions, random.randrange(partitions))


def _batches(
    producer: AIOKafkaProducer, records: Records, partitions: int
) -> Iterator[tuple[int, BatchBuilder]]:
    shares: defaultdict[int, list[int]] = defaultdict(list)
    for row, partition in enumerate(key_partitions(records.keys, partitions).tolist()):
        shares[partition].append(row)
    for partition, rows in shares.items():
        while rows:
            batch = producer.create_batch()
            keys, values = (map(column.__getitem__, rows) for column in records)
            # Straight to the compiled builder, which returns None once it is full.
            appended = map(batch._builder.append, count(), repeat(now_ms()), keys, values, repeat([]))
            batch._relative_offset = taken = len(list(takewhile(bool, appended)))
            rows = rows[taken:]
            yield partition, batch


@compiled
def _murmur2(data: NDArray[np.uint8], lengths: Indices) -> Indices:
    mix, mask = 0x5BD1E995, 0xFFFFFFFF
    hashes = np.empty_like(lengths)
    end = 0
    for i, length in enumerate(lengths):
        start, end = end, end + length
        state = 0x9747B28C ^ length
        for at in range(start, end, 4):
            word = 0
            for byte in range(min(4, end - at)):
                word |= np.int64(data[at + byte]) << 8 * byte  # type: ignore[assignment]
            if end - at < 4:
                state = (state ^ word) * mix & mask
            else:
                word = word * mix & mask
                state = state * mix & mask ^ (word ^ word >> 24) * mix & mask
        state = (state ^ state >> 13) * mix & mask
        hashes[i] = state ^ state >> 15
    return hashes
