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
from xxhash import xxh3_64_intdigest, xxh32_digest

from core.events import Browse, Click, Impression
from core.jit import compiled

Words = NDArray[np.uint32]
Indices = NDArray[np.int64]
Times = NDArray[np.int64]

BROWSE, IMPRESSION, CLICK = 0, 1, 2
UNKNOWN_DWELL_MS = 2**32 - 1

_HEAD = struct.Struct("<BBBBqQ").pack
_CLICK = struct.Struct("<BBBBqQQI")
_FIXED_WORDS = (5, 7, 8)


def tag(text: str) -> int:
    """The word that stands for an ad, a campaign or a category."""
    return int.from_bytes(xxh32_digest(text.encode()), "little")


def pack(event: Browse | Impression | Click) -> bytes:
    # Many producers number each kind on its own, so ids are hashed behind a letter for their kind.
    # A seed would not do: XXH3 mixes it into short inputs so simply that they collide across seeds.
    if type(event) is Impression:
        categories = dict.fromkeys(event.categories)
        identity = xxh3_64_intdigest(b"i" + event.id.encode())
        packed = _HEAD(IMPRESSION, len(categories), len(event.context), 0, event.ts, identity)
        for text in (event.ad, event.campaign, *categories):
            packed += xxh32_digest(text.encode())
        for key, value in event.context.items():
            packed += xxh32_digest(f"{key}\0{value}".encode())
        return packed
    if type(event) is Click:
        identity = xxh3_64_intdigest(b"c" + event.id.encode())
        impression = xxh3_64_intdigest(b"i" + event.impression.encode())
        dwell_ms = UNKNOWN_DWELL_MS if event.dwell_ms is None else min(event.dwell_ms, UNKNOWN_DWELL_MS)
        return _CLICK.pack(CLICK, 0, 0, event.converted, event.ts, identity, impression, dwell_ms)
    categories = dict.fromkeys(event.categories)
    packed = _HEAD(BROWSE, len(categories), 0, 0, event.ts, xxh3_64_intdigest(b"b" + event.id.encode()))
    for category in categories:
        packed += xxh32_digest(category.encode())
    return packed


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


@compiled
def positions(words: Words) -> Indices:
    """Where each step of a run of steps starts."""
    found = np.empty(len(words) // _FIXED_WORDS[BROWSE], np.int64)
    count = at = 0
    while at < len(words):
        if kind(words, at) > CLICK or end(words, at) > len(words):
            raise ValueError("these bytes are not packed steps")
        found[count] = at
        count += 1
        at = end(words, at)
    return found[:count].copy()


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
