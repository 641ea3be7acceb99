"""Lines of a file, and faults at a place in it."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from core.errors import ClickwakeError
from core.messages import MAX_MESSAGE_BYTES


class BadFileError(ClickwakeError):
    """A fault at a `place` such as "line 3". Whoever opened the file adds its name."""

    def __init__(self, reason: str, place: str = "") -> None:
        super().__init__(reason)
        self.place = place


def read_lines(file: BinaryIO) -> Iterator[bytes]:
    """Lines with their ends, be those LF, CRLF or CR. An endless line is refused, not gathered."""
    return chain.from_iterable(_read_blocks(file))


def _read_blocks(file: BinaryIO) -> Iterator[list[bytes]]:
    rest = b""
    count = 0
    while block := file.read(MAX_MESSAGE_BYTES):
        *lines, rest = (rest + block).splitlines(keepends=True)
        yield lines
        count += len(lines)
        if len(rest) > MAX_MESSAGE_BYTES:
            reason = f"the line is longer than {MAX_MESSAGE_BYTES // 1024} KiB. Put one record on each line."
            raise BadFileError(reason, f"line {count + 1}")
    yield [rest] if rest else []
