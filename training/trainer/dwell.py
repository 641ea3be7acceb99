"""The dwell class of each archived click, by the rules and settings of the catalogue."""

from array import array
from collections.abc import Iterable

import polars as pl
from xxhash import xxh3_64_intdigest

from core.catalogue.activity import dwell_class_sql
from core.events import Browse, Click, Event, Impression
from core.settings import Settings

_CLICK = {
    "impression": pl.String,
    "shown": pl.UInt64,
    "user": pl.UInt64,
    "ts": pl.Int64,
    "stated_ms": pl.Int64,
    "converted": pl.Boolean,
}


def dwell_classes(shown: pl.DataFrame, events: Iterable[Event], settings: Settings) -> pl.DataFrame:
    """`impression` and `dwell`, for the clicked among `shown`, which has `impression` and `times_ms`."""
    attribution_ms = settings.training.attribution_ms
    delay_ms = pl.col("ts") - pl.col("times_ms")
    # A mapping dates a click at the window's very end when it does not know its time.
    next_page_ms = pl.col("page_ms").filter(delay_ms < attribution_ms).min()
    dwell_ms = pl.coalesce(pl.col("stated_ms").max(), next_page_ms - pl.col("ts").min())
    return (
        _clicks(events)
        .join(shown.select("impression", "times_ms"), on="impression")
        .filter(delay_ms.is_between(0, attribution_ms))
        .group_by("impression")
        .agg(pl.col("converted").any(), dwell_ms=dwell_ms)
        .select("impression", dwell=pl.sql_expr(dwell_class_sql(settings.catalogue)))
    )


def _clicks(events: Iterable[Event]) -> pl.DataFrame:
    """Each with the time of its user's next page. The events may come in any order."""
    clicks, page_users, pages_ms, shown, viewers = [], array("Q"), array("q"), array("Q"), array("Q")
    for event in events:
        if type(event) is Browse:
            page_users.append(_hash(event.user))
            pages_ms.append(event.ts)
        elif type(event) is Impression and event.user:
            shown.append(_hash(event.id))
            viewers.append(_hash(event.user))
        elif type(event) is Click:
            known = _hash(event.impression), _hash(event.user) if event.user else None
            clicks.append((event.impression, *known, event.ts, event.dwell_ms, event.converted))

    pages = pl.DataFrame({"user": page_users, "page_ms": pages_ms}, {"user": pl.UInt64, "page_ms": pl.Int64})
    views = pl.DataFrame({"shown": shown, "viewer": viewers}, {"shown": pl.UInt64, "viewer": pl.UInt64})
    return (
        pl.DataFrame(clicks, _CLICK, orient="row")
        .join(views, on="shown", how="left")
        .with_columns(user=pl.coalesce("user", "viewer"))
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


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode())
