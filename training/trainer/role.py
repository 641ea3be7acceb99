"""The trainer role: watch live quality often, and retrain when it is due."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import get_args

from core.errors import ClickwakeError
from core.health import Health
from core.monitor import monitoring
from core.registry import Registry
from core.settings import Settings
from core.tasks import Task
from training.tasks import TASKS
from training.trainer import metrics
from training.trainer import run as runs
from training.trainer.lock import BusyError, outwait_the_dead
from training.trainer.watch import watch

log = logging.getLogger(__name__)

_HEARTBEAT_S = 10


class _StoppedError(Exception):
    pass


def once(settings: Settings) -> Iterator[runs.Outcome]:
    """A canary is settled first, so that this run can follow it with the next."""
    watch(settings)
    # A job's retry starts sooner than its killed forerunner's lock lapses, and would pass for a success.
    outwait_the_dead(Registry(settings.registry).folder, settings.trainer.lock_s)
    try:
        yield from _run_each(settings, TASKS)
    except BusyError as busy:
        log.info("%s", busy)
        yield runs.Outcome("idle", str(busy))


def _run_each(
    settings: Settings, tasks: Iterable[Task], check_stop: Callable[[], None] = lambda: None
) -> Iterator[runs.Outcome]:
    """One task's failure is raised only after the others have had their turn."""
    failures: list[str] = []
    for task in tasks:
        try:
            outcome = runs.run(settings, check_stop, task)
        except BusyError:
            if failures:
                break
            raise
        except ClickwakeError as error:
            failures.append(str(error))
        else:
            if outcome.reason:
                yield outcome
    if failures:
        raise ClickwakeError(" ".join(dict.fromkeys(failures)))


async def run(settings: Settings, stop: asyncio.Event) -> None:
    registry, health = Registry(settings.registry), Health()
    health.not_serving = None
    for result in get_args(runs.Result):
        metrics.RUNS.labels(result)

    def check_stop() -> None:
        if stop.is_set():
            raise _StoppedError

    def train() -> None:
        due = [task for task in TASKS if runs.due(registry, settings.trainer.every_hours, task)]
        with suppress(BusyError, _StoppedError):
            for outcome in _run_each(settings, due, check_stop):
                metrics.RUNS.labels(outcome.result).inc()

    with monitoring(settings.monitor, health):
        async with asyncio.TaskGroup() as tasks:
            for name, job in (("train", train), ("watch", lambda: watch(settings))):
                tasks.create_task(_repeat(name, job, 60 * settings.trainer.watch_minutes, stop))
            # A run may rightly take hours, so liveness says only that the process answers.
            while not await _stopped(stop, _HEARTBEAT_S):
                health.progressed()


async def _repeat(name: str, job: Callable[[], object], pause_s: float, stop: asyncio.Event) -> None:
    failures = metrics.FAILURES.labels(name)
    while True:
        try:
            await asyncio.to_thread(job)
            metrics.FINISHED.labels(name).set(time.time())
        except (ClickwakeError, OSError) as error:
            failures.inc()
            log.error("Cannot %s: %s", name, error)
        if await _stopped(stop, pause_s):
            return


async def _stopped(stop: asyncio.Event, within_s: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), within_s)
    return stop.is_set()
