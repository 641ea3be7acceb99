"""The ledger role: log what arrives on the privacy topic, and anchor the log beside that."""

import asyncio
import gc
import logging
import math
import sys
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from functools import partial

from chain import metrics
from chain.anchor import Anchor
from chain.intake import Batch, Intake
from chain.log import Log
from chain.records import Refusal
from chain.writer import MAX_IDLE_S, Writer
from core.errors import ClickwakeError, OutageError
from core.health import STOPPING, Health
from core.monitor import monitoring
from core.mysql import Database
from core.privacy import Record
from core.settings import Settings

log = logging.getLogger(__name__)

_Write = Callable[[Sequence[Record | Refusal]], Coroutine[None, None, None]]

_FETCH_WAIT_S = 0.5
_CHECK_EVERY_S = MAX_IDLE_S / 12
_FASTEST_STEP_S, _SLOWEST_STEP_S = 0.05, 2.0


async def run(settings: Settings, stop: asyncio.Event) -> None:
    """Once `stop` is set, return. A batch whose offsets that leaves uncommitted is recognised next time."""
    health = Health()
    with monitoring(settings.monitor, health), closing(Database(settings.mysql)) as database:
        anchor = Anchor(settings.chain, Log(database)) if settings.chain.url else None
        if anchor is None:
            log.warning("No chain.url is set, so records are logged but not anchored.")
        async with asyncio.TaskGroup() as tasks:
            writing = asyncio.Event()
            work = [tasks.create_task(_keep_logging(settings, health, writing))]
            if anchor is not None:
                work.append(tasks.create_task(_keep_anchoring(settings, anchor, health, writing)))
            await stop.wait()
            health.not_serving = STOPPING
            for task in work:
                task.cancel()


async def _keep_logging(settings: Settings, health: Health, writing: asyncio.Event) -> None:
    async def write(records: Sequence[Record | Refusal] = ()) -> None:
        loop = asyncio.get_running_loop()
        await health.patiently(lambda: loop.run_in_executor(thread, writer.write, records))
        metrics.SIZE.set(writer.size)

    writer = await health.patiently(lambda: asyncio.to_thread(Writer, settings))
    # Left in this order, so that a write in hand ends before the writer closes.
    with writer, ThreadPoolExecutor(1) as thread:
        await write()
        writing.set()
        log.info("The log has %d entries.", writer.size)
        # What has been made so far lives for good, and the collector need not walk it during every batch.
        gc.freeze()
        gc.set_threshold(1_000_000)
        # MySQL idles for as long as the thread that sends its next statement waits for the interpreter.
        sys.setswitchinterval(0.0002)
        async with aclosing(Intake(settings)) as intake:
            await _relay(intake, write, health)


async def _relay(intake: Intake, write: _Write, health: Health) -> None:
    """Fetch each batch while the one before is written, and commit its offsets only once it is."""
    batch, checked_s = Batch([], {}), -math.inf
    while True:
        due = time.monotonic() - checked_s >= _CHECK_EVERY_S
        async with asyncio.TaskGroup() as meanwhile:
            if batch.records or due:
                meanwhile.create_task(write(batch.records))
            following = await health.patiently(partial(intake.fetch, 0 if batch.records else _FETCH_WAIT_S))
        if batch.records:
            await health.patiently(partial(intake.commit, batch))
        batch = following
        if due:
            metrics.LAG.set(len(batch.records) + await health.patiently(intake.lag))
            checked_s = time.monotonic()
        health.not_serving = None
        health.progressed()


async def _keep_anchoring(settings: Settings, anchor: Anchor, health: Health, writing: asyncio.Event) -> None:
    def step() -> None:
        try:
            metrics.ANCHORED_SIZE.set(anchor.step().size)
        except OutageError:
            raise
        except ClickwakeError as error:
            # Stopping would hold up erasures, which need no chain.
            raise OutageError("anchoring", error) from error

    pause_s = min(max(settings.chain.checkpoint_interval_s / 4, _FASTEST_STEP_S), _SLOWEST_STEP_S)
    await writing.wait()
    with ThreadPoolExecutor(1) as thread:
        while True:
            await health.patiently(lambda: asyncio.get_running_loop().run_in_executor(thread, step))
            await asyncio.sleep(pause_s)
