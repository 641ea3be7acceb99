"""The archive's folder or bucket: immutable Parquet files, and the manifest that says which of them count.

manifests/000000000007.json                 the highest number is in force
events/day=2026-01-01/7-RANDOM.parquet      written for manifest 7
predictions/, voids/, standings/            likewise

A change is one exclusive write of the next manifest, so rows and the offsets behind them appear together.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Literal
from uuid import uuid4

import fsspec
import msgspec
import polars as pl
from fsspec.implementations.local import LocalFileSystem

from core.errors import ClickwakeError, OutageError
from core.folder import exclusively, masked

FORMAT = 1
Table = Literal["events", "predictions", "voids", "standings"]

_KEPT_MANIFESTS = 8
_MANIFEST = re.compile(r"manifests/(\d{12})\.json$")
_WRITTEN_FOR = re.compile(r"/(\d+)-[0-9a-f]{32}\.(parquet|draft)$")


class Part(msgspec.Struct, frozen=True):
    table: Table
    day: str
    name: str
    rows: int
    size_bytes: int
    """In memory."""
    first_ms: int
    last_ms: int
    archived_ms: int

    @property
    def path(self) -> str:
        return f"{self.table}/day={self.day}/{self.name}"


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    number: int = 0
    secret: str = ""
    """The fingerprint of the secret that made the pseudonyms."""
    parts: tuple[Part, ...] = ()
    offsets: dict[str, int] = {}
    """The next to archive, by `topic/partition`."""
    recent_ms: dict[str, list[int]] = {}
    """The times of the last events archived, by `topic/partition`."""
    watermark_ms: int | None = None
    purged: int = 0
    """No file holds a row barred by a standing whose `batch` is up to this."""
    only_agreed: bool = False
    """Whether opt-in has been applied to every file."""

    def of(self, table: Table, from_ms: int | None = None, until_ms: int | None = None) -> list[Part]:
        """The parts that may have rows in that span."""
        return [
            part
            for part in self.parts
            if part.table == table
            and (from_ms is None or part.last_ms >= from_ms)
            and (until_ms is None or part.first_ms < until_ms)
        ]


class _Versioned(msgspec.Struct):
    format: int


class SupersededError(ClickwakeError):
    """A later manifest exists. Start again from it."""


class Store:
    def __init__(self, location: str) -> None:
        self._masked = partial(masked, location=location)
        try:
            self._fs, root = fsspec.url_to_fs(location, use_listings_cache=False)
        # Some backends connect at once, and each raises its own client's errors.
        except Exception as error:
            raise ClickwakeError(self._masked(f"Cannot open the archive {location}: {error}")) from None
        self._root = root.rstrip("/")
        self._local = isinstance(self._fs, LocalFileSystem)
        self.location = self._root if self._local else self._masked(location)
        """Fit to print: a folder's whole path, or a URL without its credentials."""

    def latest(self) -> Manifest:
        """Number 0 if nothing was ever written."""
        while number := max(self._numbers(), default=0):
            with suppress(FileNotFoundError):
                return self._manifest(number)
        return Manifest()

    def commit(self, manifest: Manifest) -> None:
        with suppress(FileExistsError):
            self._create(_manifest_path(manifest.number), msgspec.json.encode(manifest), manifest.number)
            numbers = self._numbers()
            # The number may have been free only because it is so old that its manifest was deleted.
            if max(numbers) == manifest.number:
                self.delete(_manifest_path(old) for old in sorted(numbers)[:-_KEPT_MANIFESTS])
                return
        raise SupersededError(f"Another archiver has written to {self.location}.")

    def read(self, part: Part, seen_in: Manifest, columns: list[str] | None = None) -> pl.DataFrame:
        path = f"{self._root}/{part.path}"
        try:
            with self._reaching():
                source = path if self._local else self._fs.cat_file(path)
            return pl.read_parquet(source, columns=columns, glob=False)
        except (OSError, pl.exceptions.PolarsError) as error:
            latest = self.latest()
            if latest.number > seen_in.number and part not in latest.parts:
                raise SupersededError(f"{part.path} in {self.location} was replaced.") from None
            raise ClickwakeError(
                f"{part.path} in the archive {self.location} is missing or damaged "
                f"({self._masked(str(error))}). Restore it from a backup."
            ) from None

    def write(self, table: Table, day: str, rows: pl.DataFrame, number: int, archived_ms: int) -> Part:
        """The part counts only once manifest `number` lists it."""
        rows.write_parquet(buffer := BytesIO(), compression_level=1)
        content, name = buffer.getvalue(), f"{number}-{uuid4().hex}.parquet"
        first_ms, last_ms = rows.select(first=pl.min("ts"), last=pl.max("ts")).row(0)
        part = Part(table, day, name, len(rows), int(rows.estimated_size()), first_ms, last_ms, archived_ms)
        self._create(part.path, content, number)
        return part

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError), self._reaching():
                self._fs.rm_file(f"{self._root}/{path}")

    def sweep(self, manifest: Manifest) -> None:
        """Delete what crashes left. A file that its own manifest did not list, no later one can."""
        with self._reaching():
            found = {path.removeprefix(f"{self._root}/") for path in self._fs.find(self._root)}
        self.delete(
            path
            for path in found - {part.path for part in manifest.parts}
            if (match := _WRITTEN_FOR.search(path)) and int(match[1]) <= manifest.number
        )

    def _numbers(self) -> list[int]:
        with suppress(FileNotFoundError), self._reaching():
            folder = f"{self._root}/manifests"
            # fsspec looks at each local file that it lists, and fails if one has just gone.
            paths = map(str, Path(folder).iterdir()) if self._local else self._fs.ls(folder, detail=False)
            return [int(match[1]) for match in map(_MANIFEST.search, paths) if match]
        return []

    def _manifest(self, number: int) -> Manifest:
        path = _manifest_path(number)
        with self._reaching():
            content = self._fs.cat_file(f"{self._root}/{path}")
        try:
            if msgspec.json.decode(content, type=_Versioned).format > FORMAT:
                raise ClickwakeError(
                    f"A newer Clickwake wrote the archive {self.location}. Upgrade this one."
                )
            return msgspec.json.decode(content, type=Manifest)
        except msgspec.DecodeError as error:
            raise ClickwakeError(
                f"{path} in the archive {self.location} is damaged ({error}). Restore it from a backup."
            ) from None

    def _create(self, path: str, content: bytes, number: int) -> None:
        """Whole or not at all, and never over another file."""
        try:
            with self._reaching():
                if self._local:
                    _link_into_place(Path(self._root, path), content, number)
                else:
                    with exclusively():
                        self._fs.pipe_file(f"{self._root}/{path}", content, mode="create")
        except FileNotFoundError as error:
            raise self._outage(error) from None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, FileExistsError):
            raise
        # Each of fsspec's backends raises its own client's errors.
        except Exception as error:
            raise self._outage(error) from None

    def _outage(self, error: Exception) -> OutageError:
        return OutageError("storage", f"{self.location}: {self._masked(str(error))}")


def _manifest_path(number: int) -> str:
    return f"manifests/{number:012}.json"


def _link_into_place(path: Path, content: bytes, number: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{number}-{uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
