"""Reading users' clicks and ratings. Dwell is classed as it is read, so new thresholds apply to all of it."""

from typing import Literal

import msgspec
from msgspec import Struct

from core.catalogue.pool import Pool
from core.catalogue.schema import key
from core.events import MAX_TS
from core.settings.catalogue import Catalogue
from core.times import DAY_MS

_EVERY = 2**63 - 1


class Clicked(Struct, frozen=True):
    ad: str
    campaign: str
    shown_ts: int
    ts: int
    dwell_ms: int | None
    dwell_class: Literal["converted", "accidental", "browsed", "unknown"]


class Dwell(Struct, frozen=True, kw_only=True):
    """A campaign's impressions, each in one class."""

    campaign: str
    uninterested: int = 0
    """Not clicked."""
    converted: int = 0
    accidental: int = 0
    browsed: int = 0
    unknown: int = 0
    """Clicked, with a dwell that is missing or too long to believe."""
    mean_dwell_ms: float | None = None
    """Over the clicks whose dwell is known."""


class Place(Struct, frozen=True):
    """A point in the recorder's work."""

    offsets: dict[str, int] = {}  # msgspec copies the default
    """By `topic/partition`."""
    batches: int = 0
    """How many batches of impressions had been counted."""


class Progress(Place, frozen=True):
    """How far the recorder has come."""

    remembered: Place = msgspec.field(default_factory=Place)
    """Where its memory of recent events starts."""


def dwell_class_sql(settings: Catalogue) -> str:
    """A click's class, from its columns `converted` and `dwell_ms`. MySQL and polars both read it."""
    return (
        f"CASE WHEN converted THEN 'converted' WHEN dwell_ms < {settings.accidental_under_ms} "
        f"THEN 'accidental' WHEN dwell_ms <= {settings.max_dwell_ms} THEN 'browsed' ELSE 'unknown' END"
    )


class Activity:
    def __init__(self, pool: Pool, settings: Catalogue) -> None:
        self._pool = pool
        self._known = f"dwell_ms <= {settings.max_dwell_ms}"
        self._class = dwell_class_sql(settings)

    def ratings(self, alias: bytes, limit: int = _EVERY) -> list[tuple[str, float, int]]:
        """The item, rating and time of the user's latest, newest last."""
        with self._pool.connection() as database:
            rows = database.query(
                "SELECT item, rating, ts FROM catalogue_ratings WHERE alias = %s "
                "ORDER BY ts DESC, tag DESC LIMIT %s",
                *(alias, limit),
            )
        return list(reversed(rows))

    def clicks(self, alias: bytes) -> list[Clicked]:
        with self._pool.connection() as database:
            rows = database.query(
                f"SELECT ad, campaign, shown_ms, clicked_ms, dwell_ms, {self._class} FROM catalogue_clicks "
                "WHERE alias = %s ORDER BY clicked_ms",
                alias,
            )
        return [Clicked(*row) for row in rows]

    def dwell(self, campaign: str | None = None, from_ms: int = 0, until_ms: int = MAX_TS) -> list[Dwell]:
        """For one campaign or each, over the impressions of every UTC day that the span touches."""
        where = "day BETWEEN %s AND %s" + ("" if campaign is None else " AND campaign_key = %s")
        values = from_ms // DAY_MS, (until_ms - 1) // DAY_MS, *(() if campaign is None else [key(campaign)])
        with self._pool.connection() as database, database.transaction():
            shown = database.query(
                f"SELECT campaign_key, ANY_VALUE(campaign), SUM(impressions) FROM catalogue_impressions "
                f"WHERE {where} GROUP BY campaign_key ORDER BY campaign_key",
                *values,
            )
            clicked = database.query(
                f"SELECT campaign_key, {self._class} AS class, COUNT(*), SUM(IF({self._known}, 1, 0)), "
                f"SUM(IF({self._known}, dwell_ms, 0)) FROM catalogue_clicks "
                f"WHERE {where} GROUP BY campaign_key, class",
                *values,
            )
        classes: dict[bytes, dict[str, tuple[int, ...]]] = {}
        for campaign_key, name, *sums in clicked:
            classes.setdefault(campaign_key, {})[name] = tuple(map(int, sums))
        return [
            _dwell(name, int(count), classes.get(campaign_key, {})) for campaign_key, name, count in shown
        ]

    def progress(self) -> Progress | None:
        """None if no recorder has ever run."""
        with self._pool.connection() as database:
            rows = database.query("SELECT progress FROM catalogue_recorder")
        return msgspec.json.decode(rows[0][0], type=Progress) if rows else None


def _dwell(campaign: str, impressions: int, classes: dict[str, tuple[int, ...]]) -> Dwell:
    clicks, known, total_ms = map(sum, zip((0, 0, 0), *classes.values(), strict=True))
    return Dwell(
        campaign=campaign,
        uninterested=max(0, impressions - clicks),
        mean_dwell_ms=total_ms / known if known else None,
        **{name: sums[0] for name, sums in classes.items()},
    )
