"""Connections to the catalogue's tables, for any number of threads."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from core.catalogue.schema import SCHEMA
from core.errors import OutageError
from core.mysql import Database
from core.settings import MySql


class Pool:
    def __init__(self, settings: MySql) -> None:
        Database(settings)  # A bad address is refused now, not at the first call.
        self._settings = settings
        self._idle: deque[Database] = deque()
        self._migrated = False

    @contextmanager
    def connection(self) -> Iterator[Database]:
        try:
            database = self._idle.pop()
        except IndexError:
            database = Database(self._settings)
        else:
            # MySQL may have dropped it while it lay idle, which is no outage.
            with suppress(OutageError):
                database.query("DO 0")
        try:
            if not self._migrated:
                SCHEMA.migrate(database)
                self._migrated = True
            yield database
        except BaseException:
            database.close()
            self._migrated = False  # What answers next may be another server, or a restored one.
            raise
        self._idle.append(database)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
