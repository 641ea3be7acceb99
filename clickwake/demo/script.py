"""The demo's traffic: an earlier part to learn from, and a later part to stream."""

import time
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np

from clickwake.demo.wares import Wares
from clickwake.simulator import Traffic, simulate
from core.codec import Codec, encode
from core.errors import ClickwakeError
from core.events import MIN_TS, Browse, Click, Consent, Erase, Event, Impression, Rating
from core.files import read_events
from core.steps import Indices
from core.times import DAY_MS

EARLIER_SHARE = 0.6
"""Of the impressions. A share of the events would not do: a log may open with months of browsing."""

# Dated long ago, so that years of it can be played without reaching the clock.
_TRAFFIC = Traffic(
    users=2_500, events=150_000, click_rate=0.06, start_ms=MIN_TS, keyword_share=0.3, ratings=15_000
)
# Each round draws new interests, so it starts once the last round's steps are too old to be read.
_ROUND_MS = 40 * DAY_MS

_MISTAKES = (
    b'{"type":"impression","id":"m1","user":"u1","ts":"2026-01-01T09:30:00Z","campaign":"c3"}',
    b'{"type":"browse","id":"m2","user":"u2","ts":"yesterday"}',
    b'{"type":"view","id":"m3","user":"u3","ts":"2026-01-01T09:30:00Z"}',
    b'{"type":"click","id":"m4","user":"u4","impress',
)

# At one time, a choice comes before what it governs and a click after its impression.
_CHOICE, _OTHER, _IMPRESSION, _CLICK = range(4)
_KINDS = {
    Consent: _CHOICE,
    Erase: _CHOICE,
    Browse: _OTHER,
    Rating: _OTHER,
    Impression: _IMPRESSION,
    Click: _CLICK,
}
_decode = msgspec.json.Decoder(Event).decode


class Cue(NamedTuple):
    event: Event
    truth: float | None
    """The true click probability of a simulated impression."""


class Script:
    """Events in any order, held as JSON lines and cut in two by time."""

    def __init__(self, events: Iterable[Event], truth: Mapping[str, float] | None = None) -> None:
        self._truth, wares = truth, Wares()
        self._lines, self._offsets = bytearray(), array("q", [0])
        times_ms, kinds, owners = array("q"), array("b"), array("q")
        users: dict[str | None, int] = {None: 0}
        for event in events:
            wares.note(event)
            self._lines += encode(event) + b"\n"
            self._offsets.append(len(self._lines))
            times_ms.append(event.ts)
            kinds.append(_KINDS[type(event)])
            owners.append(users.setdefault(event.user, len(users)))
        self.ads, self.products = wares.ads(), wares.products()
        self._users = list(users)
        self._kinds, self._owners = np.array(kinds), np.array(owners)
        order = np.lexsort((self._kinds, np.array(times_ms)))
        shown = np.flatnonzero(self._kinds[order] == _IMPRESSION)
        if not len(shown):
            raise ClickwakeError("The events hold no impressions. Give a log of impressions and clicks.")
        self.earlier, self.later = np.split(order, [shown[int(len(shown) * EARLIER_SHARE)]])

    @classmethod
    def of(cls, path: Path | None, codec: Codec) -> Self:
        """A file's events, or else simulated ones."""
        if path is not None:
            return cls(read_events([path], codec))
        simulation = simulate(_TRAFFIC)
        script = cls(simulation, simulation.truth)
        script.ads, script.products = simulation.ads, simulation.products
        return script

    def write_lessons(self, path: Path) -> None:
        """The earlier part, and every choice: training leaves out those who refuse later, too."""
        rows = np.append(self.earlier, self.later[self._kinds[self.later] == _CHOICE])
        draft = path.with_suffix(".draft")
        with draft.open("wb") as file:
            file.writelines(self._read(rows))
        draft.replace(path)

    def histories(self, live_events: int | None, steps: int) -> Iterator[Event]:
        """For the users of the first `live_events`: their choices, and their last `steps` earlier events."""
        live_users = np.setdiff1d(self._owners[self.later[:live_events]], [0])
        rows = self.earlier[np.isin(self._owners[self.earlier], live_users)]
        by_user = np.argsort(self._owners[rows], kind="stable")
        owners = self._owners[rows[by_user]]
        wanted = self._kinds[rows] == _CHOICE
        wanted[by_user] |= owners.searchsorted(owners, "right") - np.arange(len(rows)) <= steps
        return map(_decode, self._read(rows[wanted]))

    @property
    def live_events(self) -> int | None:
        """None if the stream is endless."""
        return len(self.later) if self._truth is None else None

    @property
    def mistakes(self) -> tuple[bytes, ...]:
        """Messages that a worker refuses, to go with simulated traffic."""
        return () if self._truth is None else _MISTAKES

    @property
    def first_live_user(self) -> str | None:
        owners = self._owners[self.later]
        return self._users[int(owners[owners.astype(bool).argmax()])]

    def live(self) -> Iterator[Cue]:
        """The later part in time order. Simulated traffic goes on for ever."""
        yield from _cues(map(_decode, self._read(self.later)), self._truth or {})
        if self._truth is not None:
            for number in count(1):
                yield from simulated_round(number)

    def _read(self, rows: Indices) -> Iterator[bytearray]:
        lines, offsets = self._lines, self._offsets
        return (lines[offsets[row] : offsets[row + 1]] for row in rows.data)


def simulated_round(number: int) -> Iterator[Cue]:
    """More traffic. On reaching the present it starts again from long ago, with new users."""
    lap, place = divmod(number, (int(time.time() * 1000) - MIN_TS) // _ROUND_MS)
    # With more ratings in every round, users would soon have no product left to be offered.
    simulation = simulate(replace(_TRAFFIC, ratings=0, seed=number, start_ms=MIN_TS + place * _ROUND_MS))
    for cue in _cues(simulation, simulation.truth):
        if lap and cue.event.user:
            cue.event.user += f".{lap}"
        yield cue


def _cues(events: Iterable[Event], truth: Mapping[str, float]) -> Iterator[Cue]:
    return (Cue(event, truth.get(event.id) if type(event) is Impression else None) for event in events)
