"""CSV, as databases and spreadsheets save it."""

import csv
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import msgspec

from core.errors import BadEventError
from core.events import Event
from core.files.lines import BadFileError, read_lines
from core.files.tables import Columns, Layout, T, spool_rows
from core.records import LIST_SEPARATOR
from core.values import show

_SEPARATORS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_EMPTY = frozenset(("", "NULL", r"\N"))


def read(file: BinaryIO, layout: Layout[T]) -> Iterator[T]:
    lines = _read_text(file)
    top = list(islice(lines, _HEADER_WITHIN_LINES))
    skipped, separator = _find_header(top, layout)
    rows = _read_rows(chain(top[skipped:], lines), separator, skipped)
    number, header = next(rows)
    columns = Columns(header, layout, f"line {number}")
    wanted, width = list(columns.index.items()), len(header)
    named = max(index for index, title in enumerate(header, 1) if title.strip())
    for number, cells in rows:
        if len(cells) < named or "".join(cells[width:]).strip():
            if not "".join(cells).strip():
                continue
            raise BadFileError(
                f"the header has {width} cells but the row that starts {show(cells[0])} has {len(cells)}."
                f" Give it every cell, and quote any that holds {separator!r}.",
                f"line {number}",
            )
        try:
            yield from layout.decode_row(
                {name: cell for name, i in wanted if (cell := cells[i].strip()) not in _EMPTY}
            )
        except BadEventError as error:
            # Files that were joined end to end repeat their header.
            if "".join(cells).strip() and cells[:width] != header:
                raise columns.locate(error, f"line {number}") from None


def _read_text(file: BinaryIO) -> Iterator[str]:
    for number, line in enumerate(read_lines(file), 1):
        try:
            yield line.removeprefix(BOM_UTF8).decode()
        except UnicodeDecodeError as error:
            place = f"line {number}, byte {error.start + 1}"
            raise BadFileError("the text is not UTF-8. Save the file as CSV UTF-8.", place) from None


def _find_header(lines: list[str], layout: Layout[T]) -> tuple[int, str]:
    """The line and the separator that give the most known columns. Lines above it are titles."""
    most, best = layout.least_columns - 1, None
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                if (count := len(set(filter(None, layout.names(cells))))) > most:
                    most, best = count, (index, separator)
    if not lines:
        raise BadFileError("the file is empty. Export it again.")
    if best is None:
        raise BadFileError(
            f"found no header with columns such as {layout.examples} (the file starts {show(lines[0])}). "
            + layout.advice
        )
    return best


def _read_rows(lines: Iterable[str], separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = skipped + 1
    try:
        for cells in reader:
            yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise BadFileError(f"not valid CSV ({error}). Look for a stray quote.", f"line {number}") from None


def write(file: BinaryIO, events: Iterable[Event]) -> None:
    with TemporaryDirectory() as folder, TextIOWrapper(file, encoding="utf-8", newline="") as text:
        spool = Path(folder, "rows.jsonl")
        columns = spool_rows(events, spool)
        writer = csv.writer(text)
        writer.writerow(columns)
        with spool.open("rb") as lines:
            for row in map(msgspec.json.decode, lines):
                writer.writerow([_cell(row[name]) if name in row else "" for name in columns])


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, list):
        return value
    if any(
        LIST_SEPARATOR in tag or tag.startswith("[") or tag.strip() != tag or tag in _EMPTY for tag in value
    ):
        return msgspec.json.encode(value).decode()
    return LIST_SEPARATOR.join(value)
