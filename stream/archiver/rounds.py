"""One round: archive all that the topics hold now. Between rounds, Kafka is the buffer."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from aiokafka import ConsumerRecord, TopicPartition

from core.archive import upkeep
from core.archive.writer import BATCH_BYTES, Writer
from core.events import MAX_TS, MIN_TS
from core.predictions import ClickPrediction
from core.settings import Settings
from core.times import HOUR_MS, now_ms
from stream.archiver import metrics
from stream.batch import Batch
from stream.consent_topic import ConsentTopic
from stream.spans import Spans, by_name, named

log = logging.getLogger(__name__)

_decode_prediction = msgspec.json.Decoder(ClickPrediction).decode


class Rounds:
    def __init__(self, settings: Settings, progressed: Callable[[], None]) -> None:
        self._settings = settings
        self._progressed = progressed
        self._codec = settings.codec()
        self._consent = ConsentTopic(settings)
        self._messages, self._standings = Spans(settings, metrics.EXPIRED), Spans(settings, metrics.EXPIRED)
        self._writer: Writer | None = None
        self._purged_s = -math.inf

    async def aclose(self) -> None:
        """Forget all but what is committed. The next round starts from the manifest."""
        self._writer = None
        await asyncio.gather(self._messages.aclose(), self._standings.aclose())

    async def run(self) -> None:
        topics, began_ms = self._settings.topics, now_ms()
        # Measured first and read last, so that no prediction is archived before its impression is seen.
        predictions = await self._messages.ends([topics.clicks])
        events = await self._messages.ends(topics.events)
        writer = self._writer = self._writer or await asyncio.to_thread(self._take_over)
        offsets = dict(writer.manifest.offsets)

        def report_lag() -> None:
            ends = (events | predictions).items()
            metrics.LAG.set(sum(max(0, end - offsets.get(named(tp), 0)) for tp, end in ends))

        report_lag()
        for ends, add in ((events, self._add_events), (predictions, self._add_predictions)):
            async for fetch, positions in self._messages.read(offsets, ends):
                for partition, records in fetch.items():
                    add(writer, partition, records)
                offsets |= by_name(positions)
                if writer.gathered_bytes >= BATCH_BYTES:
                    await self._flush(writer, offsets)
                    report_lag()
                self._progressed()
        await self._flush(writer, offsets)
        await asyncio.to_thread(writer.caught_up, began_ms)
        metrics.LAG.set(0)
        metrics.WATERMARK.set((writer.manifest.watermark_ms or 0) / 1000)

    def _take_over(self) -> Writer:
        writer = Writer(self._settings)
        writer.store.sweep(writer.manifest)
        log.info("Writing to %s.", writer.store.location)
        return writer

    def _add_events(self, writer: Writer, partition: TopicPartition, records: list[ConsumerRecord]) -> None:
        max_ahead_ms = self._settings.worker.max_ahead_hours * HOUR_MS
        events, letters = Batch({partition: records}).decode(
            self._codec, self._settings.rules(), max_ahead_ms
        )
        writer.add_events(events, named(partition))
        metrics.SKIPPED.inc(len(letters))

    def _add_predictions(self, writer: Writer, _: TopicPartition, records: list[ConsumerRecord]) -> None:
        predictions = []
        for record in records:
            with suppress(ValueError, RecursionError):
                if MIN_TS <= (made := _decode_prediction(record.value or b"")).ts <= MAX_TS:
                    predictions.append(made)
        writer.add_predictions(predictions)
        metrics.SKIPPED.inc(len(records) - len(predictions))

    async def _flush(self, writer: Writer, offsets: dict[str, int]) -> None:
        """The consent topic is read last, so that it has every say over what is written."""
        ends = await self._standings.ends([self._consent.name])
        async for fetch, positions in self._standings.read(offsets, ends):
            stated = (record for records in fetch.values() for record in records if record.value)
            standings = ((record.key, self._consent.standing(record)) for record in stated)
            writer.add_standings((bytes.fromhex(key.decode()), standing) for key, standing in standings)
            offsets |= by_name(positions)
            self._progressed()
        for table, rows in (await asyncio.to_thread(writer.flush, offsets)).items():
            metrics.ROWS.labels(table).inc(rows)
        await asyncio.to_thread(self._keep_up, writer)

    def _keep_up(self, writer: Writer) -> None:
        archive = self._settings.archive
        upkeep.expire(writer, now_ms(), archive.retention_days)
        if time.monotonic() - self._purged_s >= archive.purge_every_s and upkeep.purge_due(writer):
            metrics.PURGED.inc(rows := upkeep.purge(writer, self._progressed))
            log.info("Every refusal and erasure so far is applied to the files: %d rows went.", rows)
            self._purged_s = time.monotonic()
        upkeep.compact(writer, now_ms(), self._progressed)
        metrics.FILES.set(len(writer.manifest.parts))
