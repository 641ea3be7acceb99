"""Who is on the page, and what of their past may be used, by the worker's rules."""

from collections.abc import Callable
from functools import partial

from core.ads import Ad
from core.consent import Standing
from core.events import Impression, Privacy
from core.health import Health
from core.journal import NO_USER
from core.packing import pack
from core.privacy import Pseudonyms
from core.settings import Settings
from stream.calls import Visit
from stream.ranking.messages import RankRequest, Service
from stream.ranking.relay import Relay
from stream.state import Store

_ANY_AD = Ad(id="", campaign="")


class Visits:
    def __init__(self, settings: Settings, outages: Health, clock_ms: Callable[[], int]) -> None:
        self._rules = settings.rules()
        self._pseudonyms = Pseudonyms(settings.privacy)
        self._store = Store(settings.redis)
        self._relay = Relay("redis", self._read, partial(self._read, ["probe"]), outages)
        self._clock_ms = clock_ms

    async def aclose(self) -> None:
        await self._relay.aclose()
        await self._store.aclose()

    def anonymous(self, request: RankRequest, ad: Ad = _ANY_AD) -> Visit:
        ts, categories, context = self._clock_ms(), request.categories, request.context
        slot = Impression(
            id="", ts=ts, ad=ad.id, campaign=ad.campaign, categories=categories, context=context
        )
        return Visit(ts, pack([slot]))

    async def personal(
        self, request: RankRequest, visit: Visit, until_s: float, missed: list[Service]
    ) -> Visit | None:
        """The visit with its user's history, unless that may not be used, or is `missed`."""
        if (user := user_of(request)) is None or self._rules.refuses(request.privacy or Privacy()):
            return None
        if (stored := await self._relay.ask(user, until_s)) is None:
            missed.append("redis")
            return None
        own, floor_ms = stored[0], self._rules.floor_ms(stored[1])
        return Visit(visit.ts, visit.slot, own, floor_ms) if visit.ts > floor_ms else None

    async def _read(self, users: list[str]) -> list[tuple[bytes, Standing]]:
        read = await self._store.read(list(map(self._pseudonyms.of, users)))
        standings = read.standings()
        return [(own, standings.get(user, Standing())) for user, own in enumerate(read.steps().filled())]


def user_of(request: RankRequest) -> str | None:
    return None if request.user in NO_USER else request.user
