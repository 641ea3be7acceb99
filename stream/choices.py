"""What follows a batch's outputs: users' standings on their topic, and their choices on the ledger's."""

from collections.abc import Iterable, Mapping

import msgspec

from core.consent import Standing
from core.events import Consent, Erase
from core.health import Health
from core.privacy import ConsentRecord, ErasureRecord, Pseudonyms, Record
from core.settings import Settings
from stream.consent_topic import ConsentTopic
from stream.outlet import Outlet, Records
from stream.state import Store, Update


class Choices:
    def __init__(self, settings: Settings, store: Store, outlet: Outlet, health: Health) -> None:
        self._topics = settings.topics
        self._rules = settings.rules()
        self._pseudonyms = Pseudonyms(settings.privacy)
        self._consent = ConsentTopic(settings)
        self._store = store
        self._outlet = outlet
        self._patiently = health.patiently

    async def settle(self, update: Update, profiled: Iterable[int]) -> None:
        """Call once the interest records of the `profiled` users are published.

        One user's events can reach two workers, so the other may have withdrawn a record just before
        this one published it, or stated a newer standing just before this one's older. Whoever writes
        last looks at Redis again, and mends both.
        """
        choosers = {user for user, _ in update.journal.choices}
        known = {user: update.timeline.standings[user] for user in choosers}
        await self._announce(update, known, [])
        if await self._patiently(self._store.revision) != update.revision:
            known |= {user: update.timeline.standings.get(user, Standing()) for user in profiled}
            while newer := await self._newer(update, known):
                floor_ms = self._rules.floor_ms
                withdrawn = [user for user in newer if floor_ms(newer[user]) > floor_ms(known[user])]
                await self._announce(
                    update, {user: newer[user] for user in choosers & newer.keys()}, withdrawn
                )
                known |= newer
        if choosers:
            records = [self._record(event) for _, event in update.journal.choices]
            keys = [record.subject.encode() for record in records]
            await self._publish(
                {self._topics.privacy: Records(keys, list(map(msgspec.json.encode, records)))}
            )

    async def settle_unscored(self, update: Update) -> None:
        """With no model to make a new interest record, the old one is withdrawn all the same."""
        floors_ms = update.timeline.user_floors_ms
        choosers = dict(update.journal.choices)
        await self._announce(
            update, {}, [user for user in choosers if update.changed[user] and floors_ms[user]]
        )
        await self.settle(update, profiled=())

    async def _newer(self, update: Update, known: Mapping[int, Standing]) -> dict[int, Standing]:
        users = list(known)
        read = await self._patiently(lambda: self._store.read([update.pseudonyms[user] for user in users]))
        merged = {users[i]: known[users[i]].merged(stored) for i, stored in read.standings().items()}
        return {user: standing for user, standing in merged.items() if standing != known[user]}

    async def _announce(
        self, update: Update, standings: Mapping[int, Standing], withdrawn: list[int]
    ) -> None:
        if standings or withdrawn:
            names = list(update.journal.users)
            stated = self._consent.records({update.pseudonyms[user]: s for user, s in standings.items()})
            tombstones = Records([names[user].encode() for user in withdrawn], [None] * len(withdrawn))
            await self._publish({self._topics.consent: stated, self._topics.interests: tombstones})

    async def _publish(self, topics: Mapping[str, Records]) -> None:
        await self._patiently(lambda: self._outlet.publish(topics))

    def _record(self, event: Consent | Erase) -> Record:
        subject = self._pseudonyms.of(event.user).hex()
        if isinstance(event, Erase):
            record_id = self._pseudonyms.record_id(event.user, "erase", event.id)
            return ErasureRecord(id=record_id, subject=subject, ts=event.ts)
        record_id = self._pseudonyms.record_id(event.user, "consent", event.id)
        return ConsentRecord(
            id=record_id, subject=subject, ts=event.ts, personalised=self._rules.grants(event), tcf=event.tcf
        )
