"""One model's side of one pool of ads, and the best of them for a request."""

import time
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_128_digest

from core.ads import Ad
from core.pool import Pool
from core.predictions import rounded
from core.ranking import Ads, RankingPredictor, Users
from stream.calls import Visit, impressions_of
from stream.ranking.messages import RankRequest
from stream.ranking.relay import Typical

Encoded = tuple[Users, int]
"""A batch of users, and the row of one."""

_USUAL_AD_S = 40e-9
# In units of scoring one ad: what any ranking costs, and looking up an id.
_OVERHEAD_ADS, _LOOKUP_ADS = 3000, 4
_REMEMBERED = 4096


class Chosen(NamedTuple):
    ads: list[Ad]
    p_click: list[float]
    unknown: list[str]


class Candidates:
    """Safe from several threads."""

    def __init__(self, predictor: RankingPredictor, pool: Pool, earlier: "Candidates | None" = None) -> None:
        self.predictor, self.pool = predictor, pool
        self._ads: Ads = predictor.ads(pool.keys, earlier._ads if earlier else None)
        self._ad_time: Typical = earlier._ad_time if earlier else Typical(_USUAL_AD_S)
        self._remembered: dict[bytes, Chosen] = {}
        """Rankings of the whole pool with no history. They make it cheap to shed personalisation."""
        self._nobodies: dict[bytes, Users] = {}
        """By page, a user with no history. They do the same for named candidates."""

    def cost_s(self, request: RankRequest) -> float:
        """How long `choose` is likely to take."""
        return self._size(request) * self._ad_time.seconds

    def recall(self, request: RankRequest, visit: Visit) -> Chosen | None:
        """What `choose` would give with no user, if that is at hand."""
        return self._remembered.get(self._key(request, visit)) if request.ads is None else None

    def choose(self, request: RankRequest, visit: Visit, user: Encoded | None) -> Chosen:
        if user is not None:
            return self._choose(request, visit, user)
        if (chosen := self.recall(request, visit)) is None:
            chosen = self._choose(request, visit, self._nobody(request, visit))
            if request.ads is None:
                _remember(self._remembered, self._key(request, visit), chosen)
        return chosen

    def _nobody(self, request: RankRequest, visit: Visit) -> Encoded:
        if (users := self._nobodies.get(key := _digest(request.categories, request.context))) is None:
            users = self.predictor.users(impressions_of([Visit(visit.ts, visit.slot)]))
            _remember(self._nobodies, key, users)
        return users, 0

    def _choose(self, request: RankRequest, visit: Visit, user: Encoded) -> Chosen:
        started_s = time.monotonic()
        among, unknown = (None, []) if request.ads is None else self.pool.find(request.ads)
        eligible = self.pool.eligible(visit.ts, request.blocked, among, request.allowed)
        rows, p_click = self.predictor.best(*user, self._ads, eligible, request.top)
        self._ad_time.note((time.monotonic() - started_s) / self._size(request))
        return Chosen([self.pool.ads[row] for row in rows.tolist()], rounded(p_click).tolist(), unknown)

    def _size(self, request: RankRequest) -> int:
        return _OVERHEAD_ADS + (len(self.pool) if request.ads is None else _LOOKUP_ADS * len(request.ads))

    def _key(self, request: RankRequest, visit: Visit) -> bytes:
        page = request.categories, request.context, request.blocked, request.allowed
        return _digest(page, request.top, self.pool.period(visit.ts))


def _digest(*values: object) -> bytes:
    return xxh3_128_digest(msgspec.msgpack.encode(values))


def _remember(memory: dict[bytes, Any], key: bytes, value: object) -> None:
    if len(memory) >= _REMEMBERED:
        memory.clear()
    memory[key] = value
