"""One round: record all the clicks and ratings that the input topics hold now."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, TypeVar

from core.catalogue.activity import Place, Progress
from core.catalogue.recording import NOBODY, ClickRow, RatingRow, Recording, Rows
from core.errors import OutageError
from core.events import Event, Rating
from core.health import Health
from core.settings import Settings
from core.times import DAY_MS, HOUR_MS, now_ms
from stream.batch import Batch, Offsets
from stream.catalogue import metrics
from stream.catalogue.aliases import name_of, tag
from stream.catalogue.recent import NO_OWNER, Joined, Recent, Visit
from stream.catalogue.users import Users
from stream.spans import Spans, by_name, named

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_BATCH_MESSAGES, _BATCH_BYTES = 32_768, 16 << 20
_BARE_COMMIT_EVERY_S = 30
_TIDY_EVERY_S, _TIDY_FOR_S = 3600, 2


class Recorder:
    """After an `OutageError`, run it again. After any other error, drop it and make another."""

    def __init__(self, settings: Settings, health: Health) -> None:
        self._settings = settings
        self._patiently = health.patiently
        self._codec, self._rules = settings.codec(), settings.rules()
        self._spans = Spans(settings, metrics.EXPIRED)
        self._recording = Recording(settings.mysql)
        self._users = Users(settings)
        self._recent = Recent(settings)
        self._committed: Progress | None = None
        self._place = Place()
        self._committed_s = self._tidied_s = -math.inf

    async def aclose(self) -> None:
        # The error that ended this recorder still refers to it, and the next one needs the disk.
        self._recent.clear()
        self._recording.close()
        await asyncio.gather(self._spans.aclose(), self._users.aclose())

    async def run(self) -> None:
        began_s = time.monotonic()
        try:
            ends = await self._spans.ends(self._settings.topics.events)
            if self._committed is None:
                await self._take_over(ends)
            async for events, after in self._batches(self._place.offsets, ends):
                await self._record(events, after)
                metrics.LAG.set(sum(max(0, end - after.get(named(tp), 0)) for tp, end in ends.items()))
        except OutageError:
            await self._spans.aclose()
            raise
        self._recent.caught_up(began_s)
        if began_s - self._tidied_s >= _TIDY_EVERY_S:
            await self._tidy()

    async def _take_over(self, ends: Offsets) -> None:
        """Read again what the last recorder remembered. All that follows from that is in MySQL already."""
        progress = await asyncio.to_thread(self._recording.take_over)
        await self._users.catch_up()
        # A partition that ends before its offset was made anew.
        done = {tp: at for tp, end in ends.items() if 0 < (at := progress.offsets.get(named(tp), 0)) <= end}
        # These generations will not end where the last recorder's did, so none vouches for a batch.
        self._recent.clear()
        self._place = Place(progress.remembered.offsets, progress.batches)
        async for events, after in self._batches(self._place.offsets, done):
            self._join(events)
            self._place = Place(after, progress.batches)
        self._committed, self._place = progress, Place(progress.offsets, progress.batches)
        log.info("Recording clicks and ratings in the catalogue.")

    async def _batches(
        self, offsets: Mapping[str, int], ends: Offsets
    ) -> AsyncIterator[tuple[list[Event], dict[str, int]]]:
        """Each with the offsets after it. The last may be empty, as choices need no events to be acted on."""
        max_ahead_ms = self._settings.worker.max_ahead_hours * HOUR_MS
        events: list[Event] = []
        after, size = dict(offsets), 0
        async for fetch, positions in self._spans.read(offsets, ends):
            events += Batch(fetch).decode(self._codec, self._rules, max_ahead_ms)[0]
            size += sum(record.serialized_value_size for records in fetch.values() for record in records)
            after = after | by_name(positions)
            if len(events) >= _BATCH_MESSAGES or size >= _BATCH_BYTES:
                yield events, after
                events, size = [], 0
        yield events, after

    async def _record(self, events: list[Event], after: dict[str, int]) -> None:
        """Each step waits out its own outages, since `_join` cannot be taken back."""
        users = self._users
        # Read after the events, so that the consent topic has every say over what is written.
        await self._patiently(users.catch_up)
        joined, rated = self._join(events)
        await self._erase()
        clicks, ratings = list(self._click_rows(joined.visits)), list(self._rating_rows(rated))
        await self._save_aliases()
        place = self._place = Place(after, self._place.batches + bool(joined.impressions))
        progress = Progress(after | users.consent_offsets, place.batches, self._recent.start(place))
        if clicks or ratings or joined.impressions or self._worth_committing(progress):
            await self._sql(self._recording.write, Rows(progress, clicks, ratings, joined.impressions))
            self._committed, self._committed_s = progress, time.monotonic()

    def _join(self, events: list[Event]) -> tuple[Joined, list[tuple[bytes, Rating]]]:
        rated, others = [], []
        for owner, event in self._users.admit(events):
            if not isinstance(event, Rating):
                others.append((owner, event))
            elif owner != NO_OWNER:
                rated.append((owner, event))
        return self._recent.add(others, self._place), rated

    async def _erase(self) -> None:
        """An alias goes whole. Later rows that were kept would tie the old one to the new."""
        if choosers := self._users.take_choosers():
            firsts_ms = await self._sql(self._recording.firsts_ms, choosers)
            floor_ms = self._users.floor_ms
            barred = {
                name: user for name, user in choosers.items() if firsts_ms.get(name, 0) <= floor_ms(user)
            }
            await self._sql(self._recording.delete, barred)
            self._users.forget(barred.values())

    def _click_rows(self, visits: Iterable[Visit]) -> Iterable[ClickRow]:
        floor_ms = self._users.floor_ms
        for visit in visits:
            shown = visit.shown
            # Its user may have chosen since it was admitted.
            if shown.ts > max(floor_ms(visit.owner), floor_ms(shown.owner)):
                alias = NOBODY if visit.owner == NO_OWNER else self._users.alias(visit.owner)
                yield ClickRow(
                    name_of(alias),
                    tag(alias, visit.impression.to_bytes(8)),
                    shown.ad,
                    shown.campaign,
                    shown.ts,
                    visit.clicked_ms,
                    visit.stated_dwell_ms,
                    visit.next_page_ms,
                    visit.converted,
                )

    def _rating_rows(self, rated: Iterable[tuple[bytes, Rating]]) -> Iterable[RatingRow]:
        for owner, event in rated:
            alias = self._users.alias(owner)
            yield RatingRow(name_of(alias), tag(alias, event.id.encode()), event.item, event.rating, event.ts)

    def _worth_committing(self, progress: Progress) -> bool:
        """With no rows to write. An erasure waits to see the consent topic's offsets move."""
        assert self._committed is not None
        if self._users.consent_offsets.items() - self._committed.offsets.items():
            return True
        return progress != self._committed and time.monotonic() - self._committed_s >= _BARE_COMMIT_EVERY_S

    async def _save_aliases(self) -> None:
        async def save() -> None:
            if self._users.unsaved:
                await asyncio.to_thread(self._recording.confirm)
            await self._users.save()

        await self._patiently(save)

    async def _tidy(self) -> None:
        """A little in each round, until all that is past its retention has gone."""
        began_s = time.monotonic()
        before_day = now_ms() // DAY_MS - self._settings.catalogue.retention_days
        while await self._sql(self._recording.expire, before_day):
            if time.monotonic() - began_s > _TIDY_FOR_S:
                return
        if idle := await self._sql(self._recording.idle, before_day):
            await self._sql(self._recording.delete, idle)
            self._users.forget(self._users.named(idle))
        else:
            self._users.prompt_compaction()
            self._tidied_s = began_s
        await self._save_aliases()

    async def _sql(self, call: Callable[[Any], Result], argument: object) -> Result:
        return await self._patiently(lambda: asyncio.to_thread(call, argument))
