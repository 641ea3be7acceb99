"""Small files in a local folder or a bucket, through fsspec."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from typing import TypeVar
from uuid import uuid4

import fsspec
import msgspec

from core.errors import ClickwakeError

FORMAT = 1

# A URL's user and password, and its query, where a signature may be.
_CREDENTIALS = re.compile(r"(?<=://).+(?=@)|(?<=\?)\w+=.+")


def masked(text: str, location: str) -> str:
    """The text without the credentials that `location` may hold."""
    for credential in _CREDENTIALS.findall(location) if "://" in location else ():
        text = text.replace(credential, "***")
    return text


@contextmanager
def exclusively() -> Iterator[None]:
    """Turns a bucket's refusal of a conditional write into FileExistsError. s3fs does so for AWS alone."""
    try:
        yield
    except OSError as error:
        if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") == "PreconditionFailed":
            raise FileExistsError from error
        raise


class CorruptError(ClickwakeError):
    """The store answered, but what it holds cannot be used."""


class Document(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT


Kind = TypeVar("Kind", bound=Document)


class Folder:
    """A file that is missing reads as None. Any other failure is a `ClickwakeError`."""

    def __init__(self, location: str, title: str) -> None:
        self._masked = partial(masked, location=location)
        self.location = self._masked(location)
        """Fit to print: a URL's credentials are left out."""
        self._title = f"{title} {self.location}"
        with self._storage("open"):
            self._fs, self._root = fsspec.url_to_fs(location)

    @property
    def url(self) -> str:
        """The same wherever the process started."""
        return self._masked(self._fs.unstrip_protocol(self._root))

    def within(self, name: str) -> "Folder":
        inner = copy(self)
        path, mark, query = (
            self.location.partition("?") if "://" in self.location else (self.location, "", "")
        )
        inner.location, inner._root = f"{path.rstrip('/')}/{name}{mark}{query}", self._path(name)
        inner._title = self._title.removesuffix(self.location) + inner.location
        return inner

    def names(self, folder: str = "") -> list[str]:
        with self._storage("read"), suppress(FileNotFoundError):
            self._fs.invalidate_cache()
            paths = self._fs.ls(self._path(folder), detail=False)
            return [path.rstrip("/").rpartition("/")[2] for path in paths]
        return []

    def numbers(self, folder: str = "") -> list[int]:
        """The names that are numbers, rising."""
        return sorted(int(name) for name in self.names(folder) if name.isdecimal())

    def get(self, name: str) -> bytes | None:
        with self._storage("read"), suppress(FileNotFoundError):
            self._fs.invalidate_cache()
            return bytes(self._fs.cat_file(self._path(name)))
        return None

    def age_s(self, name: str) -> float | None:
        """The time since the file was last written."""
        with self._storage("read"), suppress(FileNotFoundError):
            self._fs.invalidate_cache()
            return float(time.time() - self._fs.modified(self._path(name)).timestamp())
        return None

    def put(self, name: str, content: bytes) -> None:
        """A reader finds the old content or the new, never a part."""
        with self._storage("write"):
            path = self._place(name)
            draft = f"{path}.{uuid4().hex}"
            self._fs.pipe_file(draft, content)
            self._fs.mv(draft, path)

    def claim(self, name: str) -> bool:
        """Create a file. Of all who try, one succeeds."""
        with self._storage("write"):
            path = self._place(name)
            with suppress(FileExistsError):
                with exclusively(), self._fs.open(path, "xb") as file:
                    # s3fs writes an empty file without the condition that it is new.
                    file.write(b"claimed")
                return True
        return False

    def remove(self, name: str) -> None:
        with self._storage("write"), suppress(FileNotFoundError):
            self._fs.rm_file(self._path(name))

    def read(self, name: str, kind: type[Kind]) -> Kind | None:
        if (content := self.get(name)) is None:
            return None
        try:
            if msgspec.json.decode(content, type=Document).format <= FORMAT:
                return msgspec.json.decode(content, type=kind)
        except ValueError as error:
            raise CorruptError(f"{name} in {self._title} is corrupt: {error}") from None
        raise ClickwakeError(f"A newer Clickwake wrote {self._title}. Upgrade to read it.")

    def write(self, name: str, document: Document) -> None:
        self.put(name, msgspec.json.encode(document))

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _place(self, name: str) -> str:
        path = self._path(name)
        # A bucket has no folders, and s3fs would create one whose name was mistyped.
        if "s3" not in self._fs.protocol:
            self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        return path

    @contextmanager
    def _storage(self, verb: str) -> Iterator[None]:
        """Each kind of store raises errors of its own, and they may quote the URL."""
        try:
            yield
        except Exception as error:
            cause = self._masked(str(error) or type(error).__name__)
            raise ClickwakeError(f"Cannot {verb} {self._title}: {cause}") from None
