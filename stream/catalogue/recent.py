"""The recorder's memory of recent events, which joins each click to its impression and to the next page.

Impressions and pages far outnumber clicks, so they are kept here, mostly on disk, and never reach MySQL.
Any of the three may come first. It is all rebuilt from Kafka after a restart.
"""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from core.catalogue.activity import Place
from core.catalogue.counting import Impressions
from core.events import MAX_TS, Browse, Click, Impression
from core.privacy import PSEUDONYM_BYTES, Pseudonyms
from core.settings import Settings
from core.steps import Indices, Times
from stream.catalogue import metrics
from stream.catalogue.generation import CLICK, IMPRESSION, PAGE, Generation
from stream.catalogue.table import Keys, Rows

NO_OWNER = bytes(PSEUDONYM_BYTES)

_LATENESS_MS = 900_000
_MIN_GENERATIONS = 10
# Each holds a file open. Only very long ids, or a capacity of over 1,000 million, make this many.
_MAX_GENERATIONS = 512
_NO_DWELL = -1
_TS_BITS = MAX_TS.bit_length()
_NO_PAGE = (1 << _TS_BITS) - 1


class Shown(NamedTuple):
    ts: int
    owner: bytes
    ad: str
    campaign: str


class Visit(NamedTuple):
    """A click, with what is known of it so far."""

    owner: bytes
    impression: int
    shown: Shown
    clicked_ms: int
    stated_dwell_ms: int | None
    next_page_ms: int | None
    converted: bool


class Joined(NamedTuple):
    visits: list[Visit]
    """Those that are new, or have found an earlier next page."""
    impressions: Impressions
    """Those that were not remembered."""


class Recent:
    def __init__(self, settings: Settings) -> None:
        self._attribution_ms = settings.training.attribution_ms
        self._span_ms = self._attribution_ms + _LATENESS_MS
        self._capacity = settings.catalogue.max_remembered
        self._pseudonyms = Pseudonyms(settings.privacy)
        self._generations: deque[Generation] = deque()

    def start(self, end: Place) -> Place:
        """From where to read, up to `end`, to rebuild it."""
        return self._generations[0].start if self._generations else end

    def add(self, events: Sequence[tuple[bytes, Browse | Impression | Click]], at: Place) -> Joined:
        """Each event comes with its user's pseudonym. `at` is the place before them."""
        if not events:
            return Joined([], Impressions())
        kinds: dict[type, list[Any]] = {Browse: [], Impression: [], Click: []}
        for owned in events:
            kinds[type(owned[1])].append(owned)
        newest = self._make_room([event.ts for _, event in events], at)
        left = self._add_pages(newest, kinds[Browse])
        impressions, early = self._add_impressions(newest, kinds[Impression])
        clicks = self._add_clicks(newest, np.concatenate([*early, self._rows_of(kinds[Click])]))
        return Joined(self._visits(np.concatenate([*left, clicks])), impressions)

    def caught_up(self, as_of_s: float) -> None:
        """All that had been sent by then is added. Until then, a backlog may hold any impression's click."""
        while self._generations and self._generations[0].last_s < as_of_s - self._span_ms / 1000:
            self._forget_oldest()

    def clear(self) -> None:
        self._generations.clear()

    def _make_room(self, times_ms: list[int], at: Place) -> Generation:
        generations, now_s = self._generations, time.monotonic()
        if not generations or self._is_complete(generations[-1], now_s):
            if generations:
                generations[-1].seal()
            generations.append(Generation(at))
        newest = generations[-1]
        newest.messages += len(times_ms)
        newest.last_s, newest.typical_ms = now_s, int(np.median(times_ms))
        while len(generations) > _MAX_GENERATIONS or (
            len(generations) > 1 and sum(each.messages for each in generations) > self._capacity
        ):
            # A backlog fills any capacity, harmlessly as long as that holds a window of the events' own time.
            if abs(newest.typical_ms - generations[0].typical_ms) < self._span_ms:
                metrics.CROWDED_OUT.inc(generations[0].messages)
            self._forget_oldest()
        return newest

    def _is_complete(self, generation: Generation, now_s: float) -> bool:
        shares = generation.messages / self._capacity, 1000 * (now_s - generation.first_s) / self._span_ms
        return generation.full or max(shares) >= 1 / _MIN_GENERATIONS

    def _forget_oldest(self) -> None:
        metrics.UNMATCHED.inc(self._generations.popleft().unmatched)

    def _add_pages(self, newest: Generation, pages: list[tuple[bytes, Browse]]) -> list[Rows]:
        """Returns the clicks whose next page is one of these."""
        pages = [page for page in pages if page[0] != NO_OWNER]
        rows = np.empty(len(pages), PAGE)
        rows["key"] = _user_keys(b"".join(owner for owner, _ in pages))
        rows["ts"] = [page.ts for _, page in pages]
        newest.pages.add(rows)
        newest.last_page_ms = int(rows["ts"].max(initial=newest.last_page_ms))
        users, viewers = np.unique(rows["key"], return_inverse=True)
        viewed, left = _Pages(viewers, rows["ts"]), []
        for table in (generation.undwelt for generation in self._generations):
            clickers, places = table.find(users)
            next_ms = viewed.after(clickers, table.rows["ts"][places])
            if (sooner := next_ms < table.rows["next_page_ms"][places]).any():
                table.rows["next_page_ms"][places[sooner]] = next_ms[sooner]
                left.append(table.rows[places[sooner]])
        return left

    def _add_impressions(
        self, newest: Generation, impressions: list[tuple[bytes, Impression]]
    ) -> tuple[Impressions, list[Rows]]:
        """Returns the new ones, and the clicks that were waiting for them."""
        keys, firsts = np.unique(self._id_keys(event.id for _, event in impressions), return_index=True)
        new = np.ones(len(keys), np.bool_)
        for generation in self._generations:
            new[generation.impressions.find(keys)[0]] = False
        keys, fresh = keys[new], [impressions[index] for index in firsts[new].tolist()]
        rows = np.array([(0, event.ts, owner, *newest.name(event)) for owner, event in fresh], IMPRESSION)
        rows["key"] = keys
        newest.impressions.add(rows)
        early = []
        for generation in self._generations:
            if generation.unmatched:
                early.append(generation.early.rows[generation.early.find(keys)[1]])
                generation.unmatched -= len(early[-1])
        return Impressions(keys, rows["ts"], [event.campaign for _, event in fresh]), early

    def _rows_of(self, clicks: list[tuple[bytes, Click]]) -> Rows:
        keys = self._id_keys(click.impression for _, click in clicks).tolist()
        dwells_ms = (_NO_DWELL if click.dwell_ms is None else click.dwell_ms for _, click in clicks)
        rows = [
            (key, key, owner, click.ts, dwell_ms, click.converted, _NO_PAGE)
            for key, dwell_ms, (owner, click) in zip(keys, dwells_ms, clicks, strict=True)
        ]
        return np.array(rows, CLICK)

    def _add_clicks(self, newest: Generation, clicks: Rows) -> Rows:
        """Returns those that are within the window of a known impression, each with its user."""
        shown, found = np.zeros(len(clicks), IMPRESSION), np.zeros(len(clicks), np.bool_)
        keys = clicks["impression"].copy()
        for generation in self._generations:
            asked, places = generation.impressions.find(keys)
            shown[asked], found[asked] = generation.impressions.rows[places], True
        newest.early.add(clicks[~found])
        newest.unmatched += int((~found).sum())

        nobody, delays_ms = np.void(NO_OWNER), clicks["ts"] - shown["ts"]
        clicks["owner"] = np.where(clicks["owner"] == nobody, shown["owner"], clicks["owner"])
        clicks["key"] = _user_keys(clicks["owner"].tobytes())
        timely = found & (delays_ms >= 0) & (delays_ms <= self._attribution_ms)
        undwelt = timely & (clicks["dwell_ms"] == _NO_DWELL) & (clicks["owner"] != nobody)
        # A mapping dates a click at the window's very end when it does not know its time.
        undwelt &= delays_ms < self._attribution_ms
        clicks["next_page_ms"][undwelt] = self._next_pages(clicks[undwelt])
        newest.undwelt.add(clicks[undwelt])
        return clicks.compress(timely)

    def _next_pages(self, clicks: Rows) -> Times:
        next_ms = np.full(len(clicks), _NO_PAGE)
        for generation in self._generations:
            if len(before := np.flatnonzero(clicks["ts"] < generation.last_page_ms)):
                users, clickers = np.unique(clicks["key"][before], return_inverse=True)
                viewers, places = generation.pages.find(users)
                viewed = _Pages(viewers, generation.pages.rows["ts"][places])
                next_ms[before] = np.minimum(next_ms[before], viewed.after(clickers, clicks["ts"][before]))
        return next_ms

    def _visits(self, clicks: Rows) -> list[Visit]:
        """For those whose impression is still remembered."""
        visits, keys = [], clicks["impression"].copy()
        for generation in self._generations:
            asked, places = generation.impressions.find(keys)
            pairs = zip(clicks[asked].tolist(), generation.impressions.rows[places].tolist(), strict=True)
            for (_, key, owner, ts, dwell_ms, converted, page_ms), (_, shown_ms, viewer, *name) in pairs:
                shown = Shown(shown_ms, viewer, *generation.named(*name))
                known = None if dwell_ms == _NO_DWELL else dwell_ms, None if page_ms == _NO_PAGE else page_ms
                visits.append(Visit(owner, key, shown, ts, *known, converted))
        return visits

    def _id_keys(self, ids: Iterable[str]) -> Keys:
        return np.frombuffer(b"".join(map(self._pseudonyms.of_event, ids)), "<u8").copy()


class _Pages:
    """When some users, who are numbered, viewed pages."""

    def __init__(self, users: Indices, times_ms: Times) -> None:
        self._moments = np.append(np.sort(users << _TS_BITS | times_ms), np.iinfo(np.int64).max)

    def after(self, users: Indices, times_ms: Times) -> Times:
        """The time of each one's first page after that."""
        following = self._moments[self._moments.searchsorted(users << _TS_BITS | times_ms, "right")]
        return np.where(following >> _TS_BITS == users, following & _NO_PAGE, _NO_PAGE)


def _user_keys(owners: bytes) -> Keys:
    return np.frombuffer(owners, np.uint64)[:: PSEUDONYM_BYTES // 8]
