"""The log's tables: rows, and the roots and proofs that come from them. Nothing here needs a secret."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from chain import merkle
from chain.rows import ERASURES, Columns, Head, Row
from core.errors import ClickwakeError
from core.mysql import Database

Item = TypeVar("Item")

Node = tuple[int, int, bytes]
"""The last position under a complete subtree, its level and its hash."""

LOWEST_STORED_LEVEL = 6
"""Lower subtrees are hashed again from their leaves, which saves 31 rows in 32."""

PAGE = 1000
_STATEMENT_BYTES = 1 << 20


class Log:
    def __init__(self, database: Database) -> None:
        self._query = database.query

    def head(self, *, lock: bool = False) -> Head | None:
        found = self._query(f"SELECT {', '.join(Head._fields)} FROM ledger_head{' FOR UPDATE' * lock}")
        return Head(*found[0]) if found else None

    def size(self) -> int:
        head = self.head()
        return head.size if head else 0

    def root_at(self, size: int) -> bytes:
        return merkle.root_at(size, self.nodes)

    def inclusion_proof(self, position: int, size: int) -> list[bytes]:
        return merkle.inclusion_proof(position, size, self.nodes)

    def consistency_proof(self, old_size: int, new_size: int) -> list[bytes]:
        return merkle.consistency_proof(old_size, new_size, self.nodes)

    def nodes(self, wanted: list[merkle.Position]) -> list[bytes]:
        spans = [range(index << level, (index + 1) << level) for level, index in wanted]
        small = 1 << LOWEST_STORED_LEVEL
        positions = {position for span in spans if len(span) < small for position in span}
        ends = {span[-1] for span in spans if len(span) >= small}
        leaves = dict(self._among("position, leaf FROM ledger_entries WHERE position", positions))
        stored = {
            (last, 1 << level): digest
            for last, level, digest in self._among(
                "last_position, level, hash FROM ledger_nodes WHERE last_position", ends
            )
        }
        try:
            return [
                _root([leaves[at] for at in span]) if len(span) < small else stored[span[-1], len(span)]
                for span in spans
            ]
        except KeyError:
            raise ClickwakeError("Rows of the log are missing. Run `clickwake ledger audit`.") from None

    def stored_nodes(self, first: int, last: int) -> Iterator[Node]:
        sql = (
            "SELECT last_position, level, hash FROM ledger_nodes WHERE last_position BETWEEN %s AND %s "
            f"AND (last_position, level) > %s ORDER BY last_position, level LIMIT {PAGE}"
        )
        after = first, -1
        while page := self._query(sql, after[0], last, after):
            yield from page
            after = page[-1][:2]

    def between(self, first: int, last: int) -> Iterator[Row]:
        while first <= last and (
            page := self._rows(f"position BETWEEN {first:d} AND {last:d} ORDER BY position LIMIT {PAGE}")
        ):
            yield from page
            first = page[-1].position + 1

    def in_slots(self, slots: Iterable[int]) -> Iterator[Row]:
        for page in pages(slots):
            yield from self._rows(f"slot IN ({','.join(map(str, page))})")

    def erasures_of(self, prefix: bytes) -> list[Row]:
        low, high = prefix.hex(), prefix.hex() + "ff" * 16
        return self._rows(f"slot = {ERASURES} AND tag BETWEEN x'{low}' AND x'{high}'")

    def erasures(self) -> Iterator[Row]:
        after = ""
        while page := self._rows(f"slot = {ERASURES} AND tag > x'{after}' ORDER BY tag LIMIT {PAGE}"):
            yield from page
            after = page[-1].tag.hex()

    def holding(self, marks: Iterable[tuple[int, bytes]]) -> set[bytes]:
        """The tags of the rows that have one of these slots and tags."""
        found: set[bytes] = set()
        for page in pages(marks):
            listed = ",".join([f"({slot:d},x'{tag.hex()}')" for slot, tag in page])
            rows = self._query(f"SELECT tag FROM ledger_entries WHERE (slot, tag) IN ({listed})")
            found.update(tag for (tag,) in rows)
        return found

    def last_slot(self) -> int:
        return int(self._query("SELECT COALESCE(MAX(slot), 0) FROM ledger_entries")[0][0])

    def add_rows(self, paged: Iterable[Iterable[Columns]]) -> None:
        self._insert("ledger_entries", map(_values, paged))

    def add_nodes(self, nodes: Iterable[Node]) -> None:
        values = (f"({last:d},{level:d},x'{node.hex()}')" for last, level, node in nodes)
        self._insert("ledger_nodes", pages(values))

    def reseal(self, row: Row) -> None:
        """Change all of a row but its place in the tree."""
        sql = "UPDATE ledger_entries SET slot = %s, tag = %s, sealed = %s, mac = %s WHERE position = %s"
        self._query(sql, row.slot, row.tag, row.sealed, row.mac, row.position)

    def start(self, head: Head) -> None:
        """Unless there is a head already."""
        self._query("INSERT IGNORE INTO ledger_head VALUES (1, %s, %s, %s, %s, %s)", *head)

    def advance(self, head: Head) -> None:
        self._query("UPDATE ledger_head SET size = %s, stamp = %s, mac = %s", head.size, head.stamp, head.mac)

    def _rows(self, where: str) -> list[Row]:
        return list(map(Row._make, self._query(f"SELECT * FROM ledger_entries WHERE {where}")))

    def _among(self, selection: str, numbers: set[int]) -> Sequence[tuple[Any, ...]]:
        return self._query(f"SELECT {selection} IN %s", tuple(numbers)) if numbers else ()

    def _insert(self, table: str, paged: Iterable[list[str]]) -> None:
        """MySQL stores one statement's rows while `paged` makes the next one's."""
        with ThreadPoolExecutor(1) as sender:
            sent: list[Future[object]] = []
            for joined in chain.from_iterable(map(_joined, paged)):
                if sent:
                    sent.pop().result()
                sent.append(sender.submit(self._query, f"INSERT INTO {table} VALUES {joined}"))
            if sent:
                sent.pop().result()


def pages(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while page := list(islice(rest, PAGE)):
        yield page


def _values(rows: Iterable[Columns]) -> list[str]:
    # Written out here because PyMySQL takes longer to quote a row than MySQL does to store it.
    return [
        f"({position},x'{leaf.hex()}',{slot},x'{tag.hex()}',x'{sealed.hex()}',x'{mac.hex()}')"
        for position, leaf, slot, tag, sealed, mac in rows
    ]


def _joined(values: list[str]) -> list[str]:
    if len(values) == 1 or sum(map(len, values)) <= _STATEMENT_BYTES:
        return [",".join(values)]
    return _joined(values[: len(values) // 2]) + _joined(values[len(values) // 2 :])


def _root(leaves: list[bytes]) -> bytes:
    tree = merkle.Frontier()
    tree.extend(leaves)
    return tree.root
