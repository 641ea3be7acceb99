"""What CSV and Parquet share: column names, and events as flat rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from core.codec import Codec
from core.errors import BadEventError
from core.events import Event
from core.files.lines import BadFileError
from core.mapping import Mapping
from core.records import FIELDS, GROUP_FIELDS, BadFieldError, Record
from core.values import show

T = TypeVar("T")

_WORD_BREAK = re.compile(r"[\s_-]+")


@dataclass(frozen=True)
class Layout(Generic[T]):
    """What a file holds. Both ways to decode raise BadEventError."""

    decode: Callable[[bytes], Sequence[T]]
    decode_row: Callable[[Record], Sequence[T]]
    names: Callable[[Sequence[str]], list[str | None]]
    """For each column of a header, its name in a row, or None if it is not read."""
    examples: str
    advice: str
    """Columns to look for, and what to do about a table that has none."""
    least_columns: int = 1
    """The fewest known names that make a line the header."""
    mapped: Sequence[str] = ()
    sources: dict[str, str] = field(default_factory=dict)
    """The columns that a mapping names, and the one behind each field."""


def event_layout(codec: Codec) -> Layout[Event]:
    mapping = codec.mapping
    return Layout(
        codec.decode,
        codec.decode_row,
        partial(_known_names, mapping=mapping),
        examples="type, id and ts",
        advice="Add them, or name the file's own columns in a mapping.",
        least_columns=2,  # One match alone may be a value, such as "rating".
        mapped=_paths(mapping),
        sources=mapping.fields,
    )


def _fold(name: str) -> str:
    return _WORD_BREAK.sub("_", name.strip().casefold())


def _paths(mapping: Mapping) -> list[str]:
    return [*filter(None, mapping.fields.values()), *mapping.distinct_by]


def _known_names(header: Sequence[str], mapping: Mapping) -> list[str | None]:
    paths = _paths(mapping)
    wanted = [*FIELDS, *(path.partition(".")[0] for path in paths), *paths]
    titles = [title.strip() for title in header]
    respelled = {_fold(name): name for name in wanted if name not in titles}
    return [title if title in wanted else respelled.get(_fold(title)) or _part(title) for title in titles]


def _part(title: str) -> str | None:
    group, _, key = title.partition(".")
    if not key or group.lower() not in GROUP_FIELDS:
        return None
    # A context key keeps its case, unless the prefix shows that the whole header's was changed.
    return title if group == "context" else title.lower()


class Columns:
    """A table's header, checked: where each column that is read is."""

    def __init__(self, header: Sequence[str], layout: Layout[T], place: str = "") -> None:
        self._header = header
        self._sources = layout.sources
        self.index: dict[str, int] = {}
        for index, name in enumerate(layout.names(header)):
            if name in self.index:
                raise BadFileError(f"two columns are named {show(name)}. Rename or remove one.", place)
            if name is not None:
                self.index[name] = index
        # A log of one type has all its mapped columns, so a missing one is a misspelling.
        if "type" not in layout.sources and "type" not in self.index:
            for path in layout.mapped:
                if path not in self.index and path.partition(".")[0] not in self.index:
                    raise BadFileError(f"the mapping names a column `{path}`, but there is none.", place)

    def locate(self, error: BadEventError, place: str) -> BadFileError:
        """A row's fault, with the column that it came from."""
        path = error.path if isinstance(error, BadFieldError) else error.field
        for name in (self._sources.get(path), path, error.field):
            if name in self.index:
                index = self.index[name]
                return BadFileError(str(error), f"{place}, column {index + 1} ({show(self._header[index])})")
        return BadFileError(str(error), place)


def spool_rows(events: Iterable[Event], path: Path) -> list[str]:
    """Write events as flat JSON rows and return their columns, which only the last event settles."""
    seen = {"type", "id", "ts"}
    with path.open("wb") as spool:
        for event in events:
            row = msgspec.to_builtins(event)
            for group in GROUP_FIELDS:
                if group in row:
                    row.update({f"{group}.{key}": value for key, value in row.pop(group).items()})
            seen.update(row)
            spool.write(msgspec.json.encode(row) + b"\n")
    return sorted(seen, key=lambda name: (FIELDS.index(name.partition(".")[0]), name))
