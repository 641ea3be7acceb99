"""Users' steps in order, and the part of them that a score may see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core import steps as step
from core.jit import compiled
from core.steps import Indices, Times, Words
from core.strings import Strings

NOBODY = -1


class Histories(NamedTuple):
    """Many histories over one pool of steps, so that none is copied.

    History `i` is `steps[start[i]:end[i]]`: positions in `words`, oldest first.
    """

    words: Words
    steps: Indices
    start: Indices
    end: Indices

    @property
    def lengths(self) -> Indices:
        return self.end - self.start

    def take(self, rows: Indices | NDArray[np.bool_] | slice) -> "Histories":
        return self._replace(start=self.start[rows], end=self.end[rows])

    def between(self, after_ms: Times, before_ms: Times) -> "Histories":
        """Each history, cut to the steps strictly between its two times."""
        end = _first_from(*self, before_ms)
        return self._replace(
            start=_first_from(self.words, self.steps, self.start, end, after_ms + 1), end=end
        )

    def recent(self, now_ms: Times, length: int, max_age_ms: int) -> "Histories":
        """What a model reads: at most the last `length` steps, none older than the maximum age."""
        latest = np.maximum(self.start, self.end - length)
        return self._replace(start=_first_from(self.words, self.steps, latest, self.end, now_ms - max_age_ms))

    def latest_ms(self) -> Times:
        """The time of each history's last step, or 0 where it has none."""
        latest = np.zeros(len(self.end), np.int64)
        filled = self.end > self.start
        latest[filled] = step.times(self.words, self.steps[self.end[filled] - 1])
        return latest


class Impressions(NamedTuple):
    """Impressions to score: where each one's own step is in the words, and the history before it."""

    at: Indices
    histories: Histories

    def take(self, rows: Indices | NDArray[np.bool_] | slice) -> "Impressions":
        return Impressions(self.at[rows], self.histories.take(rows))


def unpack(runs: Sequence[bytes | bytearray] | Strings) -> tuple[Words, Indices, Indices]:
    """Runs of packed steps as one pool: its words, where each step starts, and the run it came from."""
    runs = Strings.of(runs)
    words = runs.data.view(np.uint32)
    return words, *step.walk(words, runs.start // words.itemsize, runs.size // words.itemsize)


def arrange(words: Words, steps: Indices, owners: Indices, users: int) -> tuple[Histories, Indices]:
    """Sort steps into one history a user: by time, then by id, with each id kept once.

    Also returns, for each step given, the position of the copy that was kept: the earliest, and
    among equals the first given. Steps owned by `NOBODY` join no history.
    """
    ordered, bounds, kept = _arrange(words, steps, owners, users)
    return Histories(words, ordered, bounds[:-1], bounds[1:]), kept


@compiled
def _arrange(words: Words, steps: Indices, owners: Indices, users: int) -> tuple[Indices, Indices, Indices]:
    rows, groups = group(owners, users)
    ordered = np.empty(len(rows), np.int64)
    bounds = np.zeros(users + 1, np.int64)
    kept = steps.copy()
    longest = np.diff(groups).max() if users else 0
    # An open-addressed set of ids. It holds indices into `ordered`, so earlier users' read as empty.
    seen = np.full(1 << int(np.log2(longest + 1) + 3), -1, np.int64)
    count = 0
    for user in range(users):
        own = rows[groups[user] : groups[user + 1]]
        _sort(words, steps, own)
        for row in own:
            slot = step.identity(words, steps[row]) & len(seen) - 1
            while seen[slot] >= bounds[user] and not _same(words, ordered[seen[slot]], steps[row]):
                slot = slot + 1 & len(seen) - 1
            if seen[slot] < bounds[user]:
                seen[slot] = count
                ordered[count] = steps[row]
                count += 1
            kept[row] = ordered[seen[slot]]
        bounds[user + 1] = count
    return ordered[:count], bounds, kept


@compiled
def group(owners: Indices, users: int) -> tuple[Indices, Indices]:
    """A stable counting sort: the rows by owner, and the offsets that bound each owner's."""
    groups = np.zeros(users + 2, np.int64)
    for owner in owners:
        if owner != NOBODY:
            groups[owner + 2] += 1
    groups = np.cumsum(groups)
    rows = np.empty(groups[-1], np.int64)
    for row, owner in enumerate(owners):
        if owner != NOBODY:
            rows[groups[owner + 1]] = row
            groups[owner + 1] += 1
    return rows, groups[:-1]


@compiled
def _same(words: Words, first: int, second: int) -> bool:
    """Hashes can collide, and an impression that passed for another kind of step would get no score."""
    same_id = step.identity(words, first) == step.identity(words, second)
    return same_id and step.kind(words, first) == step.kind(words, second)


@compiled
def _precedes(words: Words, first: int, second: int) -> bool:
    first_ms, second_ms = step.ts(words, first), step.ts(words, second)
    if first_ms != second_ms:
        return first_ms < second_ms
    return step.identity(words, first) < step.identity(words, second)


@compiled
def _sort(words: Words, steps: Indices, rows: Indices) -> None:
    """A stable merge sort in place. It merges only runs that overlap, as steps mostly arrive in order."""
    ordered = 1
    while ordered < len(rows) and not _precedes(words, steps[rows[ordered]], steps[rows[ordered - 1]]):
        ordered += 1
    width = 1 if ordered < len(rows) else ordered
    while width < len(rows):
        for middle in range(width, len(rows), 2 * width):
            _merge(words, steps, rows[middle - width : middle + width], width)
        width *= 2


@compiled
def _merge(words: Words, steps: Indices, rows: Indices, middle: int) -> None:
    if not _precedes(words, steps[rows[middle]], steps[rows[middle - 1]]):
        return
    right = middle
    for taken, row in enumerate(rows[:middle].copy()):
        while right < len(rows) and _precedes(words, steps[rows[right]], steps[row]):
            rows[taken + right - middle] = rows[right]
            right += 1
        rows[taken + right - middle] = row


@compiled
def _first_from(words: Words, steps: Indices, start: Indices, end: Indices, from_ms: Times) -> Indices:
    """In each history, the first step at or after its time, or the history's end."""
    found = np.empty(len(start), np.int64)
    for i in range(len(start)):
        low, high = start[i], end[i]
        while low < high:
            middle = (low + high) // 2
            if step.ts(words, steps[middle]) < from_ms[i]:
                low = middle + 1
            else:
                high = middle
        found[i] = low
    return found
