"""Parquet, through polars, which is imported only here and only when needed."""

import gzip
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import BinaryIO

from core.errors import BadEventError
from core.events import Event
from core.files.lines import BadFileError
from core.files.tables import Columns, Layout, T, spool_rows
from core.records import LIST_FIELDS, PRIVACY_FIELDS

_BATCH_ROWS = 16_384
_FLAGS = ("converted", "personalised", *(f"privacy.{name}" for name in PRIVACY_FIELDS if name != "tcf"))


def read(file: BinaryIO, layout: Layout[T]) -> Iterator[T]:
    with _polars_errors(), _seekable(file) as source:
        import polars as pl

        table = pl.scan_parquet(source)
        columns = Columns(table.collect_schema().names(), layout)
        if not columns.index:
            raise BadFileError(f"found no columns such as {layout.examples}. {layout.advice}")
        table = table.select(pl.nth(index).alias(name) for name, index in columns.index.items())
        # Some writers do not mark their text as text.
        table = table.cast({pl.Binary: pl.String})
        names = list(columns.index)
        batches = table.collect_batches(chunk_size=_BATCH_ROWS)
        for number, cells in enumerate((cells for batch in batches for cells in batch.iter_rows()), 1):
            row = {name: cell for name, cell in zip(names, cells, strict=True) if cell not in (None, "")}
            try:
                yield from layout.decode_row(row) if row else ()
            except BadEventError as error:
                raise columns.locate(error, f"row {number}") from None


def write(file: BinaryIO, events: Iterable[Event]) -> None:
    with _polars_errors(), TemporaryDirectory() as folder:
        import polars as pl

        types: dict[str, pl.DataType] = {
            **dict.fromkeys(("ts", "dwell_ms"), pl.Int64()),
            **dict.fromkeys(LIST_FIELDS, pl.List(pl.String)),
            **dict.fromkeys(_FLAGS, pl.Boolean()),
            "rating": pl.Float64(),
        }
        spool, table = Path(folder, "rows.jsonl"), Path(folder, "rows.parquet")
        schema = {name: types.get(name, pl.String()) for name in spool_rows(events, spool)}
        pl.scan_ndjson(spool, schema=schema).sink_parquet(table)
        with table.open("rb") as written:
            shutil.copyfileobj(written, file)


@contextmanager
def _polars_errors() -> Iterator[None]:
    try:
        from polars.exceptions import PanicException, PolarsError
    except ImportError:
        raise BadFileError("Parquet needs polars. Install clickwake[train].") from None
    try:
        yield
    # A time past the year 9999 is a ValueError or an OverflowError.
    except (PolarsError, PanicException, ValueError, OverflowError) as error:
        reason = str(error).partition("\n")[0]
        raise BadFileError(f"not usable as Parquet ({reason}). Export it again.") from None


@contextmanager
def _seekable(file: BinaryIO) -> Iterator[BinaryIO]:
    """Parquet is read from its end, which a gzip stream cannot do."""
    if not isinstance(file, gzip.GzipFile):
        yield file
        return
    with TemporaryFile() as plain:
        shutil.copyfileobj(file, plain)
        plain.seek(0)
        yield plain
