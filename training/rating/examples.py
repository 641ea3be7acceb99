"""From a log to ratings, each with the history that came before it and that consent allows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core.consent import DEFAULT_RULES, Rules
from core.distinct import distinct
from core.errors import NoExamplesError
from core.events import Browse, Consent, Erase, Event, Rating
from core.history import NOBODY
from core.journal import Journal
from core.labels import Flags
from core.rating.bundle import Stars
from core.rating.history import Keys, RatingHistories, arranged, key_of, keys_of
from core.steps import Indices, Times

_FIELDS = np.dtype([("id", np.uint64), ("item", np.uint64), ("stars", np.float64), ("ts", np.int64)])


@dataclass(frozen=True)
class RatingExamples:
    """In time order."""

    histories: RatingHistories
    items: Keys
    stars: Stars
    times_ms: Times
    users: Keys
    """A hash of each one's user, or of its own id if it has none."""

    def __len__(self) -> int:
        return len(self.stars)

    def take(self, rows: Indices | Flags | slice) -> "RatingExamples":
        return RatingExamples(
            self.histories.take(rows),
            self.items[rows],
            self.stars[rows],
            self.times_ms[rows],
            self.users[rows],
        )


class Log(NamedTuple):
    """The earliest copy of each rating."""

    ratings: RatingExamples
    rows: Indices
    """Where each was among the ratings read."""
    allowed: Flags
    """Whether it may still be learned from."""
    replaced: Flags
    """Whether its user rated the item again."""


def label(
    events: Iterable[Event], until_ms: int | None = None, rules: Rules = DEFAULT_RULES
) -> RatingExamples:
    """What may be learned from. Consent and erasure count whenever they came, even after `until_ms`."""
    log = read((e for e in events if until_ms is None or e.ts < until_ms or type(e) is not Rating), rules)
    if not len(log.ratings):
        when = "" if until_ms is None else " before the time given"
        raise NoExamplesError(f"The events hold no ratings{when}. Give a log with `rating` events.")
    if not log.allowed.any():
        raise NoExamplesError(
            f"All {len(log.ratings):,} ratings are barred by a refusal, an erasure or a privacy signal. "
            "Give a log with ratings that may be learned from."
        )
    return log.ratings.take(log.allowed & ~log.replaced)


def read(events: Iterable[Event], rules: Rules = DEFAULT_RULES) -> Log:
    """Read the events once, in any order."""
    journal = Journal(rules=rules)
    fields = np.fromiter(_noted(events, journal), _FIELDS)
    timeline = journal.timeline()
    users = np.append(keys_of(journal.users), np.uint64(0))[timeline.owners]
    users = np.where(timeline.owners == NOBODY, fields["id"], users)

    by_time = np.lexsort((users, fields["stars"], fields["item"], fields["id"], fields["ts"]))
    rows = by_time[np.sort(np.unique(fields["id"][by_time], return_index=True)[1])]
    items, stars, times_ms, users = *(fields[name][rows] for name in ("item", "stars", "ts")), users[rows]
    floors_ms = timeline.floors_ms[rows]
    kept = times_ms > floors_ms
    allowed = kept & (times_ms > np.append(timeline.user_floors_ms, 0)[timeline.owners[rows]])

    owners = np.unique(users, return_inverse=True)[1]
    pool, order = arranged(owners[kept], items[kept], stars[kept], times_ms[kept])
    # A time is replaced by its rank, so that it and a user fit in one number to search for.
    moments_ms = distinct(times_ms)

    def places(at_ms: Times) -> Indices:
        return owners * (len(moments_ms) + 1) + moments_ms.searchsorted(at_ms)

    pooled = places(times_ms)[kept][order]
    end = pooled.searchsorted(places(times_ms))
    start = np.minimum(pooled.searchsorted(places(floors_ms + 1)), end)
    replaced = np.zeros(len(rows), np.bool_)
    replaced[np.flatnonzero(kept)[order]] = pool.replaced_at < len(order)
    ratings = RatingExamples(RatingHistories(pool, start, end), items, stars, times_ms, users)
    return Log(ratings, rows, allowed, replaced)


def _noted(events: Iterable[Event], journal: Journal) -> Iterator[tuple[int, int, float, int]]:
    """Each rating's fields. A page view stands in for it in the journal, which knows whom consent covers."""
    for event in events:
        if type(event) is Rating:
            journal.extend([Browse(id=event.id, ts=event.ts, user=event.user, privacy=event.privacy)])
            yield key_of(event.id), key_of(event.item), event.rating, event.ts
        elif isinstance(event, (Consent, Erase)):
            journal.extend([event])
