"""Bring a batch into the stored histories, and trim them once no replay can need their oldest steps."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from core import steps as step
from core.consent import FOREVER_MS, Rules, Standing
from core.health import Health
from core.history import NOBODY, Histories, arrange, group, unpack
from core.journal import Journal, Timeline
from core.steps import Indices, Times
from core.strings import Strings
from stream.batch import Batch
from stream.state.store import Marks, Rewrite, Store

# The default model's window. Keeping it even for a shorter model lets a longer one take over.
_LEAST_WINDOW = 64
# Steps kept beyond the window, for events that come late or twice.
_MARGIN = 16
# Steps that may pile up beyond that, so that most writes are appends.
_SLACK = 32


@dataclass(frozen=True)
class Retention:
    window: int
    max_steps: int

    @property
    def steps(self) -> int:
        return max(self.window, _LEAST_WINDOW) + _MARGIN


@dataclass(frozen=True)
class Update:
    journal: Journal
    pseudonyms: list[bytes]
    """By user."""
    revision: bytes | None
    """The store's, from before the standings were read."""
    timeline: Timeline
    histories: Histories
    """By user, as they now stand."""
    changed: NDArray[np.bool_]
    """By user: whether their interest record needs publishing or withdrawing."""
    cuts_ms: Times
    """By user: steps up to this time had already been trimmed away."""
    overgrown: dict[bytes, int]
    """Users to `trim` once this batch is committed, with the time of their last step in it."""


async def update(
    store: Store,
    journal: Journal,
    pseudonyms: list[bytes],
    batch: Batch,
    marks: Marks,
    retention: Retention,
    health: Health,
) -> Update:
    """Merge, and write what is new on condition that nobody else wrote first; else look again."""
    # Kept across attempts: the next one finds this one's writes, and takes them for old.
    changed = np.zeros(len(journal.users), np.bool_)
    revision, floor_ms = store.last_revision, journal.rules.floor_ms

    async def attempt() -> Update | None:
        read = await store.read(pseudonyms)
        cuts_ms, standings = read.cuts_ms, read.standings()
        timeline = journal.onto(read.steps(), standings)
        histories = timeline.current()
        new_rows = _new_rows(timeline, cuts_ms)
        changed[timeline.owners[new_rows]] = True
        if batch.replayed:
            # Redis may be ahead of the interest topic for anyone it knows.
            changed[histories.lengths > 0] = changed[list(standings)] = True

        replace = histories.start > timeline.histories.start
        changed[replace] = True
        replace |= histories.lengths > retention.max_steps
        for user, standing in timeline.standings.items():
            before = standings.get(user, Standing())
            replace[user] |= standing != before
            changed[user] |= floor_ms(standing) != floor_ms(before)
        if (users := np.flatnonzero(replace)).size:
            own = histories.take(users)
            excess = own._replace(end=np.maximum(own.start, own.end - retention.max_steps))
            cuts = np.maximum(cuts_ms[users], excess.latest_ms())
            if not await store.rewrite(read, _rewrites(users, own, cuts, timeline.standings)):
                return None
            new_rows = new_rows[~replace[timeline.owners[new_rows]]]
        if not await store.append(read, *_by_owner(timeline, new_rows), marks, batch.ends):
            return None
        if journal.choices:
            await store.revise()
        overgrown = {pseudonyms[user]: ts for user, ts in _overgrown(timeline, histories, retention)}
        return Update(journal, pseudonyms, revision, timeline, histories, changed, cuts_ms, overgrown)

    async def in_turn() -> Update | None:
        async with store.writing:
            return await attempt()

    while (result := await health.patiently(in_turn)) is None:
        pass
    return result


async def trim(store: Store, overgrown: Mapping[bytes, int], retention: Retention) -> None:
    """Keep each user's steps from their committed time on, and enough before it for any later score.

    A history that changes meanwhile is left for its next batch to find overgrown again.
    """
    async with store.writing:
        read = await store.read(list(overgrown))
        histories, _ = arrange(*unpack(read.steps()), len(overgrown))
        committed_ms = np.fromiter(overgrown.values(), np.int64)
        first_kept = histories.between(np.zeros_like(committed_ms), committed_ms).end - retention.steps
        users = np.flatnonzero(first_kept > histories.start)
        cuts_ms = step.times(histories.words, histories.steps[first_kept[users]]) - 1
        await store.rewrite(read, _rewrites(users, histories.take(users), cuts_ms, read.standings()))


async def merge(store: Store, standings: Mapping[bytes, Standing], rules: Rules) -> None:
    """Add standings to those stored, and drop the steps that they bar."""
    while True:
        read = await store.read(list(standings))
        stored = read.standings()
        merged = (
            standing.merged(stored.get(user, standing)) for user, standing in enumerate(standings.values())
        )
        newer = {user: standing for user, standing in enumerate(merged) if standing != stored.get(user)}
        users = np.fromiter(newer, np.int64)
        floors_ms = np.fromiter(map(rules.floor_ms, newer.values()), np.int64)
        histories = arrange(*unpack(read.steps()), len(standings))[0].take(users)
        allowed = histories.between(floors_ms, np.full_like(floors_ms, FOREVER_MS))
        if await store.rewrite(read, _rewrites(users, allowed, read.cuts_ms[users], newer)):
            return


def _new_rows(timeline: Timeline, cuts_ms: Times) -> Indices:
    """The rows to store: not repeats, not barred by consent, and not older than what was trimmed."""
    rows = np.flatnonzero(~timeline.repeated)
    rows = rows[timeline.personalised(rows)]
    return rows[timeline.times(rows) > np.maximum(cuts_ms, timeline.user_floors_ms)[timeline.owners[rows]]]


def _by_owner(timeline: Timeline, rows: Indices) -> tuple[Indices, Strings]:
    """These rows' users, and the steps of each."""
    grouped, bounds = group(timeline.owners[rows], len(timeline.user_floors_ms))
    words, offsets = step.gather(timeline.histories.words, timeline.at[rows[grouped]])
    edges = offsets[bounds] * words.itemsize
    sizes = edges[1:] - edges[:-1]
    users = np.flatnonzero(sizes)
    return users, Strings(words.view(np.uint8), edges[users], sizes[users])


def _rewrites(
    users: Indices, histories: Histories, cuts_ms: Times, standings: Mapping[int, Standing]
) -> dict[int, Rewrite]:
    words, steps, starts, ends = histories.between(cuts_ms, np.full_like(cuts_ms, FOREVER_MS))
    return {
        user: Rewrite(step.gather(words, steps[start:end])[0].tobytes(), cut_ms, standings.get(user))
        for user, start, end, cut_ms in zip(users.tolist(), starts, ends, cuts_ms.tolist(), strict=True)
    }


def _overgrown(timeline: Timeline, histories: Histories, retention: Retention) -> Iterable[tuple[int, int]]:
    long = np.flatnonzero(histories.lengths > retention.steps + _SLACK)
    if not long.size:
        return ()
    rows = np.flatnonzero(timeline.owners != NOBODY)
    last_ms = np.zeros_like(histories.end)
    np.maximum.at(last_ms, timeline.owners[rows], timeline.times(rows))
    return zip(long.tolist(), last_ms[long].tolist(), strict=True)
