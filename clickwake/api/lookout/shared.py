"""One look for all who ask at about the same time."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import anyio

Seen = TypeVar("Seen")

_FAILURE_S = 1.0


class Shared(Generic[Seen]):
    """A caller that gives up leaves the look running, so a silent service never has two waiting on it."""

    def __init__(self, look: Callable[[], Awaitable[Seen]], fresh_s: float) -> None:
        self._look, self._fresh_s = look, fresh_s
        self._task: asyncio.Future[Seen] | None = None
        self._stale_at_s = math.inf

    async def get(self) -> Seen:
        if self._task is None or time.monotonic() >= self._stale_at_s:
            self._task, self._stale_at_s = asyncio.ensure_future(self._look()), math.inf
            self._task.add_done_callback(self._ended)
        await asyncio.wait([task := self._task])
        return task.result()

    async def aclose(self) -> None:
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _ended(self, task: asyncio.Future[Seen]) -> None:
        failed = task.cancelled() or task.exception()
        self._stale_at_s = time.monotonic() + min(self._fresh_s, _FAILURE_S if failed else math.inf)


async def on_thread(look: Callable[[], Seen]) -> Seen:
    """With a limiter of its own, so that it takes no thread that another call is waiting for."""
    return await anyio.to_thread.run_sync(look, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
