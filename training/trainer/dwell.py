"""The dwell class of each archived click, by the rules and settings of the catalogue."""

from array import array
from collections.abc import Iterable

import polars as pl
from xxhash import xxh3_64_intdigest

from core.events import Browse, Click, Event
from core.settings import Settings

_CLICK = {
    "impression": pl.String,
    "user": pl.UInt64,
    "ts": pl.Int64,
    "stated_ms": pl.Int64,
    "converted": pl.Boolean,
}


def dwell_classes(shown: pl.DataFrame, events: Iterable[Event], settings: Settings) -> pl.DataFrame:
    """`impression` and `dwell`, for the clicked among `shown`, which has `impression` and `times_ms`."""
    rules, attribution_ms = settings.catalogue, settings.training.attribution_ms
    delay_ms = pl.col("ts") - pl.col("times_ms")
    # A mapping dates a click at the window's very end when it does not know its time.
    next_page_ms = pl.col("page_ms").filter(delay_ms < attribution_ms).min()
    dwell_ms = pl.coalesce(pl.col("stated_ms").max(), next_page_ms - pl.col("ts").min())
    return (
        _clicks(events)
        .join(shown.select("impression", "times_ms"), on="impression")
        .filter(delay_ms.is_between(0, attribution_ms))
        .group_by("impression")
        .agg(
            dwell=pl.when(pl.col("converted").any())
            .then(pl.lit("converted"))
            .when(dwell_ms < rules.accidental_under_ms)
            .then(pl.lit("accidental"))
            .when(dwell_ms <= rules.max_dwell_ms)
            .then(pl.lit("browsed"))
            .otherwise(pl.lit("unknown"))
        )
    )


def _clicks(events: Iterable[Event]) -> pl.DataFrame:
    """Each with the time of its user's next page. The events may come in any order."""
    clicks, page_users, pages_ms = [], array("Q"), array("q")
    for event in events:
        if type(event) is Browse:
            page_users.append(xxh3_64_intdigest(event.user.encode()))
            pages_ms.append(event.ts)
        elif type(event) is Click:
            user = xxh3_64_intdigest(event.user.encode()) if event.user else None
            clicks.append((event.impression, user, event.ts, event.dwell_ms, event.converted))

    pages = pl.DataFrame({"user": page_users, "page_ms": pages_ms}, {"user": pl.UInt64, "page_ms": pl.Int64})
    return (
        pl.DataFrame(clicks, _CLICK, orient="row")
        .sort("ts")
        .join_asof(
            pages.sort("page_ms"),
            left_on="ts",
            right_on="page_ms",
            by="user",
            strategy="forward",
            allow_exact_matches=False,
            check_sortedness=False,
        )
    )
