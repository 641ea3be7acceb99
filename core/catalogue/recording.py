"""Writing users' clicks and ratings. Any call may be repeated after an `OutageError`."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from secrets import token_bytes
from typing import NamedTuple

import msgspec

from core.catalogue.activity import Progress
from core.catalogue.counting import Impressions, count
from core.catalogue.pool import Pool
from core.catalogue.schema import key
from core.errors import ClickwakeError
from core.mysql import Database, in_chunks
from core.settings import MySql
from core.times import DAY_MS, now_ms

NOBODY = b""
"""The alias on a click that has no user."""

_ROWS_AT_ONCE = 5000
# One of these holds up to a whole batch's.
_PRINT_ROWS_AT_ONCE = 250
# A recorder that freezes within a transaction must not keep its successor out for long.
_SESSION = "SET SESSION wait_timeout = 60"


class ClickRow(NamedTuple):
    alias: bytes
    tag: bytes
    """Stands for the impression: all its clicks share a row."""
    ad: str
    campaign: str
    shown_ms: int
    clicked_ms: int
    stated_dwell_ms: int | None
    next_page_ms: int | None
    converted: bool


class RatingRow(NamedTuple):
    alias: bytes
    tag: bytes
    item: str
    rating: float
    ts: int


@dataclass(frozen=True)
class Rows:
    progress: Progress
    clicks: Sequence[ClickRow]
    ratings: Sequence[RatingRow]
    impressions: Impressions
    stamp: bytes = field(default_factory=lambda: token_bytes(16))


class ReplacedError(ClickwakeError):
    """Another recorder has taken over, or the database is not as this one left it."""


def _merging(column: str, pick: str) -> str:
    """LEAST and GREATEST would give NULL if either value were."""
    new = f"VALUES({column})"
    return f"{column} = COALESCE({pick}({column}, {new}), {column}, {new})"


_PUT_USERS = (
    "INSERT INTO catalogue_users (alias, first_ms, recorded_day) VALUES (%s, %s, %s) "
    f"ON DUPLICATE KEY UPDATE {_merging('first_ms', 'LEAST')}, {_merging('recorded_day', 'GREATEST')}"
)
_PUT_CLICKS = (
    f"INSERT INTO catalogue_clicks ({', '.join(ClickRow._fields)}, campaign_key, day, recorded_day) "
    f"VALUES (%s{', %s' * (len(ClickRow._fields) + 2)}) ON DUPLICATE KEY UPDATE "
    f"{_merging('clicked_ms', 'LEAST')}, {_merging('next_page_ms', 'LEAST')}, "
    f"{_merging('stated_dwell_ms', 'GREATEST')}, {_merging('converted', 'GREATEST')}"
)
_PUT_RATINGS = (
    f"INSERT INTO catalogue_ratings ({', '.join(RatingRow._fields)}, recorded_day) "
    f"VALUES (%s{', %s' * len(RatingRow._fields)}) ON DUPLICATE KEY UPDATE ts = ts"
)


class Recording:
    """Every change checks the stamp that the one before it left, so only one recorder can make any."""

    def __init__(self, settings: MySql) -> None:
        self._pool = Pool(settings)
        self._stamp = b""

    def close(self) -> None:
        self._pool.close()

    def take_over(self) -> Progress:
        self._stamp = token_bytes(16)
        with self._connected() as database:
            database.query(
                "INSERT INTO catalogue_recorder VALUES (1, %s, '{}') ON DUPLICATE KEY UPDATE stamp = %s",
                *(self._stamp, self._stamp),
            )
            progress = database.query("SELECT progress FROM catalogue_recorder")[0][0]
        return msgspec.json.decode(progress, type=Progress)

    def confirm(self) -> None:
        with self._turn():
            pass

    def write(self, rows: Rows) -> None:
        """With their offsets, in one transaction."""
        today, progress = now_ms() // DAY_MS, rows.progress
        times = [(row.alias, row.shown_ms) for row in rows.clicks if row.alias != NOBODY]
        times += [(row.alias, row.ts) for row in rows.ratings]
        firsts_ms = dict(sorted(times, reverse=True))
        with self._turn(rows.stamp) as (database, stamp):
            if stamp != rows.stamp:  # Or else an earlier try was committed, though it met an outage.
                database.insert(_PUT_USERS, ((*user, today) for user in firsts_ms.items()))
                database.insert(
                    _PUT_CLICKS,
                    ((*row, key(row.campaign), row.shown_ms // DAY_MS, today) for row in rows.clicks),
                )
                database.insert(_PUT_RATINGS, ((*row, today) for row in rows.ratings))
                count(database, rows.impressions, progress.batches, progress.remembered.batches, today)
                database.query(
                    "UPDATE catalogue_recorder SET stamp = %s, progress = %s",
                    *(rows.stamp, msgspec.json.encode(progress)),
                )
        self._stamp = rows.stamp

    def firsts_ms(self, aliases: Collection[bytes]) -> dict[bytes, int]:
        """The earliest time that was ever recorded under each."""
        sql = "SELECT alias, first_ms FROM catalogue_users WHERE alias IN %s"
        with self._connected() as database:
            return dict(row for some in in_chunks(aliases) for row in database.query(sql, some))

    def delete(self, aliases: Collection[bytes]) -> None:
        for some in in_chunks(aliases):
            for table in ("clicks", "ratings", "users"):
                while self._delete_some(table, "alias IN %s", some):
                    pass

    def expire(self, before_day: int) -> bool:
        """Delete some of what was recorded before that day. Returns whether there may be more."""
        tables = ("clicks", "ratings", "prints", "impressions")
        return any(self._delete_some(table, "recorded_day < %s", before_day) for table in tables)

    def idle(self, before_day: int) -> set[bytes]:
        """Some of the users for whom nothing has been recorded since."""
        sql = "SELECT alias FROM catalogue_users WHERE recorded_day < %s LIMIT %s"
        with self._connected() as database:
            return {alias for (alias,) in database.query(sql, before_day, 20 * _ROWS_AT_ONCE)}

    def _delete_some(self, table: str, where: str, value: object) -> bool:
        most = _PRINT_ROWS_AT_ONCE if table == "prints" else _ROWS_AT_ONCE
        with self._turn() as (database, _):
            return database.change(f"DELETE FROM catalogue_{table} WHERE {where} LIMIT {most}", value) == most

    @contextmanager
    def _turn(self, own: bytes | None = None) -> Iterator[tuple[Database, bytes]]:
        with self._connected() as database, database.transaction():
            rows = database.query("SELECT stamp FROM catalogue_recorder FOR UPDATE")
            if not rows or rows[0][0] not in (self._stamp, own):
                raise ReplacedError("Another recorder has written to the catalogue, or it was restored.")
            yield database, rows[0][0]

    @contextmanager
    def _connected(self) -> Iterator[Database]:
        with self._pool.connection() as database:
            database.query(_SESSION)
            yield database
