"""A queue before the services, which keeps an overloaded process doing useful work."""

import asyncio
import time
from collections import OrderedDict
from typing import NamedTuple

from stream.ranking.relay import settle

FIRST_ROOM_S, _LEAST_ROOM_S = 0.04, 0.005
# In units of a request's work. One that is late takes away 1, so the room settles where a fifth are.
_GROWTH = 0.25


class _Waiter(NamedTuple):
    work_s: float
    stale_s: float
    """When half of its time is gone."""


class Gate:
    """Bounds the work in hand, so that a crowd cannot all start together and all end too late.

    The room grows while those inside are in time, since slow services need more, and shrinks when they are
    not. The oldest request goes first, unless it is stale: then the newest has the better chance.
    """

    def __init__(self) -> None:
        self._room_s, self._inside_s = FIRST_ROOM_S, 0.0
        self._waiting: OrderedDict[asyncio.Future[bool], _Waiter] = OrderedDict()

    async def enter(self, work_s: float, until_s: float) -> bool:
        """Whether the request got in by that time. If so, it must `leave`."""
        if self._inside_s < self._room_s:
            self._inside_s += work_s
            return True
        loop, left_s = asyncio.get_running_loop(), until_s - time.monotonic()
        turn: asyncio.Future[bool] = loop.create_future()
        self._waiting[turn] = _Waiter(work_s, until_s - left_s / 2)
        timer = loop.call_later(left_s, settle, turn, False)
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.result():
                self.leave(work_s, in_time=True)
            raise
        finally:
            timer.cancel()
            self._waiting.pop(turn, None)

    def leave(self, work_s: float, *, in_time: bool) -> None:
        self._inside_s -= work_s
        if not in_time:
            self._room_s = max(_LEAST_ROOM_S, self._room_s - work_s)
        elif self._waiting:
            self._room_s += _GROWTH * work_s
        while self._waiting and self._inside_s < self._room_s:
            stale = next(iter(self._waiting.values())).stale_s < time.monotonic()
            turn, waiter = self._waiting.popitem(last=stale)
            if not turn.done():
                turn.set_result(True)
                self._inside_s += waiter.work_s
