"""Finds every row that is not as the writer left it, a page at a time.

Three witnesses that MySQL's users cannot change take part. Each row's MAC names the row. The key store
knows how long the log has been, and which keys are destroyed. The chain holds even against someone who has
the secrets, but names only the run of entries between two checkpoints.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple

from chain.contract import Checkpoint, Contract
from chain.keys import Absent, Keys, location
from chain.log import LOWEST_STORED_LEVEL, PAGE, Log
from chain.merkle import HASH_BYTES, Frontier
from chain.migrations import SCHEMA
from chain.rows import ERASED, ERASURES, REFUSALS, Row, Secrets, unseal
from core.mysql import Database
from core.settings import Settings

_LOWEST, _HIGHEST = -(2**63), 2**63 - 1


class Finding(NamedTuple):
    table: str
    first: int
    last: int
    """Positions in the log. For a node, those of the entries under it."""
    fault: str

    def __str__(self) -> str:
        if self.table == "ledger_head":
            return f"{self.table}: {self.fault}"
        where = (
            f"position {self.last}" if self.first == self.last else f"positions {self.first} to {self.last}"
        )
        return f"{self.table}, {where}: {self.fault}"


class Audit(ExitStack):
    """A context manager. It may run beside the writer, and judges the log as it was when it began."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.size = self.anchored = 0
        self.counts: Counter[str] = Counter()
        """Sound entries that hold no readable record: `erased`, `refused`, or `unreadable` for a lost key."""
        self._secrets = Secrets(settings)
        self._contract = Contract(settings.chain) if settings.chain.url else None
        self._database = self.enter_context(closing(Database(settings.mysql)))
        self._log = Log(self._database)
        self._present = Log(self.enter_context(closing(Database(settings.mysql))))
        self._keys = self.enter_context(closing(Keys(location(settings.ledger), self._secrets)))
        self._tree = Frontier()
        self._last_fault = -1
        self._checkpoints: Iterator[Checkpoint] = iter(())
        self._due: Checkpoint | None = None
        self._proven = 0

    def findings(self) -> Iterator[Finding]:
        SCHEMA.require_current(self._database)
        # The witnesses speak first, since the log may grow meanwhile.
        if self._contract is not None:
            self.anchored = self._contract.head().size
            self._checkpoints = iter(self._contract.checkpoints())
            self._due = next(self._checkpoints, None)
        self.size = max(self.anchored, self._keys.header().size)
        with self._database.transaction():
            yield from self._check_head()
            yield from _merged(self._check_entries())

    def _check_head(self) -> Iterator[Finding]:
        head = self._log.head()
        if head is None:
            fault = "deleted" if self.size else None
        elif head != self._secrets.head(head.size, head.stamp):
            fault = "altered, unless privacy.secret has been changed"
        else:
            fault = f"rolled back from {self.size} entries to {head.size}" if head.size < self.size else None
            self.size = max(self.size, head.size)
        if fault:
            yield Finding("ledger_head", 0, 0, fault)

    def _check_entries(self) -> Iterator[Finding]:
        yield from self._strays(_LOWEST, -1)
        for first in range(0, self.size, PAGE):
            yield from self._check_page(first, min(first + PAGE, self.size) - 1)
        yield from self._strays(self.size, _HIGHEST)

    def _strays(self, first: int, last: int) -> Iterator[Finding]:
        for row in self._log.between(first, last):
            yield Finding("ledger_entries", row.position, row.position, "inserted")
        for end, level, _ in self._log.stored_nodes(first, last):
            yield _node_finding(end, level, "inserted")

    def _check_page(self, first: int, last: int) -> Iterator[Finding]:
        rows = {row.position: row for row in self._log.between(first, last)}
        nodes = {(end, level): digest for end, level, digest in self._log.stored_nodes(first, last)}
        for position in range(first, last + 1):
            row = rows.get(position)
            if fault := "deleted" if row is None else self._fault(row):
                self._last_fault = position
                yield Finding("ledger_entries", position, position, fault)
            made = self._tree.append(bytes(HASH_BYTES) if row is None else row.leaf)
            for level, index, digest in made[LOWEST_STORED_LEVEL:]:
                stored = nodes.pop((position, level), None)
                # Above a faulty entry, there is no telling what a node should be.
                if stored != digest and self._last_fault < index << level:
                    yield _node_finding(position, level, "altered" if stored else "deleted")
            if self._due is not None and self._due.size == self._tree.size:
                yield from self._check_root(self._due)
        for end, level in nodes:
            yield _node_finding(end, level, "inserted")

    def _check_root(self, checkpoint: Checkpoint) -> Iterator[Finding]:
        if checkpoint.root == self._tree.root:
            self._proven, self._due = checkpoint.size, next(self._checkpoints, None)
        else:
            self._due = None  # Every later root covers these entries too.
            yield Finding("ledger_entries", self._proven, checkpoint.size - 1, "not what the chain anchored")

    def _fault(self, row: Row) -> str | None:
        if not self._secrets.wrote(row):
            return "altered"
        if row.slot == ERASED:
            self.counts["erased"] += 1
            return None
        self.counts["refused"] += row.slot == REFUSALS
        key = self._secrets.own_key if row.slot in (ERASURES, REFUSALS) else self._keys.key(row.slot)
        match key:
            case bytes():
                return None if unseal(key, row) else "does not decrypt to its leaf"
            case Absent.DAMAGED:
                return "its key in the key store is damaged"
            case Absent.LOST:
                self.counts["unreadable"] += 1
            case Absent.DESTROYED if row in self._present.between(row.position, row.position):
                # Asked again, because the user may have been erased since the audit began.
                return "put back after its key was destroyed"
        return None


def _node_finding(end: int, level: int, fault: str) -> Finding:
    return Finding("ledger_nodes", end + 1 - (1 << level), end, fault)


def _merged(findings: Iterable[Finding]) -> Iterator[Finding]:
    """A run of entries with the same fault becomes one finding."""
    held = None
    for finding in findings:
        if held and (held.table, held.last + 1, held.fault) == (finding.table, finding.first, finding.fault):
            held = held._replace(last=finding.last)
            continue
        if held:
            yield held
        held = finding
    if held:
        yield held
