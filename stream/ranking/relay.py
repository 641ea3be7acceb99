"""Calls to one service, on behalf of requests that cannot wait long."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from statistics import median
from typing import Any, Generic, TypeVar

from core import metrics
from core.errors import ClickwakeError, OutageError
from core.health import Health
from stream.ranking.messages import Service

log = logging.getLogger(__name__)
Item = TypeVar("Item")
Result = TypeVar("Result")

MISSED = metrics.counter(
    "ranking_missed",
    "Times that a request did without a service: it was down, too slow, or there was no time to ask it.",
    "service",
    "reason",
)

MAX_BATCH = 256
_CALL_TIMEOUT_S = 3
_SAMPLES = 5
_STALE_S = 1


class Typical:
    """How long something has taken lately. One hiccup does not count, and nor does an old figure."""

    def __init__(self, usual_s: float) -> None:
        self._usual_s = self._median_s = usual_s
        self._samples_s = deque([usual_s] * _SAMPLES, _SAMPLES)
        self._noted_s = 0.0

    def note(self, seconds: float) -> None:
        self._samples_s.append(seconds)
        self._median_s, self._noted_s = median(self._samples_s), time.monotonic()

    @property
    def seconds(self) -> float:
        return self._median_s if time.monotonic() - self._noted_s < _STALE_S else self._usual_s


class Relay(Generic[Item, Result]):
    """One call is out at a time, and the next takes all that came meanwhile. None waits for company.

    After a failure nothing is sent but the `probe`, until that succeeds.
    """

    def __init__(
        self,
        service: Service,
        send: Callable[[list[Item]], Awaitable[Sequence[Result]]],
        probe: Callable[[], Awaitable[object]],
        outages: Health,
    ) -> None:
        self._service, self._send, self._probe, self._outages = service, send, probe, outages
        self._waiting: dict[asyncio.Future[Result | None], Item] = {}
        self._sent_s: float | None = None
        self._duration = Typical(0)
        self._sending: asyncio.Task[None] | None = None
        self._recovering: asyncio.Task[None] | None = None
        self._closed = False

    @property
    def up(self) -> bool:
        return self._recovering is None or self._recovering.done()

    def check(self, outage: OutageError | None = None) -> Awaitable[None]:
        """Count the service as down until the probe succeeds, which may be awaited."""
        if self._recovering is None or self._recovering.done():
            self._recovering = asyncio.create_task(self._recover(outage))
        return asyncio.shield(self._recovering)

    async def ask(self, item: Item, until_s: float) -> Result | None:
        """The result, or None: by that time at the latest, and at once if waiting would be in vain."""
        now_s = time.monotonic()
        if not self.up or until_s <= now_s:
            self._miss("no_time")
            return None
        loop = asyncio.get_running_loop()
        hopeful = until_s - now_s > max(self._duration.seconds, now_s - (self._sent_s or now_s))
        result: asyncio.Future[Result | None] = loop.create_future()
        # Even in vain, an item goes to an idle service: only that can show it to be quick again.
        if hopeful or self._sending is None:
            self._waiting[result] = item
            self._sending = self._sending or loop.create_task(self._send_all())
        if hopeful:
            timer = loop.call_later(until_s - now_s, settle, result, None)
            try:
                if (found := await result) is not None:
                    return found
            finally:
                timer.cancel()
                self._waiting.pop(result, None)
        self._miss("slow")
        return None

    async def aclose(self) -> None:
        """Requests in hand may still ask, but a failure no longer starts a probe."""
        self._closed = True
        if self._sending:
            await self._sending
        if self._recovering:
            self._recovering.cancel()
            await asyncio.wait([self._recovering])

    async def _send_all(self) -> None:
        while self._waiting:
            waiting = list(self._waiting)[:MAX_BATCH]
            items = [self._waiting.pop(own) for own in waiting]
            self._sent_s = time.monotonic()
            try:
                async with asyncio.timeout(_CALL_TIMEOUT_S):
                    results = await self._send(items)
                for own, result in zip(waiting, results, strict=True):
                    settle(own, result)
                self._duration.note(time.monotonic() - self._sent_s)
            except Exception as error:
                if not self._closed:
                    self.check(self._outage(error))
                for own in (*waiting, *self._waiting):
                    settle(own, None)
                self._waiting.clear()
        self._sending = self._sent_s = None

    async def _recover(self, outage: OutageError | None) -> None:
        news = [outage] if outage else []

        async def probe() -> None:
            try:
                if news:
                    raise news.pop()
                await self._probe()
            except Exception as error:
                raise self._outage(error) from error

        await self._outages.patiently(probe)

    def _outage(self, error: Exception) -> OutageError:
        """Whatever went wrong, requests are better answered without the service than not at all."""
        if isinstance(error, OutageError):
            return error
        if isinstance(error, TimeoutError):
            return OutageError(self._service, f"no answer in {_CALL_TIMEOUT_S} s")
        if not isinstance(error, ClickwakeError):
            log.error("A call to %s failed.", self._service, exc_info=error)
        return OutageError(self._service, error)

    def _miss(self, reason: str) -> None:
        MISSED.labels(self._service, reason if self.up else "down").inc()


def settle(future: asyncio.Future[Any], result: object) -> None:
    if not future.done():
        future.set_result(result)
