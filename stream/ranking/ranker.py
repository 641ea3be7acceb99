"""The way of one request: read the history, encode it, score the ads, choose their wording."""

import asyncio
import math
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing, contextmanager
from functools import lru_cache
from typing import Any, Self
from weakref import WeakKeyDictionary

from core import metrics
from core.ads import Ad
from core.catalogue import Catalogue
from core.consent import FOREVER_MS
from core.content import SHOWN_KEYWORDS, Keyword, Wording
from core.errors import ClickwakeError
from core.health import STOPPING, Health
from core.pool import Pool
from core.predictions import CampaignInterest, rounded
from core.ranking import RankingPredictor
from core.registry import Registry
from core.settings import Settings
from core.times import now_ms
from core.values import show
from core.words import keywords_of
from stream.calls import ENCODE, WORD, Showing, Visit, impressions_of
from stream.models import POLL_S
from stream.ranking.candidates import Candidates, Chosen, Encoded
from stream.ranking.explain import reasons
from stream.ranking.gate import Gate
from stream.ranking.messages import (
    Explanation,
    Interests,
    RankedAd,
    Ranking,
    RankRequest,
    Recommendations,
    Service,
)
from stream.ranking.models import Ask, Models, Served
from stream.ranking.products import Products
from stream.ranking.stock import UNREAD, Stock
from stream.ranking.visits import Visits, user_of
from stream.triton.client import TritonScorer

POOL_ADS = metrics.gauge("pool_ads", "Ads of the catalogue that this process ranks from, active or not.")

# Of a deadline, this much is kept for what cannot be foreseen: the network, and the system's scheduler.
_MARGIN_SHARE, _MAX_MARGIN_S = 0.3, 0.05
# What a request costs the event loop beside the scoring of its ads: in full, and with no service asked.
_REQUEST_S, _ANSWER_S = 0.0003, 0.00015
# Longer scoring goes to a thread.
_INLINE_S = 0.0015
# While another thread runs Python, the event loop waits this long for it after every system call.
_SWITCH_S = 0.0001
# How long calls that are no part of a bid wait for services.
_PATIENCE_S = 2


class Ranker(AsyncExitStack):
    """An async context manager, one for each process, that follows the registry and the catalogue.

    A call raises `OutageError` only when there is no model, or the catalogue has never been read.
    """

    def __init__(self, settings: Settings, health: Health, clock_ms: Callable[[], int] = now_ms) -> None:
        super().__init__()
        self._settings, self._health, self._clock_ms = settings, health, clock_ms
        self.outages = Health()
        """Apart from `health`, as a process that can still answer must stay ready."""
        self._candidates: WeakKeyDictionary[Served[Visit, Encoded], Candidates] = WeakKeyDictionary()
        self._gate = Gate()
        self._owed_s = 0.0
        """The work that the requests in hand will need, even if every service fails them."""

    async def __aenter__(self) -> Self:
        settings, outages = self._settings, self.outages
        async with AsyncExitStack() as opened:

            async def own(part: Any) -> None:
                await opened.enter_async_context(aclosing(part))

            opened.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(_SWITCH_S)
            self._thread = opened.enter_context(ThreadPoolExecutor(1, "scoring"))
            catalogue = opened.enter_context(Catalogue(settings)) if settings.mysql.url else None
            self._stock = Stock(catalogue, outages)
            if triton := TritonScorer(settings.triton) if settings.triton.url else None:
                await own(triton)
            self._visits = Visits(settings, outages, self._clock_ms)
            self._clicks = Models(Registry(settings.registry), triton, outages, _encode, self._furnish)
            self._content = Models(Registry(settings.registry, "content"), triton, outages, _word)
            for part in (self._visits, self._clicks, self._content):
                await own(part)
            rounds = [self._follow_clicks, self._follow_stock, self._content.catch_up]
            if catalogue:
                self._products = Products(settings, catalogue, self._stock, triton, outages)
                await own(self._products)
                rounds.append(self._products.models.catch_up)
            tasks = await opened.enter_async_context(asyncio.TaskGroup())
            for each in rounds:
                opened.callback(tasks.create_task(_repeat(each)).cancel)
            self.push_async_exit(opened.pop_all())
        return self

    async def rank(self, request: RankRequest, arrived_s: float) -> Ranking:
        """`arrived_s` is by `time.monotonic`."""
        served, anonymous = self._arm(request), self._visits.anonymous(request)
        deadline_s = (request.deadline_ms or self._settings.api.deadline_ms) / 1000
        due_s = arrived_s + deadline_s - min(_MARGIN_SHARE * deadline_s, _MAX_MARGIN_S)
        ads = self._candidates[served]
        scoring_s = ads.cost_s(request)
        # A ranking that is remembered needs no scoring, unless the request gets in and has a history.
        recalled_s = scoring_s if ads.recall(request, anonymous) else 0
        missed: list[Service] = []
        with self._owing(_ANSWER_S):
            with self._owing(scoring_s - recalled_s):
                if not (inside := await self._gate.enter(_REQUEST_S + scoring_s, due_s - self._owed_s)):
                    due_s = -math.inf
                try:
                    with self._owing(recalled_s if inside else 0):
                        visit, user = await self._encoded(served, request, anonymous, due_s, missed)
                        chosen = await self._choose(self._candidates[served], request, anonymous, user)
                finally:
                    if inside:
                        self._gate.leave(_REQUEST_S + scoring_s, in_time=not missed)

            wordings, content = None, self._content.arm(user_of(request))
            if content and chosen.ads:
                showing = Showing(visit or anonymous, request.query, chosen.ads)
                wordings = await content.relay.ask(showing, due_s - self._owed_s)
                if wordings is None and "triton" not in missed:
                    missed.append("triton")
        ranked = zip(chosen.ads, chosen.p_click, wordings or map(_own_wording, chosen.ads), strict=True)
        return Ranking(
            ads=[RankedAd(ad.id, ad.campaign, p, own.keywords, own.words) for ad, p, own in ranked],
            model=served.model.version,
            content_model=content.model.version if content and wordings else None,
            personalised=visit is not None,
            missed=missed,
            unknown=chosen.unknown,
        )

    async def interests(self, user: str, top: int) -> Interests:
        """As the stream would publish them now."""
        request = RankRequest(user=user)
        if (served := self._clicks.arm(user_of(request))) is None:
            raise self._clicks.absence()
        found = Interests(user=user, ts=None, campaigns=[], model=served.model.version, missed=[])
        if visit := await self._visit(request, found.missed):
            history = impressions_of([Visit(FOREVER_MS, visit.slot, visit.steps, visit.floor_ms)]).histories
            if history.lengths[0]:
                best, p = served.predictor.interests(history, top)
                names = [served.model.bundle.campaigns[own] for own in best[0]]
                found.ts = int(history.latest_ms()[0])
                found.campaigns = list(map(CampaignInterest, names, rounded(p[0]).tolist()))
        return found

    async def recommend(self, user: str, top: int) -> Recommendations:
        """The products that the user would rate highest, of those that they have not rated."""
        if self._stock.pool is UNREAD:
            raise self._stock.absence()
        request = RankRequest(user=user)
        missed: list[Service] = []
        personal = await self._visit(request, missed) is not None
        until_s = time.monotonic() + _PATIENCE_S
        return await self._products.recommend(user_of(request), personal, top, until_s, missed)

    async def explain(self, user: str, ad: str, categories: Iterable[str] = ()) -> Explanation:
        """`categories` are further names to try on the hashes in the user's history."""
        request = RankRequest(user=user)
        served, pool = self._arm(request), self._stock.pool
        missed: list[Service] = []
        if (found := pool.get(ad)) is None:
            raise ClickwakeError(f"The catalogue has no ad {show(ad)}. A new one takes a second to arrive.")
        anonymous = self._visits.anonymous(request, found)
        visit = await self._visits.personal(request, anonymous, time.monotonic() + _PATIENCE_S, missed)
        given = await asyncio.to_thread(reasons, served.predictor, pool, visit or anonymous, categories)
        return Explanation(
            user=user,
            ad=ad,
            campaign=found.campaign,
            model=served.model.version,
            personalised=visit is not None,
            missed=missed,
            **given._asdict(),
        )

    def _arm(self, request: RankRequest) -> Served[Visit, Encoded]:
        if (served := self._clicks.arm(user_of(request))) is None:
            raise self._clicks.absence()
        if self._candidates[served].pool is UNREAD:
            raise self._stock.absence()
        return served

    async def _visit(self, request: RankRequest, missed: list[Service]) -> Visit | None:
        until_s = time.monotonic() + _PATIENCE_S
        return await self._visits.personal(request, self._visits.anonymous(request), until_s, missed)

    async def _encoded(
        self,
        served: Served[Visit, Encoded],
        request: RankRequest,
        anonymous: Visit,
        due_s: float,
        missed: list[Service],
    ) -> tuple[Visit | None, Encoded | None]:
        """The visit if it may be personalised, and its history's encoding if it has one."""
        until_s = due_s - self._owed_s
        visit, user = await self._visits.personal(request, anonymous, until_s, missed), None
        if visit and visit.steps and (user := await served.relay.ask(visit, until_s)) is None:
            missed.append("triton")
            return None, None
        return visit, user

    async def _choose(
        self, ads: Candidates, request: RankRequest, visit: Visit, user: Encoded | None
    ) -> Chosen:
        if user is None and (chosen := ads.recall(request, visit)):
            return chosen
        if ads.cost_s(request) < _INLINE_S:
            return ads.choose(request, visit, user)
        return await asyncio.get_running_loop().run_in_executor(
            self._thread, ads.choose, request, visit, user
        )

    @contextmanager
    def _owing(self, seconds: float) -> Iterator[None]:
        self._owed_s += seconds
        try:
            yield
        finally:
            self._owed_s -= seconds

    async def _furnish(self, served: Served[Visit, Encoded]) -> None:
        await asyncio.to_thread(_warm, served.predictor)
        self._candidates[served] = await asyncio.to_thread(Candidates, served.predictor, self._stock.pool)

    async def _follow_clicks(self) -> None:
        await self._clicks.catch_up()
        await self._restock()

    async def _follow_stock(self) -> None:
        await self._stock.catch_up()
        await self._restock()

    async def _restock(self) -> None:
        for served in list(self._candidates):
            while (old := self._candidates[served]).pool is not self._stock.pool:
                self._candidates[served] = await asyncio.to_thread(
                    Candidates, old.predictor, self._stock.pool, old
                )
        POOL_ADS.set(len(self._stock.pool))
        if self._health.not_serving != STOPPING:
            unread = self._settings.mysql.url and self._stock.pool is UNREAD
            absence: ClickwakeError | None = self._stock.absence() if unread else None
            # The first model may have to learn from events that are posted here, so that is not waited for.
            if not (self._clicks.arm(None) or self._clicks.registry_empty):
                absence = self._clicks.absence()
            self._health.not_serving = str(absence) if absence else None


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        await step()
        await asyncio.sleep(POLL_S)


async def _encode(ask: Ask, visits: list[Visit]) -> list[Encoded]:
    users = await ask(ENCODE, visits)
    return [(users, row) for row in range(len(visits))]


async def _word(ask: Ask, showings: list[Showing]) -> list[list[Wording]]:
    return await ask(WORD, showings)


@lru_cache(4096)
def _own_wording(ad: Ad) -> Wording:
    return Wording(list(map(Keyword, keywords_of(ad)[:SHOWN_KEYWORDS])), [])


def _warm(predictor: RankingPredictor) -> None:
    """Compile now what a request would otherwise have to, while all the others waited."""
    pool, (visit,) = (
        Pool([Ad(id="probe", campaign="probe", categories=("probe",))]),
        ENCODE.probe(predictor.bundle),
    )
    Candidates(predictor, pool).choose(RankRequest(blocked=frozenset(pool.categories)), visit, None)
    reasons(predictor, pool, visit)
