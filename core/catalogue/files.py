"""Ads and products from files, under the names that people give their columns."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Generic

import msgspec

from core import files, values
from core.ads import Ad, Product
from core.catalogue.items import Item
from core.messages import parse_message
from core.records import BadFieldError, Record, read_field, unflatten
from core.times import read_time

# Where a file has several of a field's names, the first here is read.
_NAMES = {
    Ad: {
        "id": "id ad adid creativeid",
        "campaign": "campaign campaignid campaignname",
        "text": "text adtext title headline",
        "keywords": "keywords keyword",
        "categories": "categories category",
        "starts": "starts start startdate starttime startsat",
        "ends": "ends end enddate endtime endsat",
        "paused": "paused",
        "active": "active enabled",
    },
    Product: {
        "id": "id item itemid product productid sku",
        "title": "title name productname",
        "categories": "categories category",
        "paused": "paused",
        "active": "active enabled",
    },
}


def _read_date(value: object) -> int:
    try:
        return read_time(value)
    except ValueError as error:
        raise ValueError(f"{error}; write it like 2026-01-31") from None


_READERS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(("id", "campaign"), values.read_id),
    **dict.fromkeys(("text", "title"), values.read_long_text),
    **dict.fromkeys(("keywords", "categories"), values.read_tags),
    **dict.fromkeys(("starts", "ends"), _read_date),
    **dict.fromkeys(("paused", "active"), values.read_flag),
}
_WORD_BREAK = re.compile(r"[\s_-]+")


def read_ads(paths: Iterable[Path]) -> list[Ad]:
    """Raises ClickwakeError, with the file and the line, at the first bad row."""
    return _Reader(Ad, "id, campaign and text").read(paths)


def read_products(paths: Iterable[Path]) -> list[Product]:
    return _Reader(Product, "id and title").read(paths)


class _Reader(Generic[Item]):
    def __init__(self, kind: type[Item], examples: str) -> None:
        self._kind: type[Item] = kind
        self._examples = examples
        self._spellings = {field: names.split() for field, names in _NAMES[kind].items()}
        self._required = [field.name for field in msgspec.structs.fields(kind) if field.required]
        self._seen: dict[str, Item] = {}

    def read(self, paths: Iterable[Path]) -> list[Item]:
        layout = files.Layout(
            self._decode,
            lambda row: self._build(unflatten(row)),
            self._names,
            self._examples,
            advice="Name its columns so.",
        )
        return list(files.read(paths, layout))

    def _names(self, header: Sequence[str]) -> list[str | None]:
        folded = [_WORD_BREAK.sub("", title.casefold()) for title in header]
        fields = {
            next((name for name in names if name in folded), None): field
            for field, names in self._spellings.items()
        }
        return [fields.get(title) for title in folded]

    def _decode(self, line: bytes) -> Sequence[Item]:
        record = parse_message(line)
        named = zip(self._names(list(record)), record.values(), strict=True)
        return self._build({name: value for name, value in named if name and not values.is_absent(value)})

    def _build(self, record: Record) -> Sequence[Item]:
        """The item, unless it only repeats an earlier one."""
        fields: Record = {name: read_field(name, _READERS[name], value) for name, value in record.items()}
        for name in self._required:
            if name not in fields:
                raise BadFieldError(name, "is missing or empty")
        if not fields.pop("active", True):
            fields["paused"] = True
        if "ends" in fields and fields["ends"] <= fields.get("starts", 0):
            raise BadFieldError("ends", "must be after `starts`. A date alone means the start of that day")
        item = self._kind(**fields)
        earlier = self._seen.setdefault(item.id, item)
        if earlier != item:
            raise BadFieldError(
                "id", f"repeats {values.show(item.id)} with other values. Keep one row for it"
            )
        return [item] if earlier is item else []
