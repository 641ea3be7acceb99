"""What the recorder knows of each user, by pseudonym: what they have chosen, and their alias."""

import asyncio
from collections.abc import Collection, Iterable

from core.consent import Standing
from core.errors import OutageError
from core.events import Browse, Click, Consent, Erase, Event, Impression, Rating
from core.journal import NO_USER
from core.privacy import Pseudonyms
from core.settings import Settings
from stream.catalogue import metrics
from stream.catalogue.aliases import AliasTopic, name_of, new_alias, nobodies
from stream.catalogue.mirror import Mirror
from stream.catalogue.recent import NO_OWNER
from stream.consent_topic import ConsentTopic
from stream.outlet import Outlet
from stream.spans import Spans, by_name

_UNDECIDED = Standing()


class Users:
    """Both come from their topics, so nothing here depends on what Redis holds."""

    def __init__(self, settings: Settings) -> None:
        self._rules = settings.rules()
        self._pseudonyms = Pseudonyms(settings.privacy)
        self._consent, self._topic = ConsentTopic(settings), AliasTopic(settings)
        self._spans = Spans(settings, metrics.EXPIRED)
        self._outlet, self._mirror = Outlet(settings.kafka), Mirror(settings.redis)
        self._standings: dict[bytes, Standing] = {}
        self._aliases: dict[bytes, bytes] = {}
        self._loaded = False
        self._offsets: dict[str, int] = {}
        self._partitions = 0
        self._unchecked: set[bytes] = set()
        self._unmirrored: set[bytes] = set()
        self.unsaved: set[bytes] = set()
        """Those for whom the alias topic does not say what this does."""

    async def aclose(self) -> None:
        await asyncio.gather(self._spans.aclose(), self._outlet.aclose(), self._mirror.aclose())

    @property
    def consent_offsets(self) -> dict[str, int]:
        return {name: at for name, at in self._offsets.items() if name.startswith(f"{self._consent.name}/")}

    async def catch_up(self) -> None:
        """Read both topics to their ends."""
        try:
            ends = await self._spans.ends([self._consent.name, self._topic.name])
            self._partitions = sum(partition.topic == self._topic.name for partition in ends)
            async for fetch, positions in self._spans.read(self._offsets, ends):
                stated = {tp: records for tp, records in fetch.items() if tp.topic == self._consent.name}
                for user, standing in self._consent.standings(stated).items():
                    self._stand(user, standing.merged(self._standings.get(user, standing)))
                for record in (record for tp in fetch.keys() - stated for record in fetch[tp]):
                    self._hear(*self._topic.read(record))
                self._offsets |= by_name(positions)
        except OutageError:
            await self._spans.aclose()
            raise
        if not self._loaded:
            self._loaded, self._unchecked = True, set(self._aliases)

    def admit(self, events: Iterable[Event]) -> list[tuple[bytes, Browse | Impression | Click | Rating]]:
        """Apply the choices, which no worker may have seen yet, then give what may be kept of the rest."""
        owners: dict[str | None, bytes] = dict.fromkeys(NO_USER, NO_OWNER)
        owned = []
        for event in events:
            if (owner := owners.get(event.user)) is None:
                owner = owners[event.user] = self._pseudonyms.of(event.user or "")
            if not isinstance(event, (Consent, Erase)):
                if event.privacy is None or not self._rules.refuses(event.privacy):
                    owned.append((owner, event))
            elif owner != NO_OWNER:
                self._stand(owner, self._rules.after(self._standings.get(owner, _UNDECIDED), event))
        floors_ms = {owner: self.floor_ms(owner) for owner in owners.values()}
        return [pair for pair in owned if pair[1].ts > floors_ms[pair[0]]]

    def floor_ms(self, user: bytes) -> int:
        return 0 if user == NO_OWNER else self._rules.floor_ms(self._standings.get(user, _UNDECIDED))

    def alias(self, user: bytes) -> bytes:
        """A new one must be saved before any row goes under it."""
        if user not in self._aliases:
            self._aliases[user] = new_alias()
            self.unsaved.add(user)
        return self._aliases[user]

    def take_choosers(self) -> dict[bytes, bytes]:
        """By name, the users with an alias whose choices since the last call may bar some of their rows."""
        users, self._unchecked = self._unchecked, set()
        return {name_of(self._aliases[u]): u for u in users if u in self._aliases and self.floor_ms(u)}

    def named(self, names: Collection[bytes]) -> list[bytes]:
        return [user for user, alias in self._aliases.items() if name_of(alias) in names]

    def forget(self, users: Iterable[bytes]) -> None:
        for user in users:
            del self._aliases[user]
            self.unsaved.add(user)

    def prompt_compaction(self) -> None:
        """Kafka closes a segment, and so can compact a destroyed alias away, only at a later write."""
        self.unsaved.update(nobodies(self._partitions))

    async def save(self) -> None:
        """To the topic, and then to Redis, which also gets back whatever it has lost."""
        if self.unsaved:
            records = self._topic.records({user: self._aliases.get(user) for user in self.unsaved})
            await self._outlet.publish({self._topic.name: records})
            self._unmirrored |= self.unsaved
            self.unsaved.clear()
        await self._mirror.update(self._aliases, self._unmirrored)
        self._unmirrored.clear()
        metrics.USERS.set(len(self._aliases))

    def _stand(self, user: bytes, standing: Standing) -> None:
        self._standings[user] = standing
        self._unchecked.add(user)

    def _hear(self, user: bytes, alias: bytes | None) -> None:
        if self._loaded:
            # Either this recorder's own write, or the late one of a recorder that was frozen and replaced.
            (self.unsaved.discard if alias == self._aliases.get(user) else self.unsaved.add)(user)
        elif alias is None:
            self._aliases.pop(user, None)
        else:
            self._aliases[user] = alias
