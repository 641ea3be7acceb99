"""Draw traffic as columns, and turn the columns into events on demand."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from clickwake.simulator import behaviour
from clickwake.simulator.behaviour import NO_AD
from clickwake.simulator.catalogue import DEVICE_SHARES, DEVICES, PAGES, SHOPPING, SLOTS, make_ads
from clickwake.simulator.ratings import catalogue_products, draw_ratings
from clickwake.simulator.traffic import Traffic
from clickwake.simulator.wording import NOTHING, Copy, Wordings, catalogue_ads, draw_wordings, make_copy
from core.ads import Ad, Product
from core.events import Browse, Click, Impression, Rating
from core.times import DAY_MS

_IMPRESSION_SHARE = 0.4  # of page views
_ANONYMOUS_SHARE = 0.02  # of impressions
_CONVERTED_SHARE = 0.05  # of clicks
_MEDIAN_DELAY_MS = 15_000
_MAX_DELAY_MS = 29 * 60_000
_MEDIAN_DWELL_MS = 20_000
_NOBODY = -1
_CHUNK_EVENTS = 16_384
# The fields of `Traffic` from here on describe wording and ratings.
_EXTRAS = 9


class _Views(NamedTuple):
    ts: NDArray[np.int64]
    user: NDArray[np.int32]
    page: NDArray[np.uint8]
    ad: NDArray[np.int32]
    slot: NDArray[np.uint8]
    device: NDArray[np.uint8]


class _Clicks(NamedTuple):
    ts: NDArray[np.int64]
    view: NDArray[np.int64]
    dwell_ms: NDArray[np.int64]
    converted: NDArray[np.bool_]


class Simulation:
    """Events in time order, made afresh on each pass.

    `truth` maps the id of each impression to its true click probability.
    """

    def __init__(
        self,
        traffic: Traffic,
        views: _Views,
        clicks: _Clicks,
        p_click: NDArray[np.float64],
        wordings: Wordings | None,
    ) -> None:
        self.traffic = traffic
        self._views = views
        self._clicks = clicks
        self._wordings = wordings
        self._ratings = draw_ratings(traffic)
        # Different simulations share no event id, or one sent after another would pass for repeats.
        named = astuple(traffic)[: None if traffic.keyword_share or traffic.ratings else _EXTRAS]
        self._run = xxhash.xxh32_hexdigest(np.array(named, np.float64).tobytes())
        self._order = np.argsort(np.concatenate((views.ts, clicks.ts, self._ratings.ts)), kind="stable")
        self._shown = np.flatnonzero(views.ad != NO_AD)
        self.truth = _Truth(self._run, self._shown, p_click)

    @cached_property
    def ads(self) -> list[Ad]:
        """With their text and candidate keywords, whether or not the impressions show any."""
        return catalogue_ads(self.traffic, self._copy)

    @cached_property
    def products(self) -> list[Product]:
        return catalogue_products(self.traffic)

    def attraction(self, impression: str) -> dict[str, float]:
        """What each of its ad's keywords would add to the log-odds of a click."""
        row = self.truth.row(impression)
        keywords = self.ads[self._views.ad[self._shown[row]]].keywords
        if self._wordings is None:
            return dict.fromkeys(keywords, 0.0)
        return dict(zip(keywords, self._wordings.attraction[row].tolist(), strict=True))

    @cached_property
    def _copy(self) -> Copy:
        return make_copy(self.traffic)

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[Browse | Impression | Click | Rating]:
        views = self._make_views if self._wordings is None else partial(self._make_worded, self._wordings)
        makers = views, self._make_clicks, self._make_ratings
        firsts = np.cumsum([0, len(self._views.ts), len(self._clicks.ts)])
        for start in range(0, len(self), _CHUNK_EVENTS):
            rows = self._order[start : start + _CHUNK_EVENTS]
            kinds = firsts.searchsorted(rows, "right") - 1
            made = [make(rows[kinds == kind] - firsts[kind]) for kind, make in enumerate(makers)]
            for kind in kinds.tolist():
                yield next(made[kind])

    def _make_views(self, rows: NDArray[np.int64]) -> Iterator[Browse | Impression]:
        slots, devices = tuple(SLOTS), tuple(DEVICES)
        columns = (column[rows].tolist() for column in self._views)
        for view, ts, user, page, ad, slot, device in zip(rows.tolist(), *columns, strict=True):
            if ad == NO_AD:
                yield Browse(id=f"b{view}-{self._run}", ts=ts, user=f"u{user}", categories=PAGES[page])
            else:
                yield Impression(
                    id=_impression_id(view, self._run),
                    ts=ts,
                    user=_user_id(user),
                    ad=f"a{ad}",
                    campaign=f"c{ad // self.traffic.ads_per_campaign}",
                    categories=PAGES[page],
                    context={"slot": slots[slot], "device": devices[device]},
                )

    def _make_worded(self, wordings: Wordings, rows: NDArray[np.int64]) -> Iterator[Browse | Impression]:
        views = rows[self._views.ad[rows] != NO_AD]
        own = self._shown.searchsorted(views)
        columns = self._views.ad[views], wordings.modifier[own], wordings.shown[own]
        worded = zip(*(column.tolist() for column in columns), strict=True)
        for event in self._make_views(rows):
            if isinstance(event, Impression):
                ad, modifier, points = next(worded)
                event.query = None if modifier == NOTHING else self._copy.query(ad, modifier)
                event.keywords = tuple(self._copy.keyword(ad, point) for point in points if point != NOTHING)
            yield event

    def _make_ratings(self, rows: NDArray[np.int64]) -> Iterator[Rating]:
        columns = (column[rows].tolist() for column in self._ratings)
        for row, ts, user, product, stars in zip(rows.tolist(), *columns, strict=True):
            yield Rating(id=f"r{row}-{self._run}", ts=ts, user=f"u{user}", item=f"p{product}", rating=stars)

    def _make_clicks(self, rows: NDArray[np.int64]) -> Iterator[Click]:
        columns = (column[rows].tolist() for column in self._clicks)
        for ts, view, dwell_ms, converted in zip(*columns, strict=True):
            yield Click(
                id=f"k{view}-{self._run}",
                ts=ts,
                user=_user_id(self._views.user[view]),
                impression=_impression_id(view, self._run),
                dwell_ms=dwell_ms,
                converted=converted,
            )


class _Truth(Mapping[str, float]):
    """Reads the view's number out of an id, since a dict of millions of ids would not fit in memory."""

    def __init__(self, run: str, shown: NDArray[np.int64], p_click: NDArray[np.float64]) -> None:
        self._run = run
        self._shown = shown
        self._p_click = p_click

    def __len__(self) -> int:
        return len(self._shown)

    def __iter__(self) -> Iterator[str]:
        return (_impression_id(view, self._run) for view in self._shown)

    def __getitem__(self, impression: str) -> float:
        return float(self._p_click[self.row(impression)])

    def row(self, impression: str) -> int:
        try:
            row = self._shown.searchsorted(int(impression[1:].partition("-")[0]))
            if impression == _impression_id(self._shown[row], self._run):
                return int(row)
        except (IndexError, TypeError, ValueError):
            pass
        raise KeyError(impression)


def _impression_id(view: int, run: str) -> str:
    return f"i{view}-{run}"


def _user_id(user: int) -> str | None:
    return None if user == _NOBODY else f"u{user}"


def simulate(traffic: Traffic) -> Simulation:
    """Draw the events that `traffic` describes."""
    rng = np.random.default_rng(traffic.seed)
    views, log_odds, wordings = _draw_views(rng, traffic)
    p_click = _with_mean(np.exp(log_odds), traffic.click_rate)
    return Simulation(traffic, views, _draw_clicks(rng, views, p_click), p_click, wordings)


def _draw_views(
    rng: np.random.Generator, traffic: Traffic
) -> tuple[_Views, NDArray[np.float64], Wordings | None]:
    """Every page view and, for those with an ad, the log-odds of a click up to a constant."""
    count = round(traffic.events / (1 + _IMPRESSION_SHARE * traffic.click_rate))
    bounds = behaviour.draw_bounds(rng, traffic.users, count)
    starts = behaviour.draw_session_starts(rng, bounds)
    span_ms = int(traffic.days * DAY_MS) - _MAX_DELAY_MS
    ts = traffic.start_ms + behaviour.draw_times_ms(rng, bounds, starts, span_ms)
    page = behaviour.draw_pages(rng, bounds, starts)
    slot = rng.integers(len(SLOTS), size=count, dtype=np.uint8)
    user = np.repeat(np.arange(traffic.users, dtype=np.int32), np.diff(bounds))
    device = rng.choice(len(DEVICES), traffic.users, p=DEVICE_SHARES).astype(np.uint8)[user]

    ads = make_ads(traffic.campaigns, traffic.ads_per_campaign)
    shown = rng.random(count) < _IMPRESSION_SHARE
    ad = np.full(count, NO_AD, np.int32)
    ad[shown] = rng.choice(len(ads.share), shown.sum(), p=ads.share)
    anonymous = shown & (rng.random(count) < _ANONYMOUS_SHARE)
    user[anonymous] = _NOBODY

    from_history = partial(behaviour.history_log_odds, bounds, page, ad, anonymous, ads.campaign)
    personal = from_history(ads.topic)
    if traffic.shift_day is not None:
        shifted = ts >= traffic.start_ms + traffic.shift_day * DAY_MS
        personal[shifted] = from_history((ads.topic + 1) % SHOPPING)[shifted]
    log_odds = (
        personal[shown]
        + ads.quality[ad[shown]]
        + np.array(list(SLOTS.values()))[slot[shown]]
        + np.array(list(DEVICES.values()))[device[shown]]
    )
    wordings = None
    if traffic.keyword_share:
        tastes = behaviour.tastes(bounds, page, ad, anonymous)
        wordings, attraction = draw_wordings(traffic, make_copy(traffic), ad[shown], tastes)
        log_odds += attraction
    return _Views(ts, user, page, ad, slot, device), log_odds, wordings


def _with_mean(odds: NDArray[np.float64], mean: float) -> NDArray[np.float64]:
    """Scale all the odds by the one factor that gives their probabilities this mean."""
    # The total is concave in the factor, so Newton's method climbs to it from zero and never overshoots.
    factor, wanted = 0.0, mean * len(odds)
    while True:
        p_miss = 1 / (1 + factor * odds)
        p_click = factor * odds * p_miss
        shortfall = wanted - p_click.sum()
        if shortfall <= 1e-9 * wanted:
            return p_click
        factor += shortfall / (odds * p_miss**2).sum()


def _draw_clicks(rng: np.random.Generator, views: _Views, p_click: NDArray[np.float64]) -> _Clicks:
    view = np.flatnonzero(views.ad != NO_AD)[rng.random(len(p_click)) < p_click]
    delay_ms = np.clip(_MEDIAN_DELAY_MS * rng.lognormal(0, 1.2, len(view)), 500, _MAX_DELAY_MS)
    dwell_ms = _MEDIAN_DWELL_MS * rng.lognormal(0, 1, len(view))
    converted = rng.random(len(view)) < _CONVERTED_SHARE
    return _Clicks(views.ts[view] + delay_ms.astype(np.int64), view, dwell_ms.astype(np.int64), converted)
