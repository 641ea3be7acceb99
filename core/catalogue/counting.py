"""Counting impressions by campaign and day, each one once, however late a copy of it comes.

The recorder's memory stops the copies that come soon. For the others, each impression leaves a four-byte
print, filed under its own time, for as long as its count is kept.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, pairwise

import numpy as np
from numpy.typing import NDArray

from core.catalogue.schema import key
from core.mysql import Database, in_chunks
from core.times import DAY_MS

# A longer one has more prints to read for one late impression, and a shorter one more rows in a sparse log.
_PERIOD_MS = 10_000
_PERIODS_AT_ONCE = 128
_PRINT = np.dtype("<u4")

_PUT_PRINTS = "INSERT INTO catalogue_prints (period, batch, prints, recorded_day) VALUES (%s, %s, %s, %s)"
_ADD = (
    "INSERT INTO catalogue_impressions (campaign_key, campaign, day, impressions, recorded_day) "
    "VALUES (%s, %s, %s, %s, %s) ON DUPLICATE KEY UPDATE impressions = impressions + VALUES(impressions)"
)


@dataclass(frozen=True)
class Impressions:
    keys: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """Hashes of their ids."""
    times_ms: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    campaigns: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.keys)


def count(database: Database, shown: Impressions, batch: int, forgotten: int, today: int) -> None:
    """Add them as that batch, but for any that was in one of the first `forgotten` batches."""
    periods, prints = shown.times_ms // _PERIOD_MS, shown.keys.astype(_PRINT)
    order = np.lexsort((prints, periods))
    distinct, firsts = np.unique(periods[order], return_index=True)
    members = {
        period: order[first:end]
        for period, (first, end) in zip(distinct.tolist(), pairwise([*firsts, len(order)]), strict=True)
    }
    new = np.ones(len(shown), np.bool_)
    sql = "SELECT period, prints FROM catalogue_prints WHERE period IN %s AND batch <= %s"
    for some in in_chunks(members, _PERIODS_AT_ONCE) if forgotten else ():
        for period, stored in database.query(sql, some, forgotten):
            own, known = members[period], np.frombuffer(stored, _PRINT)
            new[own] &= known.take(known.searchsorted(prints[own]), mode="clip") != prints[own]

    added = ((period, prints[own[new[own]]].tobytes()) for period, own in members.items())
    database.insert(_PUT_PRINTS, ((period, batch, stored, today) for period, stored in added if stored))
    days = zip(shown.campaigns, (shown.times_ms // DAY_MS).tolist(), strict=True)
    counts = Counter(compress(days, new.tolist()))
    database.insert(_ADD, ((key(name), name, day, total, today) for (name, day), total in counts.items()))
