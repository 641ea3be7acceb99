"""From events to histories, with consent applied.

The worker gives a journal one batch and what Redis holds; training and `score` give it a whole log
and nothing. Both get their histories from this code alone.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from core import steps as step
from core.consent import DEFAULT_RULES, FOREVER_MS, Rules, Standing
from core.events import Consent, Erase, Event, Rating
from core.history import NOBODY, Histories, Impressions, arrange, unpack
from core.packing import pack
from core.steps import Indices, Times
from core.strings import Strings, stack

_CHUNK = 1024

# What devices and producers send for "no id". Kept as a user, each would blend millions of people.
NO_USER = frozenset(
    {None, "00000000-0000-0000-0000-000000000000", "0" * 16, "0" * 32}
    | {
        spelling
        for word in ("null", "none", "undefined", "unknown")
        for spelling in (word, word.title(), word.upper())
    }
)


@dataclass(frozen=True)
class Timeline:
    """A journal's steps among their users' histories. A row is a step, in the order it was added."""

    histories: Histories
    """By user, including steps that a later refusal or erasure removes."""
    user_floors_ms: Times
    """By user: steps up to this time may no longer be kept."""
    standings: dict[int, Standing]
    """The latest standing of each user who has one."""
    owners: Indices
    """By row: its user, or `NOBODY`."""
    at: Indices
    """By row: where its step is in the words. A repeat points at the original."""
    repeated: NDArray[np.bool_]
    """By row: whether the user's history already held it."""
    floors_ms: Times
    """By row: steps up to this time were off limits when it came. `FOREVER_MS` if all were."""

    def rows(self, kind: int) -> Indices:
        return np.flatnonzero(step.kinds(self.histories.words, self.at) == kind)

    def times(self, rows: Indices) -> Times:
        return step.times(self.histories.words, self.at[rows])

    def personalised(self, rows: Indices) -> NDArray[np.bool_]:
        return np.where(self.owners[rows] == NOBODY, False, self.times(rows) > self.floors_ms[rows])

    def impressions(self, rows: Indices) -> Impressions:
        """These rows, each with the steps that came strictly before it and that consent allows."""
        owners = self.owners[rows]
        # `NOBODY` indexes the appended zeros: an empty history.
        start, end = (np.append(edge, 0)[owners] for edge in (self.histories.start, self.histories.end))
        own = self.histories._replace(start=start, end=end)
        return Impressions(self.at[rows], own.between(self.floors_ms[rows], self.times(rows)))

    def current(self) -> Histories:
        """By user: all the steps that consent still allows."""
        return self.histories.between(self.user_floors_ms, np.full_like(self.user_floors_ms, FOREVER_MS))


class Journal:
    """Events packed as they are added: about 40 bytes each, and no Python object."""

    def __init__(self, events: Iterable[Event] = (), rules: Rules = DEFAULT_RULES) -> None:
        self.rules = rules
        self.users: dict[str, int] = {}
        self._packed = bytearray()
        self._owners = array("q")
        self._private_rows = array("q")
        self.choices: list[tuple[int, Consent | Erase]] = []
        """Each with its user."""
        self._choice_rows = array("q")
        self.extend(events)

    def extend(self, events: Iterable[Event]) -> None:
        rest = iter(events)
        while chunk := list(islice(rest, _CHUNK)):
            self._note_owners(chunk)
            self._packed += pack(chunk)

    def timeline(self) -> Timeline:
        """The journal as a whole log, in any order: a choice takes effect at its own time."""
        return self._timeline(Strings.of([]), {}, live=False)

    def onto(self, stored: Sequence[bytes] | Strings, standings: Mapping[int, Standing]) -> Timeline:
        """The journal as a live batch, after each user's stored steps: a choice takes effect on arrival."""
        return self._timeline(Strings.of(stored), standings, live=True)

    def _note_owners(self, events: list[Event]) -> None:
        users, owners = self.users, self._owners
        for event in events:
            # `isinstance` is slow on Structs, which have a metaclass.
            if type(event) is Rating:
                continue
            owner = NOBODY if event.user in NO_USER else users.setdefault(event.user, len(users))  # type: ignore[arg-type]
            if type(event) is Consent or type(event) is Erase:
                if owner != NOBODY:
                    self.choices.append((owner, event))
                    self._choice_rows.append(len(owners))
                continue
            if event.privacy is not None and self.rules.refuses(event.privacy):
                self._private_rows.append(len(owners))
            owners.append(owner)

    def _timeline(self, stored: Strings, standings: Mapping[int, Standing], *, live: bool) -> Timeline:
        words, steps, all_owners = unpack(stack([stored, Strings.of([self._packed])]))
        owners = np.array(self._owners, np.int64)
        old = len(steps) - len(owners)
        times_ms = step.times(words, steps[old:])
        floors_ms, latest = self._floors(owners, standings, None if live else times_ms)
        all_owners[old:] = np.where(times_ms > floors_ms, owners, NOBODY)
        histories, kept = arrange(words, steps, all_owners, len(self.users))
        at = kept[old:]
        return Timeline(
            histories, self._by_user(latest)[:-1], latest, owners, at, at != steps[old:], floors_ms
        )

    def _floors(
        self, owners: Indices, standings: Mapping[int, Standing], times_ms: Times | None
    ) -> tuple[Times, dict[int, Standing]]:
        """Each row's floor and each user's last standing, taking rows by time or else as they came."""
        floors_ms = self._by_user(standings)[owners]
        latest = dict(standings)
        if self.choices:
            rows = np.flatnonzero(np.isin(owners, [owner for owner, _ in self.choices]))
            # Choices come first in this list, so the stable sort lets them win a tie with a row.
            turns: list[tuple[int, int, int | Consent | Erase]] = [
                (row if times_ms is None else choice.ts, owner, choice)
                for row, (owner, choice) in zip(self._choice_rows, self.choices, strict=True)
            ]
            order = rows if times_ms is None else times_ms[rows]
            turns += zip(order.tolist(), owners[rows].tolist(), rows.tolist(), strict=True)
            for _, owner, turn in sorted(turns, key=itemgetter(0)):
                standing = latest.get(owner, Standing())
                if isinstance(turn, int):
                    floors_ms[turn] = self.rules.floor_ms(standing)
                else:
                    latest[owner] = self.rules.after(standing, turn)
        floors_ms[self._private_rows] = FOREVER_MS
        return floors_ms, latest

    def _by_user(self, standings: Mapping[int, Standing]) -> Times:
        """Floors by user, and a last one for `NOBODY`."""
        floors_ms = np.full(len(self.users) + 1, self.rules.floor_ms(Standing()))
        floors_ms[list(standings)] = list(map(self.rules.floor_ms, standings.values()))
        floors_ms[NOBODY] = 0
        return floors_ms
