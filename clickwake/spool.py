"""Hold any number of events on disk, and give them back as messages, in time order."""

import heapq
import pickle
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from operator import itemgetter
from tempfile import TemporaryFile
from typing import IO

from clickwake.topics import CHUNK, key_of
from core.codec import encode
from core.events import Consent, Erase, Event
from stream.outlet import Records

_Row = tuple[int, bytes | None, bytes]
"""A place in the order, a key and a value."""

_RUN_BYTES = 32 << 20
_BLOCK_ROWS = 128
_place = itemgetter(0)


class Spool(ExitStack):
    """A context manager. It merges sorted runs, and only the run being filled is in memory."""

    def __init__(self, *, by_time: bool = True, run_bytes: int = _RUN_BYTES) -> None:
        super().__init__()
        self._by_time = by_time
        self._run_bytes = run_bytes
        self._runs: list[IO[bytes]] = []

    def fill(self, events: Iterable[Event]) -> int:
        """Returns how many there were."""
        rows, size, count = list[_Row](), 0, 0
        for event in events:
            # A user's choice wins a tie here, as it does in `score`.
            later = type(event) is not Consent and type(event) is not Erase
            rows.append((2 * event.ts + later, key_of(event), value := encode(event)))
            if (size := size + len(value)) >= self._run_bytes:
                count += self._store(rows)
                rows, size = [], 0
        return count + self._store(rows)

    def __iter__(self) -> Iterator[Records]:
        runs = [chain.from_iterable(_blocks(run)) for run in self._runs]
        rows = heapq.merge(*runs, key=_place) if self._by_time else chain(*runs)
        while some := list(islice(rows, CHUNK)):
            _, keys, values = zip(*some, strict=True)
            yield Records(keys, values)

    def _store(self, rows: list[_Row]) -> int:
        if self._by_time:
            rows.sort(key=_place)
        run = self.enter_context(TemporaryFile())  # noqa: SIM115 - closed with this stack
        for start in range(0, len(rows), _BLOCK_ROWS):
            pickle.dump(rows[start : start + _BLOCK_ROWS], run)
        self._runs.append(run)
        return len(rows)


def _blocks(run: IO[bytes]) -> Iterator[list[_Row]]:
    run.seek(0)
    with suppress(EOFError):
        while True:
            yield pickle.load(run)
