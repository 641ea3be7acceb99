"""A column of byte strings in one buffer, so that a batch costs no Python object for each of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.jit import compiled

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

# The size of a string that is None.
ABSENT = -1


@dataclass(frozen=True)
class Strings:
    """String `i` is the `size[i]` bytes of `data` from `start[i]` on. They may overlap, and leave gaps."""

    data: Bytes
    start: Integers
    size: Integers

    @classmethod
    def of(cls, strings: "Sequence[bytes | bytearray | None] | Strings") -> "Strings":
        if isinstance(strings, Strings):
            return strings
        size = np.array([ABSENT if own is None else len(own) for own in strings], np.int64)
        return cls(np.frombuffer(bytearray().join(filter(None, strings)), np.uint8), _starts(size)[:-1], size)

    @classmethod
    def of_rows(cls, array: NDArray[Any]) -> "Strings":
        """Each row's own bytes."""
        data = np.ascontiguousarray(array).view(np.uint8).ravel()
        width = len(data) // max(len(array), 1)
        return cls(data, np.arange(len(array)) * width, np.full(len(array), width))

    @classmethod
    def of_lines(cls, text: bytes | bytearray) -> "Strings":
        """Each line, without the newline that must end it."""
        data = np.frombuffer(bytearray(text), np.uint8)
        end = np.flatnonzero(data == ord("\n"))
        start = np.append(0, end + 1)[:-1]
        return cls(data, start, end - start)

    def __len__(self) -> int:
        return len(self.size)

    def __iter__(self) -> Iterator[bytes | None]:
        sized = zip(self.filled(), self.size.tolist(), strict=True)
        return (None if size == ABSENT else own for own, size in sized)

    def filled(self) -> Iterator[bytes]:
        """Each in turn, and empty for None."""
        data, ends = self.data.data, self.start + np.maximum(self.size, 0)
        return (
            data[start:end].tobytes() for start, end in zip(self.start.tolist(), ends.tolist(), strict=True)
        )

    def take(self, rows: NDArray[Any] | slice) -> "Strings":
        return Strings(self.data, self.start[rows], self.size[rows])

    def without(self, first: int = 0, last: int = 0) -> "Strings":
        """Each less its `first` and `last` bytes. One that is too short, or None, becomes empty."""
        return Strings(self.data, self.start + first, np.maximum(self.size - (first + last), 0))

    def runs(self, bounds: Integers) -> "Strings":
        """Strings `bounds[i]` to `bounds[i + 1]` as one. They must lie end to end, as `join` leaves them."""
        edges = np.append(self.start, len(self.data))[bounds]
        return Strings(self.data, edges[:-1], edges[1:] - edges[:-1])


def join(*parts: Strings | bytes) -> Strings:
    """Row by row, one part after another. Plain bytes go into every row, and None adds nothing."""
    # Numpy would stretch a column of one, and the compiled code would then read past its end.
    if len({len(part) for part in parts if not isinstance(part, bytes)}) != 1:
        raise ValueError("the parts must include columns, all of one length")
    size: Any = sum(len(part) if isinstance(part, bytes) else np.maximum(part.size, 0) for part in parts)
    starts = _starts(size)
    data, ends = np.empty(starts[-1], np.uint8), starts[:-1].copy()
    for part in parts:
        if isinstance(part, bytes):
            _repeat(np.frombuffer(part, np.uint8), data, ends)
        else:
            _extend(part.data, part.start, part.size, data, ends)
    return Strings(data, starts[:-1], size)


def stack(columns: Iterable[Strings]) -> Strings:
    """One column after another."""
    filled = [column for column in columns if len(column)]
    if len(filled) < 2:
        return filled[0] if filled else Strings.of([])
    starts, before = [], 0
    for column in filled:
        starts.append(column.start + before)
        before += len(column.data)
    return Strings(
        np.concatenate([column.data for column in filled]),
        np.concatenate(starts),
        np.concatenate([column.size for column in filled]),
    )


@compiled
def copy(data: Bytes, start: int, size: int, out: Bytes, at: int) -> int:
    """Write one string at `at`, and return where it ends."""
    # Unsigned indices need no check for counting from the end, so this loop is vectorized.
    for i in range(size):
        out[np.uint64(at + i)] = data[np.uint64(start + i)]
    return at + max(size, 0)


@compiled
def _starts(size: Integers) -> Integers:
    """Where each starts when they lie end to end, and where the last one ends."""
    starts = np.zeros(len(size) + 1, np.int64)
    for row in range(len(size)):
        starts[row + 1] = starts[row] + max(size[row], 0)
    return starts


@compiled
def _extend(data: Bytes, start: Integers, size: Integers, out: Bytes, ends: Integers) -> None:
    for row in range(len(ends)):
        ends[row] = copy(data, start[row], size[row], out, ends[row])


@compiled
def _repeat(data: Bytes, out: Bytes, ends: Integers) -> None:
    for row in range(len(ends)):
        ends[row] = copy(data, 0, len(data), out, ends[row])
