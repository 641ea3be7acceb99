"""The loader: it runs beside one Triton, keeps every task's models there, and reports what it holds."""

import asyncio
import logging
import re
import socket
import time
from contextlib import aclosing, suppress
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from core.errors import ClickwakeError, OutageError
from core.health import Health
from core.monitor import monitoring
from core.registry import Model, Pointer, Registry
from core.settings import Settings
from core.tasks import TASKS, Task
from stream.models import POLL_S
from stream.replicas import RENEW_S, Replicas
from stream.shelf import RETRY_S, Shelf, title
from stream.triton.client import TritonScorer, name_of

log = logging.getLogger(__name__)

# The current model and the one before it, so that a rollback finds it warm.
_PROMOTED_KEPT = 2
# Any other model stays until nobody has asked it anything for this long.
_LINGER_S = 30
_QUIET_S = 300
# A model that has passed its check can still go wrong: after a freeze, it may never again answer in step.
_RECHECK_S = 10


async def run(settings: Settings, stop: asyncio.Event) -> None:
    if settings.triton.url is None:
        raise ClickwakeError("No Triton is set. Set triton.url to the server that this loader runs beside.")
    health = Health()
    with monitoring(settings.monitor, health):
        async with aclosing(TritonScorer(settings.triton)) as triton, asyncio.TaskGroup() as tasks:
            # Only the click model decides whether this replica is ready.
            loaders = [
                Loader(settings, triton, health if task == "click" else Health(), task) for task in TASKS
            ]
            work = [tasks.create_task(loader.run(health)) for loader in loaders]
            await stop.wait()
            for task in work:
                task.cancel()


class Loader:
    def __init__(
        self, settings: Settings, triton: TritonScorer, health: Health, task: Task = "click"
    ) -> None:
        self._registry = Registry(settings.registry, task)
        self._replicas = Replicas(self._registry.folder)
        self._shelf = Shelf(self._registry)
        self._triton = triton
        self._health = health
        self._replica = re.sub(r"[^\w.-]", "-", f"{socket.gethostname()}-{settings.triton.url}")
        self._owner = f"{settings.kafka.group} {self._registry.folder.url}"
        self._pointer = Pointer()
        self._held: list[Model[Any]] | None = None
        """Checked, as of the last whole pass. Reporting half a pass would turn workers to other models."""
        self._changed = asyncio.Event()
        self._uses: dict[str, tuple[int, float]] = {}
        """By name: Triton's count of its requests, and when it was last needed."""
        self._retry_at: dict[Model[Any], float] = {}
        self._recheck_at: WeakKeyDictionary[Model[Any], float] = WeakKeyDictionary()
        self._quiet_until: dict[str, float] = {}

    async def run(self, clicks: Health) -> None:
        """Another task's loader does nothing until it has a model, and the click model's has had its turn."""
        while clicks is not self._health and (clicks.unready() or not await self._has_model()):  # noqa: ASYNC110
            await asyncio.sleep(POLL_S)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.follow())
                tasks.create_task(self._keep_reporting())
        finally:
            await self._report(None)

    async def follow(self) -> None:
        with suppress(ClickwakeError):
            await asyncio.to_thread(self._replicas.sweep)
        while True:
            await self._health.patiently(self._keep_loaded)
            self._health.progressed()
            await asyncio.sleep(POLL_S)

    async def _keep_reporting(self) -> None:
        """Apart from loading, which can take longer than a report lasts."""
        while True:
            self._changed.clear()
            held, intact = self._held, False
            with suppress(OutageError):
                intact = held is not None and {*map(name_of, held)} <= (await self._triton.loaded()).keys()
            await self._report(held if intact else None)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), RENEW_S)

    async def _has_model(self) -> bool:
        with suppress(ClickwakeError):
            return await asyncio.to_thread(self._registry.current) is not None
        return False

    async def _keep_loaded(self) -> None:
        loaded, before, now = await self._triton.loaded(), self._held or [], time.monotonic()
        for name, count in loaded.items():
            if name not in self._uses or self._uses[name][0] != count:
                self._uses[name] = count, now
        if any(name_of(model) not in loaded for model in before):
            self._health.not_serving = "Triton has lost its models, and they are being loaded again."

        held = await self._hold_wanted(loaded)
        for name in map(name_of, held):
            self._uses[name] = loaded.get(name, 0), now
        needed = {name for name, (_, at) in self._uses.items() if now - at < _LINGER_S}
        for model in before:
            if model not in held and name_of(model) in needed:
                # A check would count as a use, and keep it for ever.
                self._recheck_at[model] = now + _RECHECK_S
                if await self._hold(model, loaded):
                    held.append(model)
        # A replica that can serve nothing is out of service, and no worker should wait for it.
        useless = self._pointer.current is not None and not held
        self._health.not_serving = "No model can be loaded." if useless else None
        if (news := None if useless else held) != self._held:
            self._held = news
            self._changed.set()
        self._shelf.keep_only([*(model.version for model in held), self._pointer.current])

        for name in self._uses.keys() - needed:
            del self._uses[name]
            if name in loaded and await self._triton.owner(name) == self._owner:
                await self._triton.unload(name)
                log.info("Unloaded %s.", name)

    async def _hold_wanted(self, loaded: dict[str, int]) -> list[Model[Any]]:
        """The latest promoted models that will load, the canary, and the latest that all others hold."""
        others: list[list[str]] = []
        try:
            self._pointer = await asyncio.to_thread(self._registry.pointer)
            others = list((await asyncio.to_thread(self._replicas.holdings)).values())
        except ClickwakeError as error:
            self._mention("pointer", f"Keeping the models as they are. {error}")
        held: dict[str, Model[Any]] = {}

        async def want(version: str) -> None:
            model = await asyncio.to_thread(self._shelf.get, version)
            if model and version not in held and await self._hold(model, loaded):
                held[version] = model

        latest_first = self._pointer.promoted[::-1]
        for version in latest_first:
            if len(held) < _PROMOTED_KEPT:
                await want(version)
        if self._pointer.canary:
            await want(self._pointer.canary.version)
        for version in islice((v for v in latest_first if all(v in own for own in others)), 1):
            await want(version)
        return list(held.values())

    async def _hold(self, model: Model[Any], loaded: dict[str, int]) -> bool:
        """Load, warm and check a model, unless that is done. A bad one must not keep the others out."""
        present, named = name_of(model) in loaded, title(model.task, model.version)
        serving = present and model in (self._held or ())
        if serving and time.monotonic() < self._recheck_at.get(model, 0):
            return True
        if time.monotonic() < self._retry_at.get(model, 0):
            return False
        try:
            if not present or not await self._passes(model):
                if present:
                    # Given the same files again, Triton would keep the process that it has.
                    await self._triton.unload(name_of(model))
                serving = False
                await self._triton.load(model, self._owner)
                await self._triton.prepare(model)
        except ClickwakeError as error:
            # This raises if the fault is the server's.
            await self._triton.loaded()
            self._retry_at = {other: at for other, at in self._retry_at.items() if at > time.monotonic()}
            self._retry_at[model] = time.monotonic() + RETRY_S
            self._mention(model.version, f"Cannot serve {named}. {error}")
            return False
        self._recheck_at[model] = time.monotonic() + _RECHECK_S
        if not serving:
            log.info("Triton serves %s.", named)
        return True

    async def _passes(self, model: Model[Any]) -> bool:
        """One failure may be the tail of a freeze, and is no reason to load the model again."""
        with suppress(ClickwakeError):
            await self._triton.prepare(model)
            return True
        try:
            await self._triton.prepare(model)
        except ClickwakeError as error:
            # This raises if the fault is the server's.
            await self._triton.loaded()
            log.warning(
                "Loading %s again, as it fails its check. %s", title(model.task, model.version), error
            )
            return False
        return True

    async def _report(self, held: list[Model[Any]] | None) -> None:
        try:
            if held is None:
                await asyncio.to_thread(self._replicas.leave, self._replica)
            else:
                await asyncio.to_thread(self._replicas.report, self._replica, [m.version for m in held])
        except ClickwakeError as error:
            self._mention("report", f"Workers will not wait for this replica. {error}")

    def _mention(self, subject: str, news: str) -> None:
        if time.monotonic() >= self._quiet_until.get(subject, 0):
            log.warning("%s", news)
            self._quiet_until[subject] = time.monotonic() + _QUIET_S
