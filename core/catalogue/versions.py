"""The catalogue's history: a row for each change of the last day, with the ids that it deleted.

A version is a time in microseconds, so one that a restored backup has lost is never given out again.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from core.mysql import Database

_KEPT_US = 24 * 3600 * 10**6


@contextmanager
def changing(database: Database, deleted: dict[str, list[str]]) -> Iterator[int]:
    """A transaction, and its version. Changes take turns, so they commit in the order of their versions."""
    with database.transaction():
        database.query("SELECT version FROM catalogue_versions WHERE version = 0 FOR UPDATE")
        version = max(latest(database) + 1, time.time_ns() // 1000)
        yield version
        database.query(
            "INSERT INTO catalogue_versions VALUES (%s, %s)", version, msgspec.json.encode(deleted)
        )
        oldest_kept = latest(database, through=version - _KEPT_US)
        database.query("DELETE FROM catalogue_versions WHERE version > 0 AND version < %s", oldest_kept)


def latest(database: Database, through: int = 2**63 - 1) -> int:
    rows = database.query("SELECT MAX(version) FROM catalogue_versions WHERE version <= %s", through)
    return rows[0][0] or 0


def deleted_since(database: Database, version: int) -> dict[str, set[str]]:
    """The ids, by table."""
    found = defaultdict(set)
    for (deleted,) in database.query("SELECT deleted FROM catalogue_versions WHERE version > %s", version):
        for table, ids in msgspec.json.decode(deleted).items():
            found[table].update(ids)
    return found
