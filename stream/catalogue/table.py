"""Rows that are looked up by a 64-bit hash, many at a time, and that move to disk once no more are added."""

import mmap
from collections.abc import Sequence
from itertools import accumulate
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.errors import ClickwakeError
from core.jit import compiled
from core.steps import Indices

Keys = NDArray[np.uint64]
Rows = NDArray[Any]

_MARK_BITS = 16
# Once rounded, four to eight. Fewer would take more memory, and more would take longer to search.
_ROWS_A_BUCKET = 8


class Table:
    """Its rows have a field `key`, which several may share."""

    def __init__(self, row: np.dtype[Any]) -> None:
        self.rows: Rows = np.empty(0, row)
        self._keys: Keys = np.empty(0, np.uint64)
        self._index: tuple[np.uint64, NDArray[np.uint32], NDArray[np.uint16]] | None = None

    def add(self, rows: Rows) -> None:
        if len(rows):
            rows = rows[rows["key"].argsort()]
            at = self._keys.searchsorted(rows["key"])
            self._keys = np.insert(self._keys, at, rows["key"])
            # As plain bytes, which numpy copies many times as fast as fields.
            plain = f"V{rows.itemsize}"
            self.rows = np.insert(self.rows.view(plain), at, rows.view(plain)).view(rows.dtype)

    def seal(self, spilled: Rows) -> None:
        """Use this copy of the rows. What stays in memory, three bytes a row, turns most other keys away."""
        bucket_bits = (len(spilled) // _ROWS_A_BUCKET).bit_length()
        shift = np.uint64(64 - bucket_bits - _MARK_BITS)
        heads = (self._keys >> shift).astype(np.int64)
        sizes = np.bincount(heads >> _MARK_BITS, minlength=1 << bucket_bits)
        self._index = shift, np.append(0, sizes.cumsum()).astype(np.uint32), heads.astype(np.uint16)
        self.rows, self._keys = spilled, np.empty(0, np.uint64)

    def find(self, keys: Keys) -> tuple[Indices, Indices]:
        """For each match, its place among `keys` and among the rows. Sorted keys are found sooner."""
        if self._index is None:
            starts, ends = self._keys.searchsorted(keys), self._keys.searchsorted(keys, "right")
            asked = np.flatnonzero(ends > starts)
            starts, ends = starts[asked], ends[asked]
        else:
            asked, starts, ends = _marked(keys, *self._index)
        counts = ends - starts
        asked, places = (
            asked.repeat(counts),
            np.arange(counts.sum()) + (ends - counts.cumsum()).repeat(counts),
        )
        same = self.rows["key"][places] == keys[asked]
        return asked[same], places[same]


@compiled
def _marked(
    keys: Keys, shift: np.uint64, bounds: NDArray[np.uint32], marks: NDArray[np.uint16]
) -> tuple[Indices, Indices, Indices]:
    """The keys that some rows begin as, and the bounds of those. A key's head is its bucket, then a mark."""
    found, count = np.empty((3, len(keys)), np.int64), 0
    for asked in range(len(keys)):
        head = np.int64(keys[asked] >> shift)
        bucket, mark = head >> _MARK_BITS, np.uint16(head)
        own, below, same = marks[bounds[bucket] : bounds[bucket + 1]], 0, 0
        for other in own:
            below += other < mark
            same += other == mark
        if same:
            start = bounds[bucket] + below
            found[0, count], found[1, count], found[2, count] = asked, start, start + same
            count += 1
    return found[0, :count], found[1, :count], found[2, :count]


def spill(arrays: Sequence[Rows]) -> list[Rows]:
    """Copies in a temporary file that has no name, and that goes with the last of them."""
    if not any(map(len, arrays)):
        return list(arrays)
    try:
        with TemporaryFile() as file:
            file.writelines(array.view(np.uint8).data for array in arrays)
            file.flush()
            mapped = mmap.mmap(file.fileno(), 0)
    except OSError as error:
        raise ClickwakeError(
            f"Cannot keep recent events in a temporary file: {error}. Point TMPDIR at a disk with room, or "
            "lower catalogue.max_remembered."
        ) from None
    mapped.madvise(mmap.MADV_RANDOM)
    offsets = accumulate((array.nbytes for array in arrays), initial=0)
    return [
        np.ndarray(array.shape, array.dtype, mapped, at) for array, at in zip(arrays, offsets, strict=False)
    ]
