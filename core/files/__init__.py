"""Events and other records in files: JSON Lines, CSV and Parquet, gzipped or not."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, cast

from core.codec import Codec
from core.errors import ClickwakeError
from core.events import Event
from core.files import delimited, json_lines, parquet
from core.files.lines import BadFileError
from core.files.tables import Layout, T, event_layout

__all__ = ["Layout", "read", "read_events", "write_events"]

_FORMATS: dict[str, ModuleType] = {
    ".jsonl": json_lines,
    ".ndjson": json_lines,
    ".json": json_lines,
    ".csv": delimited,
    ".parquet": parquet,
}
_ALSO_READ: dict[str, ModuleType] = {".tsv": delimited, ".pq": parquet}


def read(paths: Iterable[Path], layout: Layout[T]) -> Iterator[T]:
    """Stream the records in files, in file order. Raises ClickwakeError at the first bad row.

    The name tells the format. Any other name, a pipe's for one, means JSON Lines.
    """
    for path in paths:
        with _open(path, "rb") as file:
            yield from (_FORMATS | _ALSO_READ).get(_suffix(path), json_lines).read(file, layout)


def read_events(paths: Iterable[Path], codec: Codec) -> Iterator[Event]:
    return read(paths, event_layout(codec))


def write_events(path: Path, events: Iterable[Event]) -> None:
    """Write events, in bounded memory, in the format that the file's name tells."""
    if _suffix(path) not in _FORMATS:
        raise ClickwakeError(f"{path}: end the name in one of {', '.join(_FORMATS)}, with or without .gz.")
    with _open(path, "wb") as file:
        _FORMATS[_suffix(path)].write(file, events)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _open(path: Path, mode: str) -> Iterator[BinaryIO]:
    """Open a file, and put its name on whatever goes wrong with it."""
    try:
        gzipped = path.suffix.lower() == ".gz"
        with gzip.GzipFile(path, mode, compresslevel=6, mtime=0) if gzipped else path.open(mode) as file:
            yield cast(BinaryIO, file)
    except BadFileError as error:
        raise ClickwakeError(f"{path}{', ' if error.place else ''}{error.place}: {error}") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ClickwakeError(f"{path}: not a whole gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise ClickwakeError(f"{path}: {error.strerror or error}.") from None
