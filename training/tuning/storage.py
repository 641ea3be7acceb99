"""Where a study is kept, and the name that ties it to its data."""

import pickle
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from optuna.exceptions import ExperimentalWarning, StorageInternalError
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from sqlalchemy import URL, NullPool, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, SQLAlchemyError
from xxhash import xxh3_128

from core.errors import ClickwakeError
from core.mysql import tls_context
from core.settings import Settings

# Raise this when training changes what a recipe scores, so that older studies are not resumed.
FORMAT = 1
_FILE = "tuning.sqlite"
_BEATS_BEFORE_LOST = 6


def study_name(examples: object, *search: object) -> str:
    """Differs if any example does, or anything in `search`."""
    digest = xxh3_128(repr(search).encode())
    # Pickling walks every field and hands over the arrays without copying them. Nothing is ever unpickled.
    pickle.dump(examples, SimpleNamespace(write=digest.update), protocol=5)
    return f"clickwake-{FORMAT}-{digest.hexdigest()}"


@contextmanager
def open_storage(settings: Settings, registry: str | None) -> Iterator[BaseStorage]:
    """The settings' database, or else a file in a local registry, or else memory."""
    options: dict[str, object] = {}
    if settings.tuning.storage:
        url = _mysql_url(settings.tuning.storage.get_secret_value())
        options["ssl"] = tls_context(settings.mysql.tls)
        place, remedy = f"MySQL at {url.host}", "Check tuning.storage, mysql.tls and the account's rights"
    elif registry and "://" not in registry:
        folder = Path(registry).expanduser().absolute()
        folder.mkdir(parents=True, exist_ok=True)
        url = URL.create("sqlite", database=str(folder / _FILE))
        place, remedy = str(folder / _FILE), "If the file is damaged, delete it"
    else:
        yield InMemoryStorage()
        return
    try:
        storage = _connect(url, options, settings.tuning.lost_after_s)
        try:
            yield storage
        finally:
            storage.engine.dispose()
    except (SQLAlchemyError, StorageInternalError) as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
        raise ClickwakeError(f"Cannot keep the study in {place}: {cause}. {remedy}.") from None


def _mysql_url(setting: str) -> URL:
    try:
        url = make_url(setting)
        if url.drivername != "mysql" or not (url.host and url.database) or url.query:
            raise ValueError
    except (ArgumentError, ValueError):
        raise ClickwakeError(
            "tuning.storage must read mysql://USER[:PASSWORD]@HOST[:PORT]/DATABASE. TLS is set in mysql.tls."
        ) from None
    return url.set(drivername="mysql+pymysql")


def _connect(url: URL, options: dict[str, object], lost_after_s: int) -> RDBStorage:
    engine = create_engine(url, poolclass=NullPool, connect_args=options)
    with engine.connect() as connection, warnings.catch_warnings():
        warnings.simplefilter("ignore", ExperimentalWarning)
        if url.get_backend_name() == "mysql":
            # Processes that start together would each create Optuna's tables. Disconnecting frees the lock.
            connection.execute(text("SELECT GET_LOCK('clickwake.tuning', 60)"))
        return RDBStorage(
            url.render_as_string(hide_password=False),
            engine_kwargs={"connect_args": options},
            heartbeat_interval=max(lost_after_s // _BEATS_BEFORE_LOST, 1),
            grace_period=lost_after_s,
        )
