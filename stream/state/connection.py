"""One way to send a round of commands, to a single Redis or to a cluster."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha1
from importlib.resources import files
from itertools import chain, starmap
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from core import settings
from core.errors import ClickwakeError, OutageError

Command = Sequence[Any]
"""A name, then arguments that are bytes, text, whole numbers or `Keys`."""

_TIMEOUT_S = 10


class Keys(NamedTuple):
    """Arguments that share a prefix and a length, so that one `join` packs them all."""

    prefix: bytes
    names: Sequence[bytes]

    def whole(self) -> list[bytes]:
        return [self.prefix + name for name in self.names]

    def packed(self) -> bytes:
        if not self.names:
            return b""
        lead = b"$%d\r\n%b" % (len(self.prefix) + len(self.names[0]), self.prefix)
        return b"%b%b\r\n" % (lead, (b"\r\n" + lead).join(self.names))


class Script:
    def __init__(self, name: str) -> None:
        self.source = files(__package__).joinpath(name).read_bytes()
        self._digest = sha1(self.source, usedforsecurity=False).hexdigest()

    def __call__(self, keys: Sequence[bytes], more: Keys, args: Command) -> Command:
        return ["EVALSHA", self._digest, len(keys) + len(more.names), *keys, more, *args]


class Connection:
    def __init__(self, redis: settings.Redis, scripts: Sequence[Script] = ()) -> None:
        if redis.url is None:
            raise ClickwakeError("No Redis is set. Start `clickwake up` in this folder, or set redis.url.")
        self._settings = redis
        self._url = redis.url.get_secret_value()
        self._scripts = scripts
        self._scripts_loaded = False
        self._client = self._connect()

    async def send(self, commands: Sequence[Command]) -> list[Any]:
        """Their replies, in one round trip. After an outage, any of them may or may not have run."""
        if not commands:
            return []
        try:
            if isinstance(self._client, RedisCluster):
                return await self._send_to_cluster(self._client, commands)
            async with asyncio.timeout(_TIMEOUT_S):
                return await self._send_to_one(self._client, commands)
        except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
            raise ClickwakeError(
                f"Redis refused access: {error} Check redis.url and redis.password."
            ) from None
        except exceptions.MovedError as error:
            if not self._settings.cluster:
                raise ClickwakeError("This Redis is a cluster. Set redis.cluster to true.") from None
            raise OutageError("redis", error) from error
        except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
            self._scripts_loaded = False
            if isinstance(error, exceptions.ReadOnlyError) and isinstance(self._client, Redis):
                # After a failover, the same name leads to the new primary.
                await self._client.connection_pool.disconnect(inuse_connections=False)
            raise OutageError("redis", str(error) or f"no answer in {_TIMEOUT_S} s") from error

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _send_to_cluster(self, client: RedisCluster, commands: Sequence[Command]) -> list[Any]:
        await self._load_scripts()
        pipeline = client.pipeline(transaction=False)
        for command in commands:
            arguments = (own.whole() if type(own) is Keys else [own] for own in command)
            pipeline.execute_command(*chain.from_iterable(arguments))
        replies: list[Any] = await pipeline.execute(raise_on_error=False)
        # Raised here, since the client's own message would quote the command and its steps.
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    async def _send_to_one(self, client: Redis, commands: Sequence[Command]) -> list[Any]:
        """Not a pipeline, whose work on each argument and timer for each reply outweigh all of Redis's."""
        await self._load_scripts()
        packed = b"".join(starmap(_packed, commands))
        connection = await client.connection_pool.get_connection()  # type: ignore[no-untyped-call]
        try:
            await connection.send_packed_command(packed)
            return [await client.parse_response(connection, command[0]) for command in commands]
        except BaseException:
            # The next caller would take the unread replies for its own.
            await connection.disconnect(nowait=True)
            raise
        finally:
            await client.connection_pool.release(connection)

    async def _load_scripts(self) -> None:
        if not self._scripts_loaded:
            for script in self._scripts:
                await self._client.script_load(script.source)
            self._scripts_loaded = True

    def _connect(self) -> Redis | RedisCluster:
        redis, url = self._settings, self._url
        options: dict[str, Any] = {
            # The client would repeat a script that may have run; the worker reads again instead.
            "retry": Retry(NoBackoff(), 0),
            # A single Redis gets one timer for the whole round instead.
            "socket_timeout": _TIMEOUT_S if redis.cluster else None,
            "socket_connect_timeout": _TIMEOUT_S,
            "socket_read_size": 1 << 20,
            "password": redis.password and redis.password.get_secret_value(),
        }
        if redis.tls:
            url = url.replace("redis://", "rediss://", 1)
            paths = {
                "ssl_ca_certs": redis.tls.ca,
                "ssl_certfile": redis.tls.cert,
                "ssl_keyfile": redis.tls.key,
            }
            options |= {name: str(path) for name, path in paths.items() if path}
        with suppress(ValueError, exceptions.RedisClusterException):
            # A password cut short by / ? or # would be taken for the address, and printed as one.
            if url.count("@") == urlsplit(url).netloc.count("@"):
                if redis.cluster:
                    # The name in the URL still leads to the cluster after every node has a new address.
                    return RedisCluster.from_url(url, dynamic_startup_nodes=False, **options)
                return Redis.from_url(url, **options)
        raise ClickwakeError(
            "redis.url must look like redis://host:6379 or rediss://host:6379. "
            "Percent-encode a password in it, or set redis.password."
        )


def _packed(name: str, *arguments: Any) -> bytes:
    parts, count = [], 0
    for own in (*name.split(), *arguments):
        if type(own) is Keys:
            parts.append(own.packed())
            count += len(own.names)
        else:
            raw = own if type(own) is bytes else str(own).encode()
            parts.append(b"$%d\r\n%b\r\n" % (len(raw), raw))
            count += 1
    return b"*%d\r\n%b" % (count, b"".join(parts))
