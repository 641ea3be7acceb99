"""Users' ratings in order, and the part of them that a prediction may see."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from core.rating.bundle import Stars
from core.steps import Indices, Times

Keys = NDArray[np.uint64]


class Rated(Struct, frozen=True, gc=False):
    item: str
    rating: float
    ts: int


def key_of(text: str) -> int:
    """Twice the bits of a step's tags, two of which would collide in a catalogue of 100,000."""
    return xxh3_64_intdigest(text.encode())


def keys_of(texts: Iterable[str]) -> Keys:
    return np.fromiter(map(key_of, texts), np.uint64)


class Ratings(NamedTuple):
    """By user, and then oldest first."""

    items: Keys
    stars: Stars
    times_ms: Times
    replaced_at: Indices
    """Where the same user next rates the same item, or else past the end."""


def arranged(owners: Indices, items: Keys, stars: Stars, times_ms: Times) -> tuple[Ratings, Indices]:
    """Also returns the order that they were put in, which does not depend on the one they came in."""
    order = np.lexsort((stars, items, times_ms, owners))
    owners, items = owners[order], items[order]
    by_item = np.lexsort((items, owners))
    earlier, later = by_item[:-1], by_item[1:]
    again = (owners[earlier] == owners[later]) & (items[earlier] == items[later])
    replaced_at = np.full(len(order), len(order))
    replaced_at[earlier[again]] = later[again]
    return Ratings(items, stars[order], times_ms[order], replaced_at), order


class RatingHistories(NamedTuple):
    """Many histories over one pool, so that none is copied. History `i` runs from `start[i]` to `end[i]`."""

    ratings: Ratings
    start: Indices
    end: Indices

    def take(self, rows: Indices | NDArray[np.bool_] | slice) -> "RatingHistories":
        return self._replace(start=self.start[rows], end=self.end[rows])


def history_of(ratings: Sequence[Rated]) -> RatingHistories:
    """One user's, from ratings in any order."""
    pool, _ = arranged(
        np.zeros(len(ratings), np.int64),
        keys_of(each.item for each in ratings),
        np.array([each.rating for each in ratings], np.float64),
        np.array([each.ts for each in ratings], np.int64),
    )
    return RatingHistories(pool, np.array([0]), np.array([len(ratings)]))
