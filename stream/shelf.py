"""The registry's models in memory, so that what is in use outlives damage to the registry."""

import logging
import time
from collections.abc import Collection
from typing import Generic

from core.errors import ClickwakeError
from core.registry import Kind, Model, Registry
from core.tasks import Task

log = logging.getLogger(__name__)

RETRY_S = 10


def title(task: Task, version: str) -> str:
    return f"model {version}" if task == "click" else f"{task} model {version}"


class Shelf(Generic[Kind]):
    def __init__(self, registry: Registry[Kind]) -> None:
        self._registry = registry
        self._models: dict[str, Model[Kind]] = {}
        self._retry_at: dict[str, float] = {}
        self.faults: dict[str, str] = {}
        """Why each version that was asked for cannot be had."""

    def get(self, version: str) -> Model[Kind] | None:
        """This may block on the registry."""
        if version not in self._models and time.monotonic() >= self._retry_at.get(version, 0):
            try:
                self._models[version] = self._registry.load(version)
                self.faults.pop(version, None)
            except ClickwakeError as error:
                if self.faults.get(version) != str(error):
                    log.error("Cannot use %s. %s", title(self._registry.task, version), error)
                self.reject(version, error)
        return self._models.get(version)

    def reject(self, version: str, error: ClickwakeError) -> None:
        self._models.pop(version, None)
        self.faults[version], self._retry_at[version] = str(error), time.monotonic() + RETRY_S

    def keep_only(self, versions: Collection[str | None]) -> None:
        self._models = {version: model for version, model in self._models.items() if version in versions}
