"""Consecutive messages, which go to disk together and are forgotten together."""

import time

import msgspec
import numpy as np

from core.catalogue.activity import Place
from core.events import Impression
from core.privacy import PSEUDONYM_BYTES
from stream.catalogue.table import Rows, Table, spill

_OWNER = f"V{PSEUDONYM_BYTES}"
IMPRESSION = np.dtype(
    [("key", "u8"), ("ts", "i8"), ("owner", _OWNER), ("name_at", "u4"), ("name_size", "u2")]
)
PAGE = np.dtype([("key", "u8"), ("ts", "i8")])
CLICK = np.dtype(
    [
        *(("key", "u8"), ("impression", "u8"), ("owner", _OWNER), ("ts", "i8")),
        *(("dwell_ms", "i4"), ("converted", "?"), ("next_page_ms", "i8")),
    ]
)

# Each batch is sorted into the newest generation, which copies all of it.
_MAX_MESSAGES = 1 << 21
_MAX_NAME_BYTES = 64 << 20
_MAX_SHARED_NAMES = 200_000


class Generation:
    def __init__(self, start: Place) -> None:
        self.start = start
        self.first_s = self.last_s = time.monotonic()
        self.messages = 0
        self.typical_ms = 0
        """The time of its latest events, whatever a few clocks say."""
        self.impressions = Table(IMPRESSION)
        self.pages = Table(PAGE)
        """By user."""
        self.last_page_ms = 0
        self.early = Table(CLICK)
        """Clicks that came before their impression, by its key."""
        self.unmatched = 0
        """How many of those still wait."""
        self.undwelt = Table(CLICK)
        """By user, the clicks that take their dwell from the next page."""
        self._names: bytearray | Rows = bytearray()
        self._name_places: dict[tuple[str, str], tuple[int, int]] = {}

    @property
    def full(self) -> bool:
        return self.messages >= _MAX_MESSAGES or len(self._names) >= _MAX_NAME_BYTES

    def name(self, event: Impression) -> tuple[int, int]:
        """Note its ad and campaign. Returns what `named` takes."""
        pair = event.ad, event.campaign
        if (place := self._name_places.get(pair)) is None:
            if len(self._name_places) == _MAX_SHARED_NAMES:
                self._name_places.clear()
            packed = msgspec.msgpack.encode(pair)
            place = self._name_places[pair] = len(self._names), len(packed)
            self._names += packed
        return place

    def named(self, at: int, size: int) -> tuple[str, str]:
        ad, campaign = msgspec.msgpack.decode(bytes(self._names[at : at + size]))
        return ad, campaign

    def seal(self) -> None:
        """Nothing may be added afterwards."""
        tables = self.impressions, self.pages, self.early, self.undwelt
        *spilled, self._names = spill(
            [*(table.rows for table in tables), np.frombuffer(self._names, np.uint8)]
        )
        self._name_places.clear()
        for table, rows in zip(tables, spilled, strict=True):
            table.seal(rows)
