"""A table of ads or of products."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from core.ads import Ad, Product
from core.catalogue import versions
from core.catalogue.pool import Pool
from core.catalogue.schema import key
from core.errors import ClickwakeError
from core.mysql import Database, in_chunks
from core.values import show

Item = TypeVar("Item", Ad, Product)

MAX_PAGE = 1000


class Page(Struct, Generic[Item], frozen=True):
    items: list[Item]
    next: str | None
    """The `after` that gives the next page, unless this is the last."""


class Items(Generic[Item]):
    def __init__(self, pool: Pool, kind: type[Item]) -> None:
        self.table = f"catalogue_{kind.__name__.lower()}s"
        self._pool = pool
        self._kind: type[Item] = kind
        self._decoder: msgspec.json.Decoder[Item] = msgspec.json.Decoder(kind)

    def put(self, items: Iterable[Item]) -> None:
        """Add or replace, all or none. One that is as it was does not count as changed."""
        if rows := sorted(map(self._row, {item.id: item for item in items}.values())):
            with self._pool.connection() as database, versions.changing(database, {}) as version:
                _upsert(database, self.table, version, rows)

    def get(self, id: str) -> Item | None:
        with self._pool.connection() as database:
            return next(iter(self._select(database, "id = %s", key(id))), None)

    def delete(self, ids: Iterable[str]) -> int:
        """All or none. Returns how many of them there were."""
        if isinstance(ids, str):
            raise TypeError("give a list of ids, not one")
        deleted: list[str] = []
        with self._pool.connection() as database, versions.changing(database, {self.table: deleted}):
            for some in in_chunks(map(key, ids)):
                deleted += (item.id for item in self._select(database, "id IN %s", some))
                database.query(f"DELETE FROM {self.table} WHERE id IN %s", some)
        return len(deleted)

    def page(
        self,
        after: str | None = None,
        limit: int = 100,
        *,
        campaign: str | None = None,
        search: str | None = None,
    ) -> Page[Item]:
        """In order of id. Each word of `search` must occur in some field, in either case."""
        if not 1 <= limit <= MAX_PAGE:
            raise ClickwakeError(f"A page holds 1 to {MAX_PAGE:,}, not {limit:,}.")
        where, values = _filter(campaign, search)
        with self._pool.connection() as database:
            found = self._select(
                database, f"{where} AND id > %s ORDER BY id LIMIT %s", *values, key(after or ""), limit + 1
            )
        return Page(found[:limit], found[limit - 1].id if len(found) > limit else None)

    def count(self) -> int:
        with self._pool.connection() as database:
            return int(database.query(f"SELECT COUNT(*) FROM {self.table}")[0][0])

    def put_since(self, database: Database, version: int) -> list[Item]:
        return self._select(database, "version > %s", version)

    def _select(self, database: Database, where: str, *values: object) -> list[Item]:
        rows = database.query(f"SELECT body FROM {self.table} WHERE {where}", *values)
        return [self._decoder.decode(body) for (body,) in rows]

    def _row(self, item: Item) -> tuple[bytes, ...]:
        try:
            # One row that could not be read back would stop everyone who follows the changes.
            self._decoder.decode(body := msgspec.json.encode(item))
        except ValueError as error:
            raise ClickwakeError(
                f"The {self._kind.__name__.lower()} {show(item.id)} cannot be stored: {error}."
            ) from None
        if isinstance(item, Product):
            return key(item.id), body, _folded(item.id, item.title or "", *item.categories)
        words = _folded(item.id, item.campaign, item.text or "", *item.keywords, *item.categories)
        return key(item.id), body, words, key(item.campaign)


def _upsert(database: Database, table: str, version: int, rows: list[tuple[bytes, ...]]) -> None:
    columns = ("id", "body", "words", "campaign")[: len(rows[0])]
    database.insert(
        f"INSERT INTO {table} (version, {', '.join(columns)}) VALUES (%s{', %s' * len(columns)}) "
        "ON DUPLICATE KEY UPDATE version = IF(body = VALUES(body), version, VALUES(version)), "
        + ", ".join(f"{name} = VALUES({name})" for name in columns[1:]),
        ((version, *row) for row in rows),
    )


def _folded(*texts: str) -> bytes:
    return " ".join(texts).casefold().encode(errors="surrogatepass")


def _filter(campaign: str | None, search: str | None) -> tuple[str, list[bytes]]:
    tests = [("LOCATE(%s, words)", _folded(word)) for word in dict.fromkeys((search or "").split())]
    if campaign is not None:
        tests.append(("campaign = %s", key(campaign)))
    return " AND ".join(test for test, _ in tests) or "TRUE", [value for _, value in tests]
