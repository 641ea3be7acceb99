"""What Redis holds, and the three things done to it: read, append and rewrite.

Users fall into a fixed number of shards, each under one hash tag, so that a script is atomic for a
shard on a cluster too:

    PREFIX:{SHARD}:PSEUDONYM   a user's history: a header, then packed steps in any order
    PREFIX:{SHARD}:standings   consent by history key, for the users who have made a choice
    PREFIX:{SHARD}:marks       by Kafka partition, the offset below which the shard has everything
    PREFIX:revision            changes whenever a standing may have
"""

import asyncio
import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from secrets import token_bytes

import numpy as np
from aiokafka import TopicPartition

from core import settings
from core.consent import Standing
from core.errors import ClickwakeError
from core.steps import Times
from core.times import DAY_MS
from stream.batch import Offsets
from stream.state.connection import Command, Connection, Script

FORMAT = 1
SHARDS = 16

# The format, then the time through which steps have been trimmed away.
_HEADER = np.dtype([("format", "<u4"), ("cut_ms", "<i8")])
_STANDING = struct.Struct("<BBqq")
_CHOICES = (False, True, None)
_APPENDED = struct.Struct("<IB").pack
_LENGTH = struct.Struct("<I").pack
_APPEND, _REWRITE = Script("append.lua"), Script("rewrite.lua")
_STALE, _BEHIND = 1, 2

Marks = list[Offsets]
"""By shard, the least that its marks can be unless Redis has lost something."""


class StoreBehindError(ClickwakeError):
    """Redis no longer holds something that it had confirmed."""


@dataclass(frozen=True)
class Snapshot:
    """What Redis held for some users, in the order they were asked for. Empty bytes mean absent."""

    keys: list[bytes]
    shards: list[int]
    values: list[bytes]
    raw_standings: list[bytes]

    def steps(self) -> list[bytes]:
        skip = _HEADER.itemsize
        return [value[skip:] for value in self.values]

    def cuts_ms(self) -> Times:
        size, new = _HEADER.itemsize, _header(0)
        headers = np.frombuffer(b"".join([value[:size] or new for value in self.values]), _HEADER)
        _check(int(headers["format"].max(initial=FORMAT)))
        return headers["cut_ms"].copy()

    def standings(self) -> dict[int, Standing]:
        return {user: _unpack(raw) for user, raw in enumerate(self.raw_standings) if raw}


@dataclass(frozen=True)
class Rewrite:
    steps: bytes
    cut_ms: int
    standing: Standing | None


class Store:
    def __init__(self, redis: settings.Redis, fingerprint: str = "") -> None:
        """Marks count only under the `fingerprint` of the secret that made the pseudonyms."""
        self.last_revision: bytes | None = None
        self.writing = asyncio.Lock()
        """Keeps a trim from making an update look again, by when the cap may have cut steps that it needs."""
        self._revision_key = f"{redis.prefix}:revision"
        self._field = cache(lambda tp: f"{fingerprint}/{tp.topic}/{tp.partition}".encode())
        self._connection = Connection(redis, [_APPEND, _REWRITE])
        self._prefixes = [f"{redis.prefix}:{{{shard}}}:".encode() for shard in range(SHARDS)]
        self._expiry_ms = redis.expiry_days * DAY_MS

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def marks(self, partitions: Sequence[TopicPartition]) -> Marks:
        fields = list(map(self._field, partitions))
        replies = await self._connection.send(
            [["HMGET", prefix + b"marks", *fields] for prefix in self._prefixes]
        )
        return [{tp: int(mark or 0) for tp, mark in zip(partitions, reply, strict=True)} for reply in replies]

    async def revision(self) -> bytes | None:
        revision: bytes | None = (await self._connection.send([["GET", self._revision_key]]))[0]
        self.last_revision = revision
        return revision

    async def revise(self) -> None:
        await self._connection.send([["SET", self._revision_key, token_bytes(8)]])

    async def read(self, pseudonyms: Sequence[bytes]) -> Snapshot:
        shards = [user[0] % SHARDS for user in pseudonyms]
        keys = [self._prefixes[shard] + user for shard, user in zip(shards, pseudonyms, strict=True)]
        snapshot = Snapshot(keys, shards, [b""] * len(keys), [b""] * len(keys))
        groups = _by_shard(snapshot, range(len(keys)))
        commands: list[Command] = []
        for shard, group in groups.items():
            own = [keys[user] for user in group]
            commands += ["MGET", *own], ["HMGET", self._prefixes[shard] + b"standings", *own]
        replies = iter(await self._connection.send(commands))
        for group in groups.values():
            for user, value, standing in zip(group, next(replies), next(replies), strict=True):
                snapshot.values[user] = value or b""
                snapshot.raw_standings[user] = standing or b""
        return snapshot

    async def append(self, read: Snapshot, steps: Mapping[int, bytes], marks: Marks, ends: Offsets) -> bool:
        """Add steps and advance marks. False if another writer came between the read and this.

        Every shard that was read is checked, so True also vouches for the snapshot.
        """
        groups = _by_shard(read, steps)
        commands = {}
        for shard in set(read.shards):
            parts: list[bytes] = []
            for user in groups[shard]:
                standing, added = read.raw_standings[user], steps[user]
                parts += (
                    _APPENDED(len(read.values[user]), len(standing)),
                    standing,
                    _LENGTH(len(added)),
                    added,
                )
            keys = [read.keys[user] for user in groups[shard]]
            commands[shard] = self._append(shard, keys, b"".join(parts), marks, ends)
        return await self._advance(commands, marks, ends)

    async def stamp(self, marks: Marks, ends: Offsets) -> None:
        """Record in every shard, even those that no event touched, that it has all below `ends`."""
        await self._advance(
            {shard: self._append(shard, [], b"", marks, ends) for shard in range(SHARDS)}, marks, ends
        )

    async def rewrite(self, read: Snapshot, rewrites: Mapping[int, Rewrite]) -> bool:
        """Replace users' whole state. False if any had changed since the read; those are left alone."""
        commands = []
        for shard, group in _by_shard(read, rewrites).items():
            args: list[bytes | str | int] = [self._expiry_ms]
            for user in group:
                new = rewrites[user]
                args += (
                    sha1(read.values[user], usedforsecurity=False).hexdigest(),
                    read.raw_standings[user],
                    _header(new.cut_ms) + new.steps if new.steps else b"",
                    _pack(new.standing) if new.standing else b"",
                )
            keys = [self._prefixes[shard] + b"standings", *(read.keys[user] for user in group)]
            commands.append(_REWRITE(keys, args))
        return _STALE not in await self._connection.send(commands)

    def _append(self, shard: int, keys: list[bytes], users: bytes, marks: Marks, ends: Offsets) -> Command:
        args: list[bytes | str | int] = [self._expiry_ms, _header(0), users]
        for partition, mark in marks[shard].items():
            args += self._field(partition), mark, ends.get(partition, 0)
        prefix = self._prefixes[shard]
        return _APPEND([prefix + b"marks", prefix + b"standings", *keys], args)

    async def _advance(self, commands: dict[int, Command], marks: Marks, ends: Offsets) -> bool:
        outcomes = await self._connection.send(list(commands.values()))
        if _BEHIND in outcomes:
            raise StoreBehindError("Redis has lost writes that it had confirmed")
        if _STALE in outcomes:
            return False
        for shard in commands:
            marks[shard] |= {partition: max(end, marks[shard][partition]) for partition, end in ends.items()}
        return True


def _by_shard(read: Snapshot, users: Iterable[int]) -> defaultdict[int, list[int]]:
    groups = defaultdict(list)
    for user in users:
        groups[read.shards[user]].append(user)
    return groups


def _header(cut_ms: int) -> bytes:
    return struct.pack("<Iq", FORMAT, cut_ms)


def _pack(standing: Standing) -> bytes:
    return _STANDING.pack(FORMAT, _CHOICES.index(standing.personalised), standing.ts, standing.erased_through)


def _unpack(standing: bytes) -> Standing:
    _check(standing[0])
    _, choice, ts, erased_through = _STANDING.unpack(standing)
    return Standing(_CHOICES[choice], ts, erased_through)


def _check(stored_format: int) -> None:
    if stored_format != FORMAT:
        raise ClickwakeError(
            f"Redis holds state in format {stored_format}, not {FORMAT}. Upgrade this worker."
        )
