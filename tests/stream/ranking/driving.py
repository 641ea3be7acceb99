"""Drive a ranker in this process."""

import asyncio
import time
from contextlib import aclosing, asynccontextmanager

from core.health import Health
from core.packing import pack
from core.privacy import Pseudonyms
from stream.ranking import Ranker
from stream.ranking.messages import RankRequest
from stream.state.store import Rewrite, Store

PAGE = {"categories": ("IAB1-1",), "context": {"slot": "top"}}


async def until(condition):
    async with asyncio.timeout(120):
        while not (result := await condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return result


@asynccontextmanager
async def ready(settings, now_ms):
    async def serving():
        return health.unready() is None

    async with Ranker(settings, health := Health(), lambda: now_ms) as own:
        await until(serving)
        yield own


async def store(settings, user, events, standing=None):
    async with aclosing(Store(settings.redis)) as redis:
        read = await redis.read([Pseudonyms(settings.privacy).of(user)])
        await redis.rewrite(read, {0: Rewrite(pack(events), 0, standing)})


def rank(own, **fields):
    request = RankRequest(**{"top": 100, "deadline_ms": 10_000, **PAGE, **fields})
    return own.rank(request, time.monotonic())


def whole(own, **fields):
    """The first ranking that misses no service."""

    async def attempt():
        return None if (ranking := await rank(own, **fields)).missed else ranking

    return until(attempt)


def scores(ranking):
    return {ad.id: ad.p_click for ad in ranking.ads}
