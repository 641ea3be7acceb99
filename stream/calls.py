"""The calls that bid time makes of models. Each runs on Triton, or else in the caller's process."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import Struct

from core.ads import Ad, Product
from core.content import ContentPredictor, Wording
from core.events import Browse, Click, Impression
from core.history import NOBODY, Impressions, arrange, unpack
from core.packing import pack
from core.ranking import RankingPredictor, Users
from core.rating import Rated, RatingBundle, RatingPredictor, Recommended

Asked = TypeVar("Asked")
Answer = TypeVar("Answer")

# Callers agree on what is on offer, except for a moment after it changes.
_OFFERS_KEPT = 3
_PROBE_MS = 1_767_225_600_000


@dataclass(frozen=True)
class Call(Generic[Asked, Answer]):
    name: str
    question: type[Asked]
    answer: type[Answer]
    run: Callable[[Any, Asked], Answer]
    """Takes the predictor of the call's task."""
    probe: Callable[[Any], Asked]
    """From a bundle: a small question, to warm the model and to check its answers."""


class Visit(Struct, frozen=True, gc=False):
    """A user on a page, before any ad is chosen."""

    ts: int
    slot: bytes
    """The packed step of an impression there, of any ad."""
    steps: bytes = b""
    """The user's, as Redis holds them."""
    floor_ms: int = 0
    """Steps up to this time may not be used."""


def impressions_of(visits: Sequence[Visit]) -> Impressions:
    """Each with the steps that came strictly before it and that consent allows."""
    words, steps, runs = unpack([*(visit.steps for visit in visits), *(visit.slot for visit in visits)])
    histories, _ = arrange(words, steps, np.where(runs < len(visits), runs, NOBODY), len(visits))
    floors_ms = np.array([visit.floor_ms for visit in visits])
    return Impressions(steps[-len(visits) :], histories.between(floors_ms, np.array([v.ts for v in visits])))


class Showing(Struct, frozen=True):
    """Ads to find the wording of."""

    visit: Visit
    query: str | None
    ads: list[Ad]


class Shopper(Struct, frozen=True):
    ratings: list[Rated]
    top: int


class Shopping(Struct, frozen=True):
    shoppers: list[Shopper]
    offer: int
    """A hash of the products on offer."""
    products: list[str] | None = None
    """Their ids, which are sent only to a model that has not met the hash."""


class Recommender:
    """A rating model that remembers the last few offers."""

    def __init__(self, bundle: RatingBundle) -> None:
        self._plain = RatingPredictor(bundle)
        self._by_offer: dict[int, RatingPredictor] = {}
        self._turn = Lock()

    def recommend(self, shopping: Shopping) -> list[list[Recommended]]:
        """A list for each shopper, or none at all if the products are needed."""
        with self._turn:
            predictor = self._by_offer.pop(shopping.offer, None)
            if predictor is None:
                if shopping.products is None:
                    return []
                (predictor := copy(self._plain)).offer(Product(id=product) for product in shopping.products)
            self._by_offer = dict([*self._by_offer.items(), (shopping.offer, predictor)][-_OFFERS_KEPT:])
        return [predictor.recommend(shopper.ratings, shopper.top) for shopper in shopping.shoppers]


def probe_events(campaigns: Sequence[str]) -> list[Browse | Impression | Click]:
    """Every kind of step, and last an impression."""
    ts, campaign = _PROBE_MS, campaigns[0] if campaigns else "probe"
    return [
        Browse(id="1", user="probe", ts=ts, categories=("IAB1",)),
        Impression(id="2", user="probe", ts=ts + 1_000, ad="probe", campaign=campaign),
        Click(id="3", user="probe", ts=ts + 9_000, impression="2"),
        Impression(id="4", user="probe", ts=ts + 900_000, ad="probe", campaign=campaign),
    ]


def _probe_visit(campaigns: Sequence[str] = ()) -> Visit:
    *earlier, last = probe_events(campaigns)
    return Visit(last.ts, pack([last]), pack(earlier))


def _encode(predictor: RankingPredictor, visits: list[Visit]) -> Users:
    return predictor.users(impressions_of(visits))


def _word(predictor: ContentPredictor, showings: list[Showing]) -> list[list[Wording]]:
    histories = impressions_of([showing.visit for showing in showings]).histories
    return [
        predictor.wordings(showing.ads, showing.query, histories.take(slice(row, row + 1)), showing.visit.ts)
        for row, showing in enumerate(showings)
    ]


def _probe_showing(words: Sequence[str]) -> Showing:
    text = " ".join(["probe", *words[:4]])
    return Showing(_probe_visit(), text, [Ad(id="probe", campaign="probe", text=text, keywords=(text,))])


ENCODE = Call("encode", list[Visit], Users, _encode, lambda bundle: [_probe_visit(bundle.campaigns)])
WORD = Call("word", list[Showing], list[list[Wording]], _word, lambda bundle: [_probe_showing(bundle.words)])
RECOMMEND = Call(
    "recommend",
    Shopping,
    list[list[Recommended]],
    Recommender.recommend,
    lambda bundle: Shopping([Shopper([Rated("1", bundle.design.scale.high, _PROBE_MS)], 1)], 0, ["1", "2"]),
)
