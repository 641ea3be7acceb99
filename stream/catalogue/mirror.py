"""Users' aliases in Redis, for those who need one quickly. The recorder only ever writes them.

    PREFIX:{SHARD}:aliases   the alias by pseudonym, and a count of the writes to it

Each write ends by raising the count. Any other count than the one expected shows that Redis has lost
writes, or that someone else made some, and then the shard is written anew.
"""

from collections.abc import Collection, Mapping
from itertools import chain
from secrets import randbits

from core import settings
from core.mysql import in_chunks
from stream.state.connection import Command, Connection
from stream.state.store import SHARDS

_COUNT = "count"


class Mirror:
    def __init__(self, redis: settings.Redis) -> None:
        self._connection = Connection(redis)
        self._keys = [f"{redis.prefix}:{{{shard}}}:aliases" for shard in range(SHARDS)]
        self._counts: dict[int, int] = {}
        """For the shards that were whole when last seen."""

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def alias(self, user: bytes) -> bytes | None:
        (alias,) = await self._connection.send([["HGET", self._keys[_shard(user)], user]])
        return bytes(alias) if alias else None

    async def update(self, aliases: Mapping[bytes, bytes], changed: Collection[bytes]) -> None:
        """Make Redis equal to `aliases`, which differ from the last call's only for the `changed` users."""
        commands: list[Command] = []
        for user in changed:
            key = self._keys[_shard(user)]
            commands.append(["HSET", key, user, aliases[user]] if user in aliases else ["HDEL", key, user])
        commands += (["HINCRBY", key, _COUNT, 1] for key in self._keys)
        counts = (await self._connection.send(commands))[-SHARDS:]
        self._counts = {
            shard: counts[shard] for shard, old in self._counts.items() if counts[shard] == old + 1
        }
        lost: dict[int, list[bytes]] = {shard: [] for shard in range(SHARDS) if shard not in self._counts}
        for user in aliases if lost else ():
            if (shard := _shard(user)) in lost:
                lost[shard].append(user)
        for shard, users in lost.items():
            await self._rewrite(shard, aliases, users)

    async def _rewrite(self, shard: int, aliases: Mapping[bytes, bytes], users: list[bytes]) -> None:
        """Readers see the old shard until the new one is whole."""
        key, count = self._keys[shard], randbits(62)
        draft = f"{key}:new"
        await self._connection.send([["UNLINK", draft], ["HSET", draft, _COUNT, count]])
        for some in in_chunks(users):
            pairs = chain.from_iterable((user, aliases[user]) for user in some)
            await self._connection.send([["HSET", draft, *pairs], ["HINCRBY", draft, _COUNT, 1]])
            count += 1
        await self._connection.send([["UNLINK", key], ["RENAME", draft, key]])
        self._counts[shard] = count


def _shard(user: bytes) -> int:
    return user[0] % SHARDS
