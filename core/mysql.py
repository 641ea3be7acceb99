"""MySQL: a connection whose failures are sorted into those to wait out and those to stop for, and schemas."""

import ssl
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import pymysql
from pymysql.constants import CR, ER
from pymysql.cursors import Cursor

from core.errors import ClickwakeError, OutageError
from core.settings import MySql, Tls

Key = TypeVar("Key")

_TIMEOUT_S = 30
_READ_ONLY_TRANSACTION, _READ_ONLY_MODE, _IDLE_TOO_LONG = 1792, 1836, 4031
_PASSING = {
    CR.CR_CONN_HOST_ERROR,
    CR.CR_SERVER_GONE_ERROR,
    CR.CR_SERVER_LOST,
    ER.CON_COUNT_ERROR,
    ER.ERROR_DURING_COMMIT,
    ER.LOCK_DEADLOCK,
    ER.LOCK_WAIT_TIMEOUT,
    ER.QUERY_INTERRUPTED,
    ER.RECORD_FILE_FULL,
    ER.SERVER_SHUTDOWN,
    _IDLE_TOO_LONG,
    # A primary that is being replaced answers as a replica.
    ER.OPTION_PREVENTS_STATEMENT,
    _READ_ONLY_MODE,
    _READ_ONLY_TRANSACTION,
}
_SESSION = "SET SESSION transaction_isolation = 'REPEATABLE-READ', innodb_lock_wait_timeout = 10"


class _Connection(pymysql.Connection):
    def _create_ssl_ctx(self, given: object) -> ssl.SSLContext:
        """Unasked, PyMySQL tries TLS and checks nothing, yet spends 40 ms on loading every authority."""
        if isinstance(given, ssl.SSLContext):
            return given
        unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
        return unchecked


class Database:
    """Connects when first used, and again after an `OutageError`. For one thread at a time."""

    def __init__(self, settings: MySql) -> None:
        self._options = _options(settings)
        self._connection: _Connection | None = None

    def query(self, sql: str, *values: object) -> tuple[tuple[Any, ...], ...]:
        with self._cursor() as cursor:
            cursor.execute(sql, values or None)
            return tuple(cursor.fetchall())

    def change(self, sql: str, *values: object) -> int:
        """Returns how many rows it changed."""
        with self._cursor() as cursor:
            return cursor.execute(sql, values or None)

    def insert(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        """`sql` has the placeholders of one row. The rows go in statements of about a megabyte."""
        if listed := list(rows):
            with self._cursor() as cursor:
                cursor.executemany(sql, listed)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Reads in it see one moment. An `OutageError` at its end leaves open whether it was committed."""
        self.query("START TRANSACTION")
        try:
            yield
        except BaseException:
            self.close()
            raise
        self.query("COMMIT")

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(pymysql.MySQLError):
                connection.close()

    @contextmanager
    def _cursor(self) -> Iterator[Cursor]:
        try:
            self._connection = self._connection or _Connection(**self._options)
            with self._connection.cursor() as cursor:
                yield cursor
        except pymysql.MySQLError as error:
            self.close()
            raise self._sorted(error) from error

    def _sorted(self, error: pymysql.MySQLError) -> ClickwakeError:
        where = f"{self._options['host']}:{self._options['port']}"
        code, reason = error.args[0], error.args[-1]
        untrusted = isinstance(getattr(error, "original_exception", None), ssl.SSLCertVerificationError)
        if not untrusted and (code in _PASSING or not isinstance(error, pymysql.DatabaseError)):
            return OutageError("mysql", f"{where}: {reason}")
        return ClickwakeError(
            f"MySQL at {where} cannot be used: {reason}. Check mysql.url, mysql.password, mysql.tls and "
            "the account's rights."
        )


@dataclass
class Schema:
    """The tables whose names start with `name`, a version at a time.

    MySQL commits each of the statements by itself, so each must be harmless to repeat after a crash.
    """

    name: str
    command: str
    """What migrates them."""
    migrations: Sequence[Sequence[str]]

    def migrate(self, database: Database) -> None:
        """Bring the tables up to date. Where they are already, it needs no right to create any."""
        if self.is_current(database):
            return
        if database.query("SELECT GET_LOCK(%s, 10)", f"clickwake.{self.name}") != ((1,),):
            raise OutageError("mysql", f"another process is migrating the {self.name}'s tables")
        try:
            database.query(f"CREATE TABLE IF NOT EXISTS {self.name}_migrations (version INT PRIMARY KEY)")
            done = self._version(database)
            for version, statements in enumerate(self.migrations[done:], done + 1):
                for statement in statements:
                    database.query(statement)
                database.query(f"INSERT INTO {self.name}_migrations VALUES (%s)", version)
        except OutageError:
            raise
        except ClickwakeError as error:
            raise ClickwakeError(f"{error} Or run `{self.command}` as one that may make tables.") from error
        finally:
            database.close()  # Which frees the lock.

    def is_current(self, database: Database) -> bool:
        return self._version(database) == len(self.migrations)

    def require_current(self, database: Database) -> None:
        if not self.is_current(database):
            raise ClickwakeError(
                f"The database at mysql.url holds no {self.name}, or an older one. Run `{self.command}`."
            )

    def _version(self, database: Database) -> int:
        table = f"{self.name}_migrations"
        if not database.query("SHOW TABLES LIKE %s", table):
            return 0
        version: int = database.query(f"SELECT COALESCE(MAX(version), 0) FROM {table}")[0][0]
        if version > len(self.migrations):
            raise ClickwakeError(
                f"The {self.name}'s tables are at version {version}, and this Clickwake knows only "
                f"{len(self.migrations)}. Upgrade it."
            )
        return version


def in_chunks(keys: Iterable[Key], size: int = 1000) -> Iterator[list[Key]]:
    """As many at a time as suit one statement."""
    rest = iter(keys)
    while some := list(islice(rest, size)):
        yield some


def tls_context(tls: Tls) -> ssl.SSLContext | None:
    """For PyMySQL's `ssl`. With one it insists on TLS, and checks the server's certificate and name."""
    context = ssl.create_default_context(cafile=tls.ca) if tls else None
    if context and tls.cert:
        context.load_cert_chain(tls.cert, tls.key)
    return context


def _options(settings: MySql) -> dict[str, Any]:
    if settings.url is None:
        raise ClickwakeError("No MySQL is set. Start `clickwake up` in this folder, or set mysql.url.")
    try:
        url = urlsplit(settings.url.get_secret_value())
        port = url.port or 3306
        if url.scheme != "mysql" or not (url.hostname and url.username and url.path[1:]) or url.query:
            raise ValueError
    except ValueError:
        raise ClickwakeError(
            "mysql.url must read mysql://USER[:PASSWORD]@HOST[:PORT]/DATABASE. TLS is set in mysql.tls."
        ) from None
    password = settings.password.get_secret_value() if settings.password else unquote(url.password or "")
    return {
        "host": url.hostname,
        "port": port,
        "user": unquote(url.username),
        "password": password.encode(),
        "database": unquote(url.path[1:]),
        "ssl": tls_context(settings.tls),
        "autocommit": True,
        "init_command": _SESSION,
        "connect_timeout": 5,
        "read_timeout": _TIMEOUT_S,
        "write_timeout": _TIMEOUT_S,
    }
