"""JSON Lines: each line is what a Kafka message would be."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from core.codec import encode
from core.errors import BadEventError
from core.events import Event
from core.files.lines import BadFileError, read_lines
from core.files.tables import Layout, T


def read(file: BinaryIO, layout: Layout[T]) -> Iterator[T]:
    decode = layout.decode
    for number, line in enumerate(read_lines(file), 1):
        try:
            yield from decode(line)
        except BadEventError as error:
            if text := line.removeprefix(BOM_UTF8).strip():
                raise BadFileError(f"{error}{_advice(text)}", f"line {number}") from None


def _advice(line: bytes) -> str:
    if line.startswith(b"[") or line == b"{":
        return ". JSON Lines has one whole object a line: `jq -c '.[]'` turns an array into that."
    if not line.startswith(b"{"):
        return ". A file is read as JSON Lines unless its name ends in .csv, .tsv or .parquet."
    return ""


def write(file: BinaryIO, events: Iterable[Event]) -> None:
    file.writelines(encode(event) + b"\n" for event in events)
