"""The recorder's memory of recent events, which joins each click to its impression and to the next page.

Impressions and pages far outnumber clicks, so they are kept here as sorted arrays and never reach MySQL.
Any of the three may come first. It is all rebuilt from Kafka after a restart.
"""

import time
from bisect import bisect_left, insort
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from core.events import Browse, Click, Impression
from core.privacy import PSEUDONYM_BYTES
from core.settings import Settings
from core.times import DAY_MS
from stream.catalogue import metrics

NO_OWNER = bytes(PSEUDONYM_BYTES)

_SHOWN = np.dtype([("ts", "i8"), ("owner", f"V{PSEUDONYM_BYTES}"), ("ad", "u4")])
_LATENESS_S = 900
_GENERATIONS = 10
_clicked_ms = attrgetter("click.ts")


class Shown(NamedTuple):
    ts: int
    owner: bytes
    ad: str
    campaign: str


@dataclass(slots=True, eq=False)
class Visit:
    """A click, with what is known of it so far."""

    owner: bytes
    click: Click
    shown: Shown
    next_page_ms: int | None = None


class Joined(NamedTuple):
    visits: set[Visit]
    """Those that are new, or have found an earlier next page."""
    impressions: Counter[tuple[str, int]]
    """How many are new, by campaign and day."""


class _Sorted:
    """Rows in the order of their 64-bit keys."""

    def __init__(self, row: np.dtype[Any]) -> None:
        self.keys, self.rows = np.empty(0, np.uint64), np.empty(0, row)

    def add(self, keys: NDArray[np.uint64], rows: Sequence[Any]) -> None:
        if len(keys):
            order, new = keys.argsort(), np.array(rows, self.rows.dtype)
            at = self.keys.searchsorted(keys[order])
            self.keys = np.insert(self.keys, at, keys[order])
            # As plain bytes, which numpy copies many times as fast as fields.
            plain = f"V{new.itemsize}"
            self.rows = np.insert(self.rows.view(plain), at, new[order].view(plain)).view(new.dtype)

    def find(self, keys: NDArray[np.uint64]) -> Iterable[tuple[int, NDArray[Any]]]:
        """The index of each key that is here, with its rows."""
        if len(self.keys):
            starts = self.keys.searchsorted(keys)
            found = np.flatnonzero(self.keys.take(starts, mode="clip") == keys)
            ends = self.keys.searchsorted(keys[found], side="right")
            for index, start, end in zip(found.tolist(), starts[found].tolist(), ends.tolist(), strict=True):
                yield index, self.rows[start:end]


class _Generation:
    """Consecutive messages, which are forgotten together."""

    def __init__(self, offsets: Mapping[str, int]) -> None:
        self.offsets = dict(offsets)
        self.first_s = self.last_s = time.monotonic()
        self.messages = 0
        self.impressions = _Sorted(_SHOWN)
        self.ad_numbers: dict[tuple[str, str], int] = {}
        self.ads: list[tuple[str, str]] = []
        self.pages = _Sorted(np.dtype("i8"))
        self.unmatched: dict[int, list[tuple[bytes, Click]]] = {}
        """Clicks that came before their impression, by its key."""
        self.undwelt: dict[bytes, list[Visit]] = {}
        """By user and in order of time, the visits that take their dwell from the next page."""

    def number(self, event: Impression) -> int:
        number = self.ad_numbers.setdefault((event.ad, event.campaign), len(self.ads))
        if number == len(self.ads):
            self.ads.append((event.ad, event.campaign))
        return number


class Recent:
    def __init__(self, settings: Settings) -> None:
        self._attribution_ms = settings.training.attribution_ms
        self._span_s = self._attribution_ms / 1000 + _LATENESS_S
        self._capacity = settings.catalogue.max_remembered
        self._generations: deque[_Generation] = deque()

    def start(self, end: dict[str, int]) -> dict[str, int]:
        """The offsets from which to read, up to `end`, to rebuild it."""
        return self._generations[0].offsets if self._generations else end

    def add(
        self, events: Sequence[tuple[bytes, Browse | Impression | Click]], at: Mapping[str, int]
    ) -> Joined:
        """Each event comes with its user's pseudonym. `at` are the offsets before them."""
        joined = Joined(set(), Counter())
        if events:
            kinds: dict[type, list[Any]] = {Browse: [], Impression: [], Click: []}
            for owned in events:
                kinds[type(owned[1])].append(owned)
            newest = self._make_room(len(events), at)
            self._add_pages(newest, kinds[Browse], joined.visits)
            earlier_clicks = self._add_impressions(newest, kinds[Impression], joined.impressions)
            visits = self._match(newest, earlier_clicks + kinds[Click])
            self._find_next_pages(newest, visits)
            joined.visits.update(visits)
        return joined

    def caught_up(self, as_of_s: float) -> None:
        """All that had been sent by then is added. Until then, a backlog may hold any impression's click."""
        while self._generations and self._generations[0].last_s < as_of_s - self._span_s:
            self._forget_oldest()

    def _make_room(self, messages: int, offsets: Mapping[str, int]) -> _Generation:
        generations, now_s = self._generations, time.monotonic()
        if (
            not generations
            or generations[-1].messages >= self._capacity // _GENERATIONS
            or now_s - generations[-1].first_s >= self._span_s / _GENERATIONS
        ):
            generations.append(_Generation(offsets))
        generations[-1].messages += messages
        generations[-1].last_s = now_s
        while len(generations) > 1 and sum(each.messages for each in generations) > self._capacity:
            self._forget_oldest()
        return generations[-1]

    def _forget_oldest(self) -> None:
        metrics.UNMATCHED.inc(sum(map(len, self._generations.popleft().unmatched.values())))

    def _add_pages(self, newest: _Generation, pages: list[tuple[bytes, Browse]], changed: set[Visit]) -> None:
        pages = [page for page in pages if page[0] != NO_OWNER]
        newest.pages.add(_user_keys(owner for owner, _ in pages), [page.ts for _, page in pages])
        for generation in self._generations:
            undwelt = generation.undwelt
            for owner, page in [page for page in pages if page[0] in undwelt] if undwelt else ():
                visits = undwelt[owner]
                for index in reversed(range(bisect_left(visits, page.ts, key=_clicked_ms))):
                    if not _leave(visits[index], page.ts):
                        break  # Any earlier click has a next page at least as early.
                    changed.add(visits[index])

    def _add_impressions(
        self,
        newest: _Generation,
        impressions: list[tuple[bytes, Impression]],
        counts: Counter[tuple[str, int]],
    ) -> list[tuple[bytes, Click]]:
        """Returns the clicks that were waiting for them."""
        keys, firsts = np.unique(_id_keys(event.id for _, event in impressions), return_index=True)
        new = np.ones(len(keys), np.bool_)
        for generation in self._generations:
            new[[index for index, _ in generation.impressions.find(keys)]] = False
        fresh = [impressions[index] for index in firsts[new].tolist()]
        newest.impressions.add(keys[new], [(event.ts, owner, newest.number(event)) for owner, event in fresh])
        counts.update((event.campaign, event.ts // DAY_MS) for _, event in fresh)
        arrived = dict.fromkeys(keys[new].tolist())
        return [
            click
            for generation in self._generations
            for key in generation.unmatched.keys() & arrived.keys()
            for click in generation.unmatched.pop(key)
        ]

    def _match(self, newest: _Generation, clicks: list[tuple[bytes, Click]]) -> list[Visit]:
        keys = _id_keys(click.impression for _, click in clicks)
        impressions = {}
        for generation in self._generations:
            for index, rows in generation.impressions.find(keys):
                ts, owner, ad = rows[0].item()
                impressions[index] = Shown(ts, owner, *generation.ads[ad])
        visits = []
        for index, (owner, click) in enumerate(clicks):
            if (shown := impressions.get(index)) is None:
                newest.unmatched.setdefault(int(keys[index]), []).append((owner, click))
            elif 0 <= click.ts - shown.ts <= self._attribution_ms:
                visits.append(Visit(shown.owner if owner == NO_OWNER else owner, click, shown))
        return visits

    def _find_next_pages(self, newest: _Generation, visits: list[Visit]) -> None:
        visits = [
            visit
            for visit in visits
            if visit.click.dwell_ms is None
            and visit.owner != NO_OWNER
            # A mapping dates a click so when it does not know its time.
            and visit.click.ts != visit.shown.ts + self._attribution_ms
        ]
        keys = _user_keys(visit.owner for visit in visits)
        for generation in self._generations:
            for index, times_ms in generation.pages.find(keys):
                if len(later_ms := times_ms[times_ms > visits[index].click.ts]):
                    _leave(visits[index], int(later_ms.min()))
        for visit in visits:
            insort(newest.undwelt.setdefault(visit.owner, []), visit, key=_clicked_ms)


def _leave(visit: Visit, page_ms: int) -> bool:
    """Whether that page is the earliest so far."""
    if visit.next_page_ms is not None and visit.next_page_ms <= page_ms:
        return False
    visit.next_page_ms = page_ms
    return True


def _id_keys(ids: Iterable[str]) -> NDArray[np.uint64]:
    return np.array([xxh3_64_intdigest(id.encode()) for id in ids], np.uint64)


def _user_keys(owners: Iterable[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(owners), np.uint64)[:: PSEUDONYM_BYTES // 8]
