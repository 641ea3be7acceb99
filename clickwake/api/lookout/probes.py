"""Whether each service and role is at work. These are light enough to repeat, which `doctor` is not."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from msgspec import Struct

from chain.contract import Contract
from clickwake.api.lookout.offsets import Offsets, Progress
from clickwake.api.lookout.shared import Shared, on_thread
from clickwake.api.lookout.traffic import Traffic
from core.archive import Archive
from core.catalogue import Catalogue
from core.errors import ClickwakeError
from core.notes import Results
from core.registry import Registry
from core.settings import Settings
from core.times import now_ms
from stream.state.connection import Connection
from stream.triton.client import TritonScorer

State = Literal["ok", "warn", "down", "off"]
_Finding = tuple[State, str]

_FRESH_S = 5
_PATIENCE_S = 3
_MISSED_WATCHES = 3


class ServiceHealth(Struct):
    service: str
    state: State
    """`off` is one that this deployment does not use, or that this API has not been told of."""
    detail: str


class Probes:
    def __init__(
        self,
        settings: Settings,
        offsets: Offsets,
        traffic: Shared[Traffic],
        results: Shared[Results],
        catalogue: Callable[[], Catalogue],
    ) -> None:
        self._settings, self._offsets, self._catalogue = settings, offsets, catalogue
        self._traffic, self._results = traffic, results
        self._earlier: dict[str, Progress] = {}
        probes: dict[str, Callable[[], Awaitable[_Finding]]] = {
            "Kafka": self._kafka,
            "Workers": self._workers,
            "Redis": self._redis,
            "Triton": self._triton,
            "Registry": partial(on_thread, self._registry),
            "MySQL": partial(on_thread, self._mysql),
            "Archive": partial(on_thread, self._archive),
            "Trainer": self._trainer,
            "Ledger": self._ledger,
            "Chain": partial(on_thread, self._chain),
        }
        self._probes = {service: Shared(probe, _FRESH_S) for service, probe in probes.items()}

    async def read(self) -> list[ServiceHealth]:
        found = {each.service: each for each in await asyncio.gather(*map(self._health_of, self._probes))}
        if found["Kafka"].state == "down":
            for role in ("Workers", "Ledger"):
                found[role] = ServiceHealth(role, "warn", "Unknown while Kafka is down")
        return list(found.values())

    async def aclose(self) -> None:
        await asyncio.gather(*(probe.aclose() for probe in self._probes.values()))

    async def _health_of(self, service: str) -> ServiceHealth:
        try:
            return ServiceHealth(service, *await asyncio.wait_for(self._probes[service].get(), _PATIENCE_S))
        except TimeoutError:
            return ServiceHealth(service, "down", f"No answer in {_PATIENCE_S} s")
        except ClickwakeError as error:
            return ServiceHealth(service, "down", str(error))

    async def _kafka(self) -> _Finding:
        await self._offsets.written_before(now_ms(), self._settings.topics.events)
        return "ok", ", ".join(self._settings.kafka.brokers)

    async def _workers(self) -> _Finding:
        if (workers := (await self._traffic.get()).workers) is None:
            return "warn", "Unknown, as they report through Redis"
        if not workers:
            return "down", "None is scoring"
        if stuck := await self._stuck(self._settings.kafka.group, self._settings.topics.events):
            return "warn", f"{workers:,} running, but {stuck}"
        return "ok", f"{workers:,} scoring"

    async def _redis(self) -> _Finding:
        async with aclosing(Connection(self._settings.redis)) as redis:
            await redis.send([("EXISTS", f"{self._settings.redis.prefix}:probe")])
        return "ok", "Answering"

    async def _triton(self) -> _Finding:
        if not self._settings.triton.url:
            return "off", "Scoring is in-process"
        async with aclosing(TritonScorer(self._settings.triton)) as triton:
            loaded = len(await triton.loaded())
        return ("ok", f"Models loaded: {loaded}") if loaded else ("warn", "No model is loaded")

    def _registry(self) -> _Finding:
        version = Registry(self._settings.registry).current()
        return ("ok", f"Model {version} is current") if version else ("warn", "No model yet")

    def _mysql(self) -> _Finding:
        if self._settings.mysql.url is None:
            return "off", "mysql.url is not set"
        return ("ok", "Answering") if self._catalogue().ads.page(limit=1).items else ("warn", "No ads yet")

    def _archive(self) -> _Finding:
        if not (archive := Archive(self._settings)).exists():
            return "off", "None at archive.location"
        if not (through_ms := archive.watermark_ms()):
            return "ok", "No events yet"
        return "ok", f"Through {datetime.fromtimestamp(through_ms / 1000, UTC):%Y-%m-%d %H:%M} UTC"

    async def _trainer(self) -> _Finding:
        if not (measured_ms := (await self._results.get()).measured_ms):
            return "off", "None has measured live quality"
        minutes = (now_ms() - measured_ms) / 60_000
        if minutes > _MISSED_WATCHES * max(1, self._settings.trainer.watch_minutes):
            return "warn", f"Silent for {minutes:,.0f} minutes"
        return "ok", "Watching live quality"

    async def _ledger(self) -> _Finding:
        if stuck := await self._stuck(self._settings.ledger.group, [self._settings.topics.privacy]):
            return "warn", stuck.capitalize()
        return "ok", "Keeping up"

    def _chain(self) -> _Finding:
        if self._settings.chain.url is None:
            return "off", "chain.url is not set"
        return "ok", f"Entries anchored: {Contract(self._settings.chain).head().size:,}"

    async def _stuck(self, group: str, topics: Sequence[str]) -> str | None:
        """Words for a group that had messages waiting at the last look, and has committed none since."""
        earlier, now = self._earlier.get(group), await self._offsets.progress(group, topics)
        self._earlier[group] = now
        stuck = earlier and earlier.lag and earlier.committed == now.committed
        return f"not advancing, with {now.lag:,} waiting" if stuck else None
