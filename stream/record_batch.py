"""From columns of keys and values to Kafka's record batches, in version 2 of their format.

aiokafka's own builder takes one record a call, which costs more than all the rest of publishing it. So
`RecordBatch` stands in for it behind `send_batch`. That is private API, and aiokafka's version is pinned.
"""

import random
import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from aiokafka.record.util import calc_crc32c

from core.hashes import murmur2
from core.jit import compiled
from core.strings import Bytes, Integers, Strings, copy
from core.times import now_ms

# First offset, length of the rest, leader's epoch, version, checksum of the rest.
_UNCHECKED = struct.Struct(">qiibI")
# Attributes, last offset, first and last time, the producer's id, epoch and sequence, number of records.
_CHECKED = struct.Struct(">hiqqqhii")
_HEADER_BYTES = _UNCHECKED.size + _CHECKED.size
_BEFORE_LENGTH_BYTES = 12
_VERSION, _UNSET = 2, -1
# Four numbers of up to five bytes, and three zeros.
_RECORD_OVERHEAD_BYTES = 23
# Under the 1 MB that a broker accepts by default.
_BATCH_BYTES = 900_000

Column = Sequence[bytes | None] | Strings


class Records(NamedTuple):
    keys: Column
    values: Column


class RecordBatch:
    def __init__(self, keys: Strings, values: Strings, ts: int) -> None:
        self._count, self._ts = len(keys), ts
        self._producer = _UNSET, _UNSET, 0
        self._data = _write(keys.data, keys.start, keys.size, values.data, values.start, values.size).data

    def record_count(self) -> int:
        return self._count

    def size(self) -> int:
        return len(self._data)

    def close(self) -> None:
        """It is never open."""

    def closed(self) -> bool:
        return True

    def _set_producer_state(self, producer_id: int, producer_epoch: int, base_sequence: int) -> None:
        self._producer = producer_id, producer_epoch, base_sequence

    def _build(self) -> memoryview:
        data, count, ts = self._data, self._count, self._ts
        _CHECKED.pack_into(data, _UNCHECKED.size, 0, count - 1, ts, ts, *self._producer, count)
        checksum = calc_crc32c(data[_UNCHECKED.size :])
        _UNCHECKED.pack_into(data, 0, 0, len(data) - _BEFORE_LENGTH_BYTES, _UNSET, _VERSION, checksum)
        return data


def key_partitions(keys: Column, partitions: int) -> Integers:
    """Where Kafka's Java client would put each key. Those without one go to one partition at random."""
    keys = Strings.of(keys)
    return _partitions(keys.data, keys.start, keys.size, partitions, random.randrange(partitions))


def record_batches(records: Records, partitions: int) -> Iterator[tuple[int, RecordBatch]]:
    """Each with its partition, in the order that they must be sent."""
    keys, values = map(Strings.of, records)
    chosen = key_partitions(keys, partitions)
    order = np.argsort(chosen, kind="stable")
    chosen, keys, values, ts = chosen[order], keys.take(order), values.take(order), now_ms()
    cuts = _cuts(chosen, keys.size + values.size + _RECORD_OVERHEAD_BYTES)
    for first, stop in pairwise(cuts):
        rows = slice(first, stop)
        yield int(chosen[first]), RecordBatch(keys.take(rows), values.take(rows), ts)


@compiled
def _partitions(data: Bytes, start: Integers, size: Integers, partitions: int, keyless: int) -> Integers:
    chosen = np.full(len(start), keyless)
    for row in range(len(start)):
        if size[row] > 0:
            chosen[row] = (murmur2(data, start[row], start[row] + size[row]) & 0x7FFFFFFF) % partitions
    return chosen


@compiled
def _cuts(partitions: Integers, sizes: Integers) -> list[int]:
    """The rows that bound each batch: it has one partition, and is too large only if its one record is."""
    cuts, filled = [0], 0
    for row, size in enumerate(sizes):
        if row and (partitions[row] != partitions[row - 1] or filled + size > _BATCH_BYTES):
            cuts.append(row)
            filled = 0
        filled += size
    cuts.append(len(sizes))
    return cuts


@compiled
def _write(
    keys: Bytes, key_at: Integers, key_size: Integers, values: Bytes, value_at: Integers, value_size: Integers
) -> Bytes:
    """The records, behind room for the header. Kafka too gives None a size of -1."""
    room = _HEADER_BYTES
    for row in range(len(key_at)):
        room += max(key_size[row], 0) + max(value_size[row], 0) + _RECORD_OVERHEAD_BYTES
    out, at = np.empty(room, np.uint8), _HEADER_BYTES
    for row in range(len(key_at)):
        length = 3 + _width(row)
        for size in (key_size[row], value_size[row]):
            length += _width(size) + max(size, 0)
        # Its length, no attributes, the batch's own time, and its place in the batch.
        for number in (length, 0, 0, row):
            at = _varint(number, out, at)
        at = copy(keys, key_at[row], key_size[row], out, _varint(key_size[row], out, at))
        at = copy(values, value_at[row], value_size[row], out, _varint(value_size[row], out, at))
        at = _varint(0, out, at)  # No headers.
    return out[:at]


@compiled
def _varint(number: int, out: Bytes, at: int) -> int:
    width, zigzag = _width(number), number << 1 ^ number >> 63
    for byte in range(width):
        out[np.uint64(at + byte)] = zigzag >> 7 * byte & 0x7F | (byte < width - 1) << 7
    return at + width


@compiled
def _width(number: int) -> int:
    width = 1
    while number >= 1 << 7 * width - 1:
        width += 1
    return width
