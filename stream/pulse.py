"""How many workers there are and how long their messages took, added up in Redis every few seconds.

Percentiles cannot be merged, but counts in fine buckets can. So every worker adds to the same counts.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from core import settings
from core.errors import ClickwakeError
from core.times import now_ms
from stream.batch import Batch
from stream.state.connection import Connection

FORMAT = 1
SLOT_S = 5
KEPT_S = 600

_BUCKETS_PER_DOUBLING = 8
_SAMPLES_PER_PARTITION = 8
_WORKERS = b"workers"


class Beat(NamedTuple):
    """What all workers reported for one slot."""

    workers: int
    messages: dict[int, int]
    """By bucket of delay, rising."""

    def delay_ms(self, share: float) -> float | None:
        """The delay that this share of the messages stayed within, rounded up by at most 9%."""
        wanted = share * sum(self.messages.values())
        reached = zip(self.messages, accumulate(self.messages.values()), strict=True)
        return next((2 ** (bucket / _BUCKETS_PER_DOUBLING) for bucket, n in reached if n >= wanted), None)


class Pulse:
    """Slot `n` is the `SLOT_S` seconds that end at `n * SLOT_S` of the epoch."""

    def __init__(self, redis: settings.Redis) -> None:
        self._connection = Connection(redis)
        self._prefix = f"{redis.prefix}:pulse:{FORMAT}"
        self._messages = Counter[int]()

    async def aclose(self) -> None:
        await self._connection.aclose()

    def note(self, batch: Batch) -> None:
        """Call once Kafka has confirmed the batch's outputs."""
        confirmed_ms = now_ms()
        for records in batch.records.values():
            stride = math.ceil(len(records) / _SAMPLES_PER_PARTITION)
            for at in range(0, len(records), stride):
                doublings = math.log2(max(1, confirmed_ms - records[at].timestamp))
                self._messages[math.ceil(doublings * _BUCKETS_PER_DOUBLING)] += min(stride, len(records) - at)

    async def keep_reporting(self) -> None:
        """A report that Redis does not take is dropped: nothing but the console reads it."""
        slot = 0
        while True:
            slot = max(slot + 1, math.ceil(time.time() / SLOT_S))
            await asyncio.sleep(slot * SLOT_S - time.time())
            with suppress(ClickwakeError):
                await self.report(slot)

    async def report(self, slot: int) -> None:
        key, counts = f"{self._prefix}:{slot}", [(_WORKERS, 1), *self._messages.items()]
        self._messages.clear()
        await self._connection.send([*(("HINCRBY", key, *each) for each in counts), ("EXPIRE", key, KEPT_S)])

    async def read(self, slots: Sequence[int]) -> list[Beat]:
        replies = await self._connection.send([("HGETALL", f"{self._prefix}:{slot}") for slot in slots])
        return list(map(_beat, replies))


def _beat(counts: dict[bytes, bytes]) -> Beat:
    workers = int(counts.pop(_WORKERS, 0))
    return Beat(workers, dict(sorted((int(bucket), int(count)) for bucket, count in counts.items())))
