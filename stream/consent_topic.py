"""The compacted topic that holds every user's standing. Redis only caches it."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord

from core.consent import Standing
from core.consumers import asking, partitions_of, read_between
from core.kafka import connection
from core.privacy import FORMAT, Pseudonyms
from core.settings import Settings
from stream import state
from stream.batch import Fetch
from stream.outlet import Records
from stream.stamps import Stamped

_CHUNK = 8192


class _Entry(Stamped):
    noun = "a standing"
    advice = (
        "Only workers may write to this topic; send `consent` events to an input topic. "
        "A tombstone for that key removes the record."
    )
    risk = "its refusal would be missed"

    personalised: bool | None
    ts: int
    erased_through: int


class ConsentTopic:
    def __init__(self, settings: Settings) -> None:
        self.name = settings.topics.consent
        self._options = connection(settings.kafka)
        self._rules = settings.rules()
        self._fingerprint = Pseudonyms(settings.privacy).fingerprint

    def records(self, standings: Mapping[bytes, Standing]) -> Records:
        entries = (_Entry(FORMAT, self._fingerprint, *msgspec.structs.astuple(s)) for s in standings.values())
        return Records([user.hex().encode() for user in standings], list(map(msgspec.json.encode, entries)))

    def standing(self, record: ConsumerRecord) -> Standing:
        entry = _Entry.read(record, self._fingerprint)
        return Standing(entry.personalised, entry.ts, entry.erased_through)

    async def restore(self, store: state.Store) -> state.Marks:
        """Give Redis the standings that it lacks, and return the marks that vouch for them."""
        consumer = AIOKafkaConsumer(**self._options, auto_offset_reset="earliest", max_poll_records=_CHUNK)
        try:
            async with asking():
                await consumer.start()
                partitions = await partitions_of(consumer, self.name)
                ends = await consumer.end_offsets(partitions)
            marks = await store.marks(partitions)
            starts = {tp: min(shard[tp] for shard in marks) for tp in partitions}
            async with aclosing(read_between(consumer, starts, ends)) as fetches:
                async for fetch in fetches:
                    await state.merge(store, self.standings(fetch), self._rules)
                    # Marking each part in turn shows that Redis lost none of them meanwhile.
                    await store.stamp(marks, {tp: records[-1].offset + 1 for tp, records in fetch.items()})
            return marks
        finally:
            await asyncio.shield(consumer.stop())

    def standings(self, fetch: Fetch) -> dict[bytes, Standing]:
        """By pseudonym."""
        standings: dict[bytes, Standing] = {}
        for record in (record for records in fetch.values() for record in records if record.value):
            standing, user = self.standing(record), _Entry.user(record)
            standings[user] = standing.merged(standings.get(user, standing))
        return standings
