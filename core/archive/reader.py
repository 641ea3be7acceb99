"""Reading the archive. It needs no Kafka, and takes no lock."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec
import polars as pl

from core.archive.rows import IS_CLICK, PREDICTION, Floors, read_standings, read_voids, voided
from core.archive.store import Manifest, Store, SupersededError, Table
from core.archive.writer import checked
from core.consent import FOREVER_MS
from core.errors import ClickwakeError
from core.events import EVENT_TYPES, MIN_TS, Consent, Event
from core.predictions import ClickPrediction
from core.privacy import Pseudonyms
from core.settings import Settings

Result = TypeVar("Result")

_SLICE_ROWS = 8192
_decode_lines: Callable[[str], list[Event]] = msgspec.json.Decoder(Event).decode_lines


class Export(NamedTuple):
    events: list[Event]
    predictions: list[ClickPrediction]


class Archive:
    """Spans include `from_ms` and exclude `until_ms`. An archive that was never written is empty."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store = Store(settings.archive.location)
        self.location = self._store.location

    def exists(self) -> bool:
        return self._store.latest().number > 0

    def require(self) -> None:
        """Tells a wrong location from a quiet stream, since an archiver writes as soon as it starts."""
        if not self.exists():
            raise ClickwakeError(
                f"There is no archive at {self.location}. Start `clickwake archiver`, "
                "or set archive.location to where it writes."
            )

    def check_secret(self) -> None:
        checked(self._store.latest(), Pseudonyms(self._settings.privacy), self._store)

    def watermark_ms(self) -> int | None:
        """The event time that every partition has been archived through. Ask before reading."""
        return self._store.latest().watermark_ms

    def events(
        self, from_ms: int | None = None, until_ms: int | None = None, types: Collection[str] = EVENT_TYPES
    ) -> Iterator[Event]:
        """Day by day, but in no strict order. Under opt-in each user's grant precedes their events."""
        granted: set[str | None] = {None}
        for rows, floors in self._allowed("events", from_ms, until_ms):
            for some in rows.filter(pl.col("type").is_in(list(types))).iter_slices(_SLICE_ROWS):
                events = _events(some)
                if self._settings.privacy.opt_in:
                    for event, floor_ms in zip(events, floors.of(some).to_list(), strict=True):
                        if event.user and event.user not in granted:
                            granted.add(event.user)
                            since_ms = max(MIN_TS, floor_ms + 1)
                            yield Consent(id="archived", user=event.user, ts=since_ms, personalised=True)
                yield from events

    def predictions(self, from_ms: int | None = None, until_ms: int | None = None) -> pl.DataFrame:
        """`ClickPrediction`'s fields, by time. Of an impression scored twice, the first prediction."""
        found = (
            rows.select(*PREDICTION, "batch") for rows, _ in self._allowed("predictions", from_ms, until_ms)
        )
        rows = pl.concat([pl.DataFrame(schema={**PREDICTION, "batch": pl.Int64}), *found])
        firsts = rows.sort("batch", maintain_order=True).unique("impression", keep="first")
        return firsts.drop("batch").sort("ts", "impression")

    def erased(self, user: str, through_ms: int) -> bool:
        """Whether the files hold nothing of the user's up to that time, and never will again."""

        def look(manifest: Manifest) -> bool:
            own = read_standings(self._store, manifest).filter(owner=self._owner(user, manifest))
            done = (pl.col("erased_through") >= through_ms) & (pl.col("batch") <= manifest.purged)
            return not manifest.number or not own.filter(done).is_empty()

        return self._consistently(look)

    def export(self, user: str) -> Export:
        """All of the user's that the files hold, by time, even what awaits a purge. It reads every file."""

        def look(manifest: Manifest) -> Export:
            owner, held = self._owner(user, manifest), Export([], [])
            for part in manifest.of("events"):
                held.events.extend(_events(self._store.read(part, manifest).filter(owner=owner)))
            for part in manifest.of("predictions"):
                own = self._store.read(part, manifest).filter(owner=owner).select(*PREDICTION)
                held.predictions.extend(ClickPrediction(*row) for row in own.iter_rows())
            for records in held:
                records.sort(key=lambda record: record.ts)
            return held

        return self._consistently(look)

    def _owner(self, user: str, manifest: Manifest) -> bytes:
        pseudonyms = Pseudonyms(self._settings.privacy)
        checked(manifest, pseudonyms, self._store)
        return pseudonyms.of(user)

    def _consistently(self, look: Callable[[Manifest], Result]) -> Result:
        while True:
            with suppress(SupersededError):
                return look(self._store.latest())

    def _allowed(
        self, table: Table, from_ms: int | None, until_ms: int | None
    ) -> Iterator[tuple[pl.DataFrame, Floors]]:
        """The rows that were there at the start, a file at a time.

        Files may be replaced meanwhile. But what one batch wrote for one day always stays in one file,
        so it is enough to remember those pairs.
        """
        last = self._store.latest().number
        in_span = pl.col("ts").is_between(from_ms or 0, FOREVER_MS if until_ms is None else until_ms, "left")
        wanted = in_span & (pl.col("batch") <= last)
        batches_read: dict[str, list[int]] = {}
        parts_read = set()
        while True:
            with suppress(SupersededError):
                manifest = self._store.latest()
                standings = read_standings(self._store, manifest)
                floors = Floors(standings, self._settings.privacy.opt_in)
                void = voided(self._voids(manifest, standings, from_ms, until_ms))
                for part in sorted(manifest.of(table, from_ms, until_ms), key=lambda p: (p.day, p.first_ms)):
                    if part in parts_read:
                        continue
                    rows, done = self._store.read(part, manifest), batches_read.setdefault(part.day, [])
                    rows = rows.filter(wanted, ~pl.col("batch").is_in(done))
                    done += rows["batch"].unique().to_list()
                    parts_read.add(part)
                    yield rows.filter(~floors.bar(rows), ~void | (table == "events" and IS_CLICK)), floors
                return

    def _voids(
        self, manifest: Manifest, standings: pl.DataFrame, from_ms: int | None, until_ms: int | None
    ) -> pl.Series:
        """Those stored, and those that the next purge will store."""
        span = from_ms, None if until_ms is None else until_ms + self._settings.training.attribution_ms
        voids = read_voids(self._store, manifest, *span)
        floors = Floors.unpurged(standings, manifest, self._settings.privacy.opt_in)
        for part in manifest.of("events", *span):
            if part.first_ms <= floors.highest_ms:
                clicks = self._store.read(part, manifest, ["ts", "type", "owner", "about"]).filter(IS_CLICK)
                voids.append(clicks["about"].filter(floors.bar(clicks)))
        return voids


def _events(rows: pl.DataFrame) -> list[Event]:
    return _decode_lines(rows["event"].str.join("\n").item())
