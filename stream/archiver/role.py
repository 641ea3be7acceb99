"""Run rounds while this archiver holds the seat, and stand by while another does."""

import asyncio
import gc
import logging
import time
from contextlib import aclosing

from core.archive.store import SupersededError
from core.errors import OutageError
from core.health import STOPPING, Health
from core.kafka import ensure_topics
from core.monitor import monitoring
from core.settings import Settings
from stream.archiver import metrics
from stream.archiver.rounds import Rounds
from stream.catalogue.role import record
from stream.spans import Seat

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 0.5
# Long enough for a heartbeat to tell this archiver that it has lost the seat.
_YIELD_S = 2.0


async def run(settings: Settings, stop: asyncio.Event) -> None:
    """Once `stop` is set, return. What was not committed is still in Kafka."""
    health = Health()

    def progressed() -> None:
        # A thread cannot be cancelled, so a long purge stops here.
        if stop.is_set():
            raise asyncio.CancelledError
        health.not_serving = None
        health.progressed()

    rounds = Rounds(settings, progressed)
    with monitoring(settings.monitor, health):
        async with aclosing(rounds), asyncio.TaskGroup() as tasks:
            work = tasks.create_task(_work(settings, rounds, health))
            await stop.wait()
            health.not_serving = STOPPING
            work.cancel()


async def _work(settings: Settings, rounds: Rounds, health: Health) -> None:
    await health.patiently(lambda: asyncio.to_thread(ensure_topics, settings))
    # What the imports made lives for good, and the collector need not walk it during every fetch.
    gc.freeze()
    async with aclosing(Seat(settings, settings.archive.group)) as seat, asyncio.TaskGroup() as tasks:
        tasks.create_task(_archive(settings, seat, rounds, health))
        if settings.mysql.url is not None:
            tasks.create_task(record(settings, health))


async def _archive(settings: Settings, seat: Seat, rounds: Rounds, health: Health) -> None:
    async def turn() -> bool:
        metrics.ACTIVE.set(active := await seat.held())
        try:
            await (rounds.run() if active else rounds.aclose())
        except OutageError:
            await rounds.aclose()
            raise
        except SupersededError as error:
            log.warning("%s Starting again from what it wrote.", error)
            await rounds.aclose()
            await asyncio.sleep(_YIELD_S)
            return False
        return active

    due_s = 0.0
    while True:
        if (began_s := time.monotonic()) >= due_s and await health.patiently(turn):
            due_s = began_s + settings.archive.flush_every_s
        health.not_serving = None
        health.progressed()
        await asyncio.sleep(min(_LOOK_EVERY_S, settings.archive.flush_every_s))
