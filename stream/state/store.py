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
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha1
from itertools import chain, pairwise, repeat
from secrets import token_bytes

import msgspec
import numpy as np
from aiokafka import TopicPartition

from core import settings
from core.consent import Standing
from core.errors import ClickwakeError
from core.privacy import PSEUDONYM_BYTES
from core.steps import Indices, Times
from core.strings import ABSENT, Bytes, Strings, join
from core.times import DAY_MS
from stream.batch import Offsets
from stream.state.connection import Command, Connection, Keys, Script

FORMAT = 1
SHARDS = 16

# The format, then the time through which steps have been trimmed away.
_HEADER = np.dtype([("format", "<u4"), ("cut_ms", "<i8")])
_NEW_HEADER = np.array((FORMAT, 0), _HEADER).tobytes()
_WORD_BYTES = 4
_STANDING = struct.Struct("<BBqq")
_CHOICES = (False, True, None)
_APPEND, _REWRITE = Script("append.lua"), Script("rewrite.lua")
_STALE, _BEHIND = 1, 2

Marks = list[Offsets]
"""By shard, the least that its marks can be unless Redis has lost something."""


class StoreBehindError(ClickwakeError):
    """Redis no longer holds something that it had confirmed."""


@dataclass(frozen=True)
class Snapshot:
    """What Redis held for some users, in the order they were asked for."""

    pseudonyms: Sequence[bytes]
    shards: Bytes
    values: Strings
    cuts_ms: Times
    """Steps up to this time have been trimmed away."""
    raw_standings: Strings

    def steps(self) -> Strings:
        return self.values.without(first=_HEADER.itemsize)

    def standings(self) -> dict[int, Standing]:
        users = np.flatnonzero(self.raw_standings.size > 0)
        return dict(zip(users.tolist(), map(_unpack, self.raw_standings.take(users).filled()), strict=True))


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
        self._fields = lru_cache(lambda own: [f"{fingerprint}/{tp.topic}/{tp.partition}" for tp in own])
        self._connection = Connection(redis, [_APPEND, _REWRITE])
        self._prefixes = [f"{redis.prefix}:{{{shard}}}:".encode() for shard in range(SHARDS)]
        self._expiry_ms = redis.expiry_days * DAY_MS

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def marks(self, partitions: Sequence[TopicPartition]) -> Marks:
        fields = self._fields(tuple(partitions))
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

    def key(self, pseudonym: bytes) -> bytes:
        return self._prefixes[pseudonym[0] % SHARDS] + pseudonym

    async def read(self, pseudonyms: Sequence[bytes]) -> Snapshot:
        if set(map(len, pseudonyms)) - {PSEUDONYM_BYTES}:
            raise ClickwakeError(f"A pseudonym has {PSEUDONYM_BYTES} bytes, and one of these has not.")
        shards = np.frombuffer(b"".join(pseudonyms), np.uint8)[::PSEUDONYM_BYTES] % SHARDS
        order = np.argsort(shards, kind="stable")
        commands: list[Command] = []
        for keys in self._keys(pseudonyms, order, _bounds(shards)):
            if keys.names:
                commands += ["MGET", keys], ["HMGET", keys.prefix + b"standings", keys]
        replies, places = await self._connection.send(commands), np.empty_like(order)
        places[order] = np.arange(len(order))
        values, standings = (Strings.of(list(chain(*replies[own::2]))).take(places) for own in range(2))
        return Snapshot(pseudonyms, shards, values, self._cuts_ms(pseudonyms, values), standings)

    async def append(
        self, read: Snapshot, users: Indices, steps: Strings, marks: Marks, ends: Offsets
    ) -> bool:
        """Add these users' steps and advance marks. False if another writer came between the read and this.

        Every shard that was read is checked, so True also vouches for the snapshot.
        """
        order, bounds = np.argsort(read.shards[users], kind="stable"), _bounds(read.shards[users])
        users, steps = users[order], steps.take(order)
        held, standings = read.values.take(users), read.raw_standings.take(users)
        headers = Strings.of([b"", _NEW_HEADER]).take((held.size <= 0).view(np.uint8))
        added = join(
            _lengths(held.size),
            *(_lengths(standings.size), standings),
            *(_lengths(headers.size + steps.size), headers, steps),
        )
        by_shard = list(added.runs(bounds).filled())
        keys = self._keys(read.pseudonyms, users, bounds)
        commands = {
            shard: self._append(shard, keys[shard], by_shard[shard], marks, ends)
            for shard in np.flatnonzero(np.bincount(read.shards)).tolist()
        }
        return await self._advance(commands, marks, ends)

    async def stamp(self, marks: Marks, ends: Offsets) -> None:
        """Record in every shard, even those that no event touched, that it has all below `ends`."""
        await self._advance(
            {shard: self._append(shard, Keys(b"", []), b"", marks, ends) for shard in range(SHARDS)},
            marks,
            ends,
        )

    async def rewrite(self, read: Snapshot, rewrites: Mapping[int, Rewrite]) -> bool:
        """Replace users' whole state. False if any had changed since the read; those are left alone."""
        groups, commands = defaultdict(list), []
        for user in rewrites:
            groups[read.shards[user]].append(user)
        for shard, group in groups.items():
            args: list[bytes | str | int] = [self._expiry_ms]
            held = (
                read.values.take(np.array(group)).filled(),
                read.raw_standings.take(np.array(group)).filled(),
            )
            for user, value, standing in zip(group, *held, strict=True):
                new = rewrites[user]
                args += (
                    sha1(value, usedforsecurity=False).hexdigest(),
                    standing,
                    np.array((FORMAT, new.cut_ms), _HEADER).tobytes() + new.steps if new.steps else b"",
                    _pack(new.standing) if new.standing else b"",
                )
            keys = Keys(self._prefixes[shard], [read.pseudonyms[user] for user in group])
            commands.append(_REWRITE([keys.prefix + b"standings"], keys, args))
        return _STALE not in await self._connection.send(commands)

    def _cuts_ms(self, pseudonyms: Sequence[bytes], values: Strings) -> Times:
        """Refuses what is no history: values share a buffer, so a stray byte would shift the others."""
        held, headers = np.flatnonzero(values.size != ABSENT), np.zeros(len(values), _HEADER)
        size = values.size[held]
        if not (foreign := held[(size < _HEADER.itemsize) | (size % _WORD_BYTES > 0)]).size:
            found = values.data[values.start[held, None] + np.arange(_HEADER.itemsize)]
            headers.view(np.uint8).reshape(-1, _HEADER.itemsize)[held] = found
            foreign = held[headers["format"][held] != FORMAT]
        if foreign.size:
            raise ClickwakeError(
                f"Redis holds no history in format {FORMAT} at {self.key(pseudonyms[foreign[0]])!r}. "
                "If a newer Clickwake wrote it, upgrade this one. Otherwise delete that key."
            )
        return headers["cut_ms"].copy()

    def _keys(self, pseudonyms: Sequence[bytes], users: Indices, bounds: Indices) -> list[Keys]:
        """By shard, for users who are in that order."""
        names = [pseudonyms[user] for user in users.tolist()]
        spans = zip(self._prefixes, pairwise(bounds.tolist()), strict=True)
        return [Keys(prefix, names[first:stop]) for prefix, (first, stop) in spans]

    def _append(self, shard: int, keys: Keys, users: bytes, marks: Marks, ends: Offsets) -> Command:
        least, prefix = marks[shard], self._prefixes[shard]
        partitions = self._fields(tuple(least)), list(least.values()), list(map(ends.get, least, repeat(0)))
        args = self._expiry_ms, _NEW_HEADER, users, msgspec.msgpack.encode(partitions)
        return _APPEND([prefix + b"marks", prefix + b"standings"], keys, args)

    async def _advance(self, commands: dict[int, Command], marks: Marks, ends: Offsets) -> bool:
        outcomes = await self._connection.send(list(commands.values()))
        if _BEHIND in outcomes:
            raise StoreBehindError("Redis has lost writes that it had confirmed")
        if _STALE in outcomes:
            return False
        for shard in commands:
            marks[shard] |= {partition: max(end, marks[shard][partition]) for partition, end in ends.items()}
        return True


def _bounds(shards: Bytes) -> Indices:
    """Where each shard's users start and end, once they are sorted by shard."""
    return np.append(0, np.bincount(shards, minlength=SHARDS).cumsum())


def _lengths(sizes: Indices) -> Strings:
    return Strings.of_rows(np.maximum(sizes, 0).astype("<u4"))


def _pack(standing: Standing) -> bytes:
    return _STANDING.pack(FORMAT, _CHOICES.index(standing.personalised), standing.ts, standing.erased_through)


def _unpack(standing: bytes) -> Standing:
    if standing[0] != FORMAT:
        raise ClickwakeError(f"Redis holds state in format {standing[0]}, not {FORMAT}. Upgrade this worker.")
    _, choice, ts, erased_through = _STANDING.unpack(standing)
    return Standing(_CHOICES[choice], ts, erased_through)
