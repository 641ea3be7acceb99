"""A queue before the services, which keeps an overloaded process doing useful work."""

import asyncio
import time
from collections import OrderedDict
from typing import NamedTuple

from stream.ranking.relay import settle

HELPING_S = 0.006


class _Waiter(NamedTuple):
    work_s: float
    stale_s: float
    """When half of its time is gone."""


class Gate:
    """Lets requests in a helping of work at a time, so that a crowd cannot all start and all end too late.

    The next helping comes once the last could be done and the event loop has come round, however slow the
    services are. The oldest request goes first, unless it is stale: then the newest has the better chance.
    """

    def __init__(self) -> None:
        self._given_s = 0.0
        self._waiting: OrderedDict[asyncio.Future[bool], _Waiter] = OrderedDict()

    async def enter(self, work_s: float, until_s: float) -> bool:
        """Whether the request got in by that time. `work_s` is the least that it will take."""
        loop = asyncio.get_running_loop()
        if self._given_s < HELPING_S:
            if not self._given_s:
                loop.call_later(HELPING_S, self._reopen)
            self._given_s += work_s
            return True
        left_s = until_s - time.monotonic()
        turn: asyncio.Future[bool] = loop.create_future()
        self._waiting[turn] = _Waiter(work_s, until_s - left_s / 2)
        timer = loop.call_later(left_s, settle, turn, False)
        try:
            return await turn
        finally:
            timer.cancel()
            self._waiting.pop(turn, None)

    def _reopen(self) -> None:
        self._given_s, now_s = max(0.0, self._given_s - HELPING_S), time.monotonic()
        while self._waiting and self._given_s < HELPING_S:
            turn, waiter = self._waiting.popitem(last=next(iter(self._waiting.values())).stale_s < now_s)
            if not turn.done():
                turn.set_result(True)
                self._given_s += waiter.work_s
        if self._given_s:
            asyncio.get_running_loop().call_later(HELPING_S, self._reopen)
