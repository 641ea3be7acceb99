"""The label join: which impressions may be learned from, and whether each was clicked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from core import steps as step
from core.consent import DEFAULT_RULES, Rules
from core.distinct import distinct
from core.errors import NoExamplesError
from core.events import Consent, Erase, Event, Impression
from core.history import NOBODY, Impressions
from core.journal import Journal, Timeline
from core.steps import Indices, Times
from core.vocabulary import Keys, advertised

Flags = NDArray[np.bool_]

_LONG_DWELLS_MS = (20_000, 40_000, 90_000)
ENGAGEMENTS = len(_LONG_DWELLS_MS) + 1


@dataclass(frozen=True)
class Examples:
    """Labelled impressions in time order, each with the history before it."""

    impressions: Impressions
    times_ms: Times
    clicked: Flags
    engaged: Flags
    """`[examples, ENGAGEMENTS]`: whether a click is known to have lasted each long dwell, and converted."""
    users: NDArray[np.uint64]
    """A hash of each one's user, or of its own id if it has none."""
    campaigns: dict[int, str]
    """Names, by tag."""
    end_ms: int
    """When the log ended."""

    def __len__(self) -> int:
        return len(self.clicked)

    def take(self, rows: Indices | Flags | slice) -> Self:
        return replace(
            self,
            impressions=self.impressions.take(rows),
            times_ms=self.times_ms[rows],
            clicked=self.clicked[rows],
            engaged=self.engaged[rows],
            users=self.users[rows],
        )

    def advertised(self) -> Keys:
        return advertised(self.impressions.histories.words, self.impressions.at)


def label(
    events: Iterable[Event], attribution_ms: int, until_ms: int | None = None, rules: Rules = DEFAULT_RULES
) -> Examples:
    """Read a log once. Consent and erasure count whenever they came; nothing else does from `until_ms` on."""
    names: set[str] = set()

    def wanted() -> Iterator[Event]:
        for event in events:
            if until_ms is None or event.ts < until_ms or isinstance(event, (Consent, Erase)):
                if type(event) is Impression:
                    names.add(event.campaign)
                yield event

    journal = Journal(wanted(), rules)
    timeline = journal.timeline()
    hashes = np.fromiter((xxh3_64_intdigest(user.encode()) for user in journal.users), np.uint64)
    del journal
    rows = distinct_impressions(timeline)
    if not len(rows):
        when = "" if until_ms is None else " before the time given"
        raise NoExamplesError(f"The events hold no impressions{when}. Give a log of impressions and clicks.")

    words = timeline.histories.words
    all_ms = step.times(words, timeline.at)
    floors_ms = np.maximum(timeline.floors_ms, np.append(timeline.user_floors_ms, 0)[timeline.owners])
    barred = all_ms <= floors_ms
    ids = step.subjects(words, timeline.at[rows])
    about_ads = step.kinds(words, timeline.at) != step.BROWSE
    allowed = ~np.isin(ids, step.subjects(words, timeline.at[barred & about_ads]))
    if not allowed.any():
        raise NoExamplesError(
            f"All {len(rows):,} impressions are barred by a refusal, an erasure or a privacy signal. "
            "Give a log with impressions that may be learned from."
        )

    end_ms = log_end_ms(all_ms[~barred], attribution_ms)
    usable = allowed & (all_ms[rows] + attribution_ms <= end_ms)
    if not usable.any():
        raise NoExamplesError(
            f"The log ends before any impression's attribution window of {attribution_ms:,} ms has closed. "
            "Give a longer log, or lower training.attribution_ms."
        )
    rows, ids = rows[usable], ids[usable]
    owners = timeline.owners[rows]
    return Examples(
        timeline.impressions(rows),
        all_ms[rows],
        *_outcomes(timeline, ids, all_ms[rows], attribution_ms),
        np.where(owners == NOBODY, ids.view(np.uint64), np.append(hashes, np.uint64(0))[owners]),
        {step.tag(name): name for name in sorted(names)},
        end_ms,
    )


def distinct_impressions(timeline: Timeline) -> Indices:
    """The row of each impression's earliest copy, by time and then by id."""
    rows = timeline.rows(step.IMPRESSION)
    rows = rows[~timeline.repeated[rows]]
    ids = step.subjects(timeline.histories.words, timeline.at[rows])
    order = np.lexsort((ids, timeline.times(rows)))
    _, firsts = np.unique(ids[order], return_index=True)
    return rows[order[np.sort(firsts)]]


def _outcomes(timeline: Timeline, ids: Indices, shown_ms: Times, attribution_ms: int) -> tuple[Flags, Flags]:
    """Whether each impression was clicked, and how any of its clicks engaged."""
    words, clicks = timeline.histories.words, timeline.rows(step.CLICK)
    wanted = step.subjects(words, timeline.at[clicks])
    order = np.argsort(ids)
    found = order[np.searchsorted(ids[order], wanted).clip(max=len(ids) - 1)]
    delays_ms = timeline.times(clicks) - shown_ms[found]
    counted = (ids[found] == wanted) & (delays_ms >= 0) & (delays_ms <= attribution_ms)
    clicked, engaged = np.zeros(len(ids), np.bool_), np.zeros((len(ids), ENGAGEMENTS), np.bool_)
    clicked[found[counted]] = True
    outcomes = (step.outcome(words, at) for at in timeline.at[clicks[counted]].tolist())
    levels = np.fromiter(((dwell_ms or 0, converted) for dwell_ms, converted in outcomes), (np.int64, 2))
    reached = np.column_stack([levels[:, :1] > _LONG_DWELLS_MS, levels[:, 1] > 0])
    np.logical_or.at(engaged, found[counted], reached)
    return clicked, engaged


def log_end_ms(times_ms: Times, attribution_ms: int) -> int:
    """The last time in the log, leaving out a few strays that come after a long silence."""
    times_ms = distinct(times_ms)
    few = min(len(times_ms) // 100 + 1, (len(times_ms) - 1) // 2)
    tail_ms = times_ms[-1 - few :]
    silence_ms = max(attribution_ms, (tail_ms[0] - times_ms[few]) // 10)
    breaks = np.flatnonzero(np.diff(tail_ms) > silence_ms)
    return int(tail_ms[breaks[0] if len(breaks) else -1])
