"""From events to the steps of `core.steps`, many at a time.

Python only picks each event's fields. They cross into compiled code as MessagePack, which msgspec writes
several times faster than Python could hash and pack them.
"""

from collections.abc import Iterable

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from core.events import MAX_TAGS, Browse, Click, Event, Impression
from core.hashes import xxh32
from core.jit import compiled
from core.steps import BROWSE, CLICK, IMPRESSION, UNKNOWN_DWELL_MS, Words
from core.strings import Bytes, copy

_encode = msgspec.msgpack.Encoder().encode

# By a MessagePack value's first byte: its type.
_NUMBER, _TEXT, _LIST, _MAP = 1, 2, 3, 4
_TYPES = np.repeat([_NUMBER, _MAP, _LIST, _TEXT, 0], [128, 16, 16, 32, 64])
_TYPES[0xCC:0xD0], _TYPES[0xD9:0xDC], _TYPES[0xDC:0xDE], _TYPES[0xDE:0xE0] = _NUMBER, _TEXT, _LIST, _MAP
# And how many more bytes hold its number or length, or else which bits of the first do.
_WIDTHS, _BITS = np.zeros(256, np.int64), np.repeat([0x7F, 0x0F, 0x1F, 0], [128, 32, 32, 64])
_WIDTHS[0xCC:0xD0], _WIDTHS[0xD9:0xDC], _WIDTHS[0xDC:0xE0] = (1, 2, 4, 8), (1, 2, 4), (2, 4, 2, 4)


def pack(events: Iterable[Event]) -> bytes:
    """Their steps, one after another. Only a browse, an impression or a click makes one."""
    fields: list[object] = []
    # Many producers number each kind on its own, so ids are hashed behind a letter for their kind.
    # A seed would not do: XXH3 mixes it into short inputs so simply that they collide across seeds.
    for event in events:
        if type(event) is Browse:
            fields += BROWSE, event.ts, xxh3_64_intdigest(b"b" + event.id.encode()), event.categories
        elif type(event) is Impression:
            identity = xxh3_64_intdigest(b"i" + event.id.encode())
            fields += IMPRESSION, event.ts, identity, event.ad, event.campaign
            fields += event.categories, event.context
        elif type(event) is Click:
            identity = xxh3_64_intdigest(b"c" + event.id.encode())
            impression = xxh3_64_intdigest(b"i" + event.impression.encode())
            dwell_ms = UNKNOWN_DWELL_MS if event.dwell_ms is None else min(event.dwell_ms, UNKNOWN_DWELL_MS)
            fields += CLICK | event.converted << 24, event.ts, identity, impression, dwell_ms
    return _lay_out(np.frombuffer(_encode(fields), np.uint8)).tobytes()


@compiled
def _lay_out(data: Bytes) -> Words:
    # No field takes more than two words, or less than a byte.
    words, pair = np.empty(2 * len(data), np.uint32), np.empty(len(data), np.uint8)
    _, at = _header(data, 0, _LIST)
    end = 0
    while at < len(data):
        head = end
        words[head], at = _header(data, at, _NUMBER)
        kind = words[head] & 0xFF
        end += 1
        for _ in range(3 if kind == CLICK else 2):
            number, at = _header(data, at, _NUMBER)
            words[end], words[end + 1] = number, number >> 32
            end += 2
        if kind == CLICK:
            words[end], at = _header(data, at, _NUMBER)
            end += 1
            continue
        for _ in range(2 if kind == IMPRESSION else 0):
            words[end], at = _tag(data, at)
            end += 1

        first = end
        categories, at = _count(data, at, _LIST)
        for _ in range(categories):
            words[end], at = _tag(data, at)
            earliest = first
            while words[earliest] != words[end]:
                earliest += 1
            end += earliest == end
        words[head] |= end - first << 8

        if kind == IMPRESSION:
            entries, at = _count(data, at, _MAP)
            for _ in range(entries):
                size = 0
                for _ in range(2):
                    length, at = _header(data, at, _TEXT)
                    size = copy(data, at, length, pair, size) + 1
                    pair[size - 1] = 0
                    at += length
                words[end] = xxh32(pair, 0, size - 1)
                end += 1
            words[head] |= entries << 16
    return words[:end]


@compiled
def _tag(data: Bytes, at: int) -> tuple[int, int]:
    """`steps.tag` of the text at `at`, and where the next value starts."""
    length, at = _header(data, at, _TEXT)
    return xxh32(data, at, at + length), at + length


@compiled
def _count(data: Bytes, at: int, expected: int) -> tuple[int, int]:
    """`_header` of a list or map, whose length a step keeps in one byte."""
    count, at = _header(data, at, expected)
    if count > MAX_TAGS:
        raise ValueError("an event has too many categories or context entries")
    return count, at


@compiled
def _header(data: Bytes, at: int, expected: int) -> tuple[int, int]:
    """The number at `at`, or the length of the text, list or map there; and where its header ends."""
    first = data[np.uint64(at)]
    # An event that was not decoded may hold anything, and a number taken for a length would lead anywhere.
    if _TYPES[first] != expected:
        raise ValueError("a field of an event is negative, or is not of its declared type")
    number = first & _BITS[first]
    for byte in range(_WIDTHS[first]):
        number = number << 8 | data[np.uint64(at + 1 + byte)]
    return number, at + 1 + _WIDTHS[first]
