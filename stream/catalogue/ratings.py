"""One user's ratings, quickly enough for a request."""

import asyncio

from core.catalogue import Catalogue
from core.consent import Standing
from core.privacy import Pseudonyms
from core.rating import Rated
from core.settings import Settings
from stream.catalogue.aliases import name_of
from stream.catalogue.mirror import Mirror
from stream.state.store import Store


class Ratings:
    def __init__(self, settings: Settings, catalogue: Catalogue) -> None:
        self._activity = catalogue.activity
        self._rules = settings.rules()
        self._pseudonyms = Pseudonyms(settings.privacy)
        self._mirror = Mirror(settings.redis)
        self._store = Store(settings.redis)

    async def aclose(self) -> None:
        await asyncio.gather(self._mirror.aclose(), self._store.aclose())

    async def of(self, user: str, limit: int = 10_000) -> list[Rated]:
        """Their latest that consent allows, newest last. Raises OutageError if Redis or MySQL is down."""
        pseudonym = self._pseudonyms.of(user)
        if (alias := await self._mirror.alias(pseudonym)) is None:
            return []
        rows = await asyncio.to_thread(self._activity.ratings, name_of(alias), limit)
        # A worker acts on a refusal before the recorder does.
        standing = (await self._store.read([pseudonym])).standings().get(0, Standing())
        floor_ms = self._rules.floor_ms(standing)
        return [Rated(item, rating, ts) for item, rating, ts in rows if ts > floor_ms]
