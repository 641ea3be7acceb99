"""The catalogue's ads as arrays, and which of them may be shown."""

from collections.abc import Collection, Iterable, Set
from copy import copy
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from core.ads import Ad
from core.events import MAX_TS
from core.jit import compiled
from core.steps import Indices, Times, tag
from core.vocabulary import AD, CAMPAIGN, Keys

Rows = NDArray[np.uint32]

_NEVER = 0, 0


class Pool:
    """Never changed once made, so that the next can be built while this one serves.

    A changed ad gets a new row, and its old one is never active again. So what was worked out for
    the earlier rows still holds, until a quarter of them are dead and the pool is made afresh.
    """

    def __init__(self, ads: Collection[Ad] = ()) -> None:
        self.ads: list[Ad] = []
        """By row."""
        self.rows: dict[str, int] = {}
        """By id."""
        self.keys: Keys = np.zeros((0, 2), np.int64)
        """By row: the keys of its campaign and of the ad."""
        self._active_ms: Times = np.zeros((0, 2), np.int64)
        self._numbers: dict[str, int] = {}
        self._categories: Rows = np.zeros(0, np.uint32)
        self._category_bounds: Rows = np.zeros(1, np.uint32)
        self._append(ads)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def categories(self) -> Set[str]:
        return self._numbers.keys()

    def get(self, ad: str) -> Ad | None:
        return self.ads[self.rows[ad]] if ad in self.rows else None

    def changed(self, put: Collection[Ad], deleted: Iterable[str] = ()) -> "Pool":
        pool = copy(self)
        pool.rows, pool._numbers = self.rows.copy(), self._numbers.copy()
        dead = [pool.rows.pop(ad) for ad in chain(deleted, (ad.id for ad in put)) if ad in pool.rows]
        if 4 * len(pool.rows) < 3 * len(self.ads):
            return Pool([*(self.ads[row] for row in pool.rows.values()), *put])
        pool._active_ms = self._active_ms.copy()
        pool._active_ms[dead] = _NEVER
        pool._append(put)
        return pool

    def find(self, ids: Iterable[str]) -> tuple[Rows, list[str]]:
        """The rows of these ads, each once, and the ids that have none."""
        found = {ad: self.rows.get(ad) for ad in ids}
        rows = np.array([row for row in found.values() if row is not None], np.uint32)
        return rows, [ad for ad, row in found.items() if row is None] if len(rows) < len(found) else []

    def eligible(
        self,
        now_ms: int,
        blocked: Set[str] = frozenset(),
        among: Rows | None = None,
        allowed: Set[str] | None = None,
    ) -> Rows:
        """The rows that are active, have no blocked category and, if any are `allowed`, have one of those."""
        rows = _active(self._every_row if among is None else among, self._active_ms, now_ms)
        if not self.categories.isdisjoint(blocked):
            rows = self._sift(rows, blocked, having=False)
        return rows if allowed is None else self._sift(rows, allowed, having=True)

    def period(self, now_ms: int) -> int:
        """The same for two times between which no ad starts or ends."""
        return int(self._edges_ms.searchsorted(now_ms, "right"))

    def _sift(self, rows: Rows, categories: Set[str], *, having: bool) -> Rows:
        marked = np.zeros(len(self._numbers), np.bool_)
        marked[[self._numbers[category] for category in self.categories & categories]] = True
        return _sifted(rows, self._categories, self._category_bounds, marked, having)

    def _append(self, ads: Collection[Ad]) -> None:
        ads = {ad.id: ad for ad in ads}.values()
        self.rows.update((ad.id, row) for row, ad in enumerate(ads, len(self.ads)))
        self.ads = [*self.ads, *ads]
        keys = ((CAMPAIGN + tag(ad.campaign), AD + tag(ad.id)) for ad in ads)
        self.keys = np.concatenate([self.keys, _pairs(keys)])
        active_ms = (_NEVER if ad.paused else (ad.starts or 0, ad.ends or MAX_TS + 1) for ad in ads)
        self._active_ms = np.concatenate([self._active_ms, _pairs(active_ms)])
        self._edges_ms = np.sort(self._active_ms[(self._active_ms > 0) & (self._active_ms <= MAX_TS)])
        self._every_row = np.arange(len(self.ads), dtype=np.uint32)

        numbers = self._numbers
        named = (numbers.setdefault(category, len(numbers)) for ad in ads for category in ad.categories)
        ends = np.cumsum([len(ad.categories) for ad in ads], dtype=np.uint32) + self._category_bounds[-1]
        self._categories = np.concatenate([self._categories, np.fromiter(named, np.uint32)])
        self._category_bounds = np.concatenate([self._category_bounds, ends])


def _pairs(pairs: Iterable[tuple[int, int]]) -> Indices:
    return np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2)


@compiled
def _active(rows: Rows, active_ms: Times, now_ms: int) -> Rows:
    kept, count = np.empty_like(rows), 0
    for row in rows:
        kept[count] = row
        count += (active_ms[row, 0] <= now_ms) & (now_ms < active_ms[row, 1])
    return kept[:count]


@compiled
def _sifted(rows: Rows, categories: Rows, bounds: Rows, marked: NDArray[np.bool_], having: bool) -> Rows:
    kept, count = np.empty_like(rows), 0
    for row in rows:
        i, has = bounds[row], False
        while i < bounds[row + 1]:
            has |= marked[categories[i]]
            i += np.uint32(1)
        kept[count] = row
        count += has == having
    return kept[:count]
