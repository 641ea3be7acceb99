"""Each kind of look, and how long its answer serves."""

import asyncio
from collections.abc import Callable
from functools import partial

from clickwake.api.lookout.dead_letters import sample
from clickwake.api.lookout.offsets import Offsets
from clickwake.api.lookout.probes import Probes
from clickwake.api.lookout.shared import Shared, on_thread
from clickwake.api.lookout.traffic import Meter
from core.catalogue import Catalogue
from core.notes import RESULTS, Results
from core.registry import Registry
from core.settings import Settings


class Lookout:
    def __init__(self, settings: Settings, catalogue: Callable[[], Catalogue]) -> None:
        self._settings = settings
        self._offsets = Offsets(settings)
        self._meter = Meter(settings, self._offsets)
        self.traffic = Shared(self._meter.read, fresh_s=1)
        self.results = Shared(partial(on_thread, self._results), fresh_s=2)
        self.dead_letters = Shared(partial(on_thread, partial(sample, settings)), fresh_s=5)
        self.probes = Probes(settings, self._offsets, self.traffic, self.results, catalogue)

    async def aclose(self) -> None:
        looks = (self.traffic, self.results, self.dead_letters, self.probes)
        await asyncio.gather(*(look.aclose() for look in looks))
        await asyncio.gather(self._meter.aclose(), self._offsets.aclose())

    def _results(self) -> Results:
        return Registry(self._settings.registry).folder.read(RESULTS, Results) or Results()
