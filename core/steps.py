"""A step of a user's history, packed into little-endian 32-bit words.

The same bytes are stored in Redis, sent to Triton and trained on. They hold hashes of raw values
rather than vocabulary indices, so a new model needs no rewrite.

    word 0      kind, number of categories, number of context entries, converted (a byte each)
    words 1-2   ts
    words 3-4   hash of the event's id
    then, for a browse       its categories
          for an impression  ad, campaign, its categories, its context entries
          for a click        hash of the impression's id (two words), dwell_ms

The compiled readers take the words and the position `at` which a step starts.
"""

import struct

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_digest

from core.jit import compiled

Words = NDArray[np.uint32]
Indices = NDArray[np.int64]
Times = NDArray[np.int64]

BROWSE, IMPRESSION, CLICK = 0, 1, 2
UNKNOWN_DWELL_MS = 2**32 - 1

_CLICK = struct.Struct("<BBBBqQQI")
_FIXED_WORDS = (5, 7, 8)


def tag(text: str) -> int:
    """The word that stands for an ad, a campaign or a category."""
    return int.from_bytes(xxh32_digest(text.encode()), "little")


@compiled
def _int64(words: Words, at: int) -> int:
    return np.int64(words[at]) | np.int64(words[at + 1]) << 32  # type: ignore[return-value]


@compiled
def _byte(words: Words, at: int, byte: int) -> int:
    return np.int64(words[at]) >> 8 * byte & 0xFF  # type: ignore[return-value]


@compiled
def kind(words: Words, at: int) -> int:
    return _byte(words, at, 0)


@compiled
def ts(words: Words, at: int) -> int:
    return _int64(words, at + 1)


@compiled
def identity(words: Words, at: int) -> int:
    return _int64(words, at + 3)


@compiled
def clicked(words: Words, at: int) -> int:
    """The `identity` of a click's impression."""
    return _int64(words, at + 5)


@compiled
def dwell_ms(words: Words, at: int) -> int:
    """A click's, or `UNKNOWN_DWELL_MS`."""
    return np.int64(words[at + 7])  # type: ignore[return-value]


@compiled
def ad(words: Words, at: int) -> int:
    return np.int64(words[at + 5])  # type: ignore[return-value]


@compiled
def campaign(words: Words, at: int) -> int:
    return np.int64(words[at + 6])  # type: ignore[return-value]


@compiled
def categories(words: Words, at: int) -> tuple[int, int]:
    """The range of words that holds a step's categories."""
    first = at + _FIXED_WORDS[kind(words, at)]
    return first, first + _byte(words, at, 1)


@compiled
def context(words: Words, at: int) -> tuple[int, int]:
    """The range of words that holds an impression's context: one hash of key and value an entry."""
    first = categories(words, at)[1]
    return first, first + _byte(words, at, 2)


@compiled
def end(words: Words, at: int) -> int:
    return context(words, at)[1]


def positions(words: Words) -> Indices:
    """Where each step of a run of steps starts."""
    return walk(words, np.zeros(1, np.int64), np.array([len(words)]))[0]


@compiled
def walk(words: Words, start: Indices, size: Indices) -> tuple[Indices, Indices]:
    """Where each step of these runs of steps starts, and which run it is in."""
    found = np.empty(size.sum() // _FIXED_WORDS[BROWSE], np.int64)
    runs, count = np.empty_like(found), 0
    for run, at in enumerate(start):
        stop = at + size[run]
        while at < stop:
            if kind(words, at) > CLICK or end(words, at) > stop:
                raise ValueError("these bytes are not packed steps")
            found[count], runs[count] = at, run
            count += 1
            at = end(words, at)
    return found[:count], runs[:count]


@compiled
def gather(words: Words, steps: Indices) -> tuple[Words, Indices]:
    """The chosen steps, one after another, and the offsets that bound each."""
    offsets = np.zeros(len(steps) + 1, np.int64)
    for i, at in enumerate(steps):
        offsets[i + 1] = offsets[i] + end(words, at) - at
    packed = np.empty(offsets[-1], np.uint32)
    for i, at in enumerate(steps):
        for word in range(offsets[i + 1] - offsets[i]):
            packed[offsets[i] + word] = words[at + word]
    return packed, offsets


def kinds(words: Words, steps: Indices) -> Words:
    """`kind`, for many steps at once."""
    return words[steps] & np.uint32(0xFF)


@compiled
def times(words: Words, steps: Indices) -> Times:
    """`ts`, for many steps at once."""
    found = np.empty(len(steps), np.int64)
    for i, at in enumerate(steps):
        found[i] = ts(words, at)
    return found


@compiled
def subjects(words: Words, steps: Indices) -> Indices:
    """The `identity` of the impression that each of these impressions or clicks is about."""
    found = np.empty(len(steps), np.int64)
    for i, at in enumerate(steps):
        found[i] = clicked(words, at) if kind(words, at) == CLICK else identity(words, at)
    return found


def outcome(words: Words, at: int) -> tuple[int | None, bool]:
    """A click's `dwell_ms` and `converted`."""
    *_, converted, _, _, _, dwell_ms = _CLICK.unpack_from(words.data, at * words.itemsize)
    return None if dwell_ms == UNKNOWN_DWELL_MS else dwell_ms, bool(converted)
