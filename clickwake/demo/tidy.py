"""Takes what a demo made out of the user's own Kafka, Redis and Triton."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from redis.exceptions import RedisClusterException, RedisError
from rich.console import Console

from clickwake.cli.terminal import printable
from clickwake.local.stack import Stack
from core.errors import ClickwakeError
from core.kafka import admin, topic_configs
from core.registry import Registry
from core.settings import Settings
from core.tasks import TASKS
from stream.state.connection import Connection
from stream.triton.client import TritonScorer, name_of


def tidy(stack: Stack, console: Console) -> None:
    """Call once the roles have stopped. The local services need nothing: their folder is removed."""
    removers: dict[str, Callable[[Settings], None]] = {
        "kafka.brokers": _remove_topics,
        "redis.url": lambda settings: asyncio.run(_remove_keys(settings)),
        "triton.url": lambda settings: asyncio.run(_remove_model(settings)),
    }
    for setting, remove in removers.items():
        if setting not in stack.services:
            try:
                remove(stack.settings)
            except (ClickwakeError, RedisError, RedisClusterException) as error:
                console.print(
                    f"What the demo made at {setting} may remain, under the name "
                    f"{stack.settings.redis.prefix}. {printable(str(error))}",
                    style="yellow",
                )


def _remove_topics(settings: Settings) -> None:
    with admin(settings.kafka) as client:
        client.delete_groups([settings.kafka.group])
        if made := set(client.list_topics()) & topic_configs(settings.topics).keys():
            client.delete_topics(list(made))


class _Sweeper(Connection):
    async def sweep(self, pattern: str) -> None:
        keys = [key async for key in self._client.scan_iter(pattern, count=1000)]
        await self.send([["UNLINK", key] for key in keys])


async def _remove_keys(settings: Settings) -> None:
    async with aclosing(_Sweeper(settings.redis)) as redis:
        await redis.sweep(f"{settings.redis.prefix}:*")


async def _remove_model(settings: Settings) -> None:
    registries = [Registry(settings.registry, task) for task in TASKS]
    models = [registry.load(version) for registry in registries for version in registry.versions()]
    if settings.triton.url and models:
        async with aclosing(TritonScorer(settings.triton)) as triton:
            for model in models:
                await triton.unload(name_of(model))
