"""The last five minutes of traffic. Kafka and Redis hold the past, so every API process tells the same."""

import asyncio
import time
from contextlib import suppress
from functools import cached_property

from msgspec import Struct

from clickwake.api.lookout.offsets import Offsets
from core.errors import ClickwakeError
from core.settings import Settings
from stream.pulse import SLOT_S, Beat, Pulse

SLOTS = 60

# Time for a slot's last records and its reports to land.
_SETTLE_S = 1
_REDIS_TIMEOUT_S = 2
# A busy worker may report late, and one whose clock is behind does.
_OPEN_SLOTS = 3


class Moment(Struct):
    """The five seconds up to `ts`."""

    ts: int
    events_per_s: float
    predictions_per_s: float
    dead_letters_per_s: float
    median_ms: float | None
    """From a message's Kafka time until its outputs are confirmed. Null if no worker finished any."""
    p99_ms: float | None


class Traffic(Struct):
    moments: list[Moment]
    """Oldest first."""
    lag: int
    """Input messages that the workers have not committed. They commit once a second."""
    workers: int | None
    """Null while Redis, where they report, is down."""


class Meter:
    def __init__(self, settings: Settings, offsets: Offsets) -> None:
        self._settings, self._offsets = settings, offsets
        self._written: dict[int, dict[str, int]] = {}
        self._beats: dict[int, Beat] = {}

    async def aclose(self) -> None:
        if "_pulse" in vars(self):
            await self._pulse.aclose()

    async def read(self) -> Traffic:
        """Only the slots that are new since the last look are asked for."""
        topics, last = self._settings.topics, int((time.time() - _SETTLE_S) / SLOT_S)
        slots = range(last - SLOTS, last + 1)
        counted = (*topics.events, topics.clicks, topics.dead_letters)
        self._written = {
            slot: self._written.get(slot) or await self._offsets.written_before(slot * SLOT_S * 1000, counted)
            for slot in slots
        }
        workers = await self._listen(slots)
        progress = await self._offsets.progress(self._settings.kafka.group, topics.events)
        return Traffic(list(map(self._moment, slots[1:])), progress.lag, workers)

    @cached_property
    def _pulse(self) -> Pulse:
        return Pulse(self._settings.redis)

    async def _listen(self, slots: range) -> int | None:
        """Brings the beats up to date, and returns how many workers are reporting."""
        self._beats = {slot: self._beats[slot] for slot in slots[:-_OPEN_SLOTS] if slot in self._beats}
        unknown = [slot for slot in slots if slot not in self._beats]
        with suppress(ClickwakeError, TimeoutError):
            beats = await asyncio.wait_for(self._pulse.read(unknown), _REDIS_TIMEOUT_S)
            self._beats |= zip(unknown, beats, strict=True)
            return max(beat.workers for beat in beats[-2:])
        return None

    def _moment(self, slot: int) -> Moment:
        def per_s(*names: str) -> float:
            return sum(max(0, self._written[slot][n] - self._written[slot - 1][n]) for n in names) / SLOT_S

        topics, beat = self._settings.topics, self._beats.get(slot, Beat(0, {}))
        rates = per_s(*topics.events), per_s(topics.clicks), per_s(topics.dead_letters)
        return Moment(slot * SLOT_S * 1000, *rates, beat.delay_ms(0.5), beat.delay_ms(0.99))
