"""One task's models in an API process: those of the workers' lineup, but without waiting for Triton."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol

from core.errors import ClickwakeError, OutageError
from core.health import Health
from core.metrics import gauge
from core.registry import Model, Registry
from core.tasks import option_for
from stream.calls import Answer, Asked, Call
from stream.models import Serving
from stream.ranking.relay import Item, Relay, Result
from stream.scoring import LocalScorer, Scorer

MODEL = gauge(
    "api_model_info", "1 for the model that serves each task, but for any canary.", "task", "version"
)

_CHECK_WAIT_S = 2


class Ask(Protocol):
    """Makes a call of one model."""

    async def __call__(self, call: Call[Asked, Answer], question: Asked, /) -> Answer: ...


@dataclass(frozen=True, eq=False)
class Served(Generic[Item, Result]):
    model: Model[Any]
    predictor: Any
    """In this process."""
    relay: Relay[Item, Result]


class Models(Generic[Item, Result]):
    """It is the `Scorer` of its own `Serving`."""

    def __init__(
        self,
        registry: Registry[Any],
        triton: Scorer | None,
        outages: Health,
        send: Callable[[Ask, list[Item]], Awaitable[Sequence[Result]]],
        furnish: Callable[[Served[Item, Result]], Awaitable[None]] | None = None,
    ) -> None:
        """`send` makes the call for a batch. `furnish` is awaited before a model takes any request."""
        self._registry, self._outages, self._send, self._furnish = registry, outages, send, furnish
        self._local = LocalScorer()
        self._scorer = triton or self._local
        self._serving = Serving(registry, self, Health(), replicated=triton is not None)
        self._served: dict[Model[Any], Served[Item, Result]] = {}
        self._exported = ""

    def arm(self, user: str | None) -> Served[Item, Result] | None:
        lineup = self._serving.lineup
        return self._served[lineup.arm(user)] if lineup else None

    @property
    def registry_empty(self) -> bool:
        return self._serving.registry_empty

    def absence(self) -> ClickwakeError:
        """Why there is no model. A deployment may do without all but the click model: that is no outage."""
        task, location = self._registry.task, self._registry.location
        advice = f"the registry {location} has none yet. Make one with `clickwake train{option_for(task)}`."
        outage = OutageError(f"the {task} model", self._serving.news or advice)
        return outage if task == "click" or self._serving.news else ClickwakeError(str(outage))

    async def catch_up(self) -> None:
        await self._serving.catch_up()
        if (lineup := self._serving.lineup) and lineup.main.version != self._exported:
            MODEL.remove(self._registry.task, self._exported)
            self._exported = lineup.main.version
            MODEL.labels(self._registry.task, self._exported).set(1)
        if lineup and not self._serving.news:
            for model in self._served.keys() - lineup.models:
                await self._served.pop(model).relay.aclose()

    async def prepare(self, model: Model[Any]) -> None:
        """Take a model that Triton does not answer for, unless it does answer for the present one."""
        if (served := self._served.get(model)) is None:
            await self._local.prepare(model)
            send = partial(self._send, partial(self._serving.ask, model))
            relay = Relay("triton", send, partial(self._scorer.prepare, model), self._outages)
            served = Served(model, self._local.predictors[model], relay)
            if self._furnish:
                await self._furnish(served)
            self._served[model] = served
        with suppress(TimeoutError):
            await asyncio.wait_for(served.relay.check(), _CHECK_WAIT_S)
        if not served.relay.up and (present := self.arm(None)) and present.relay.up:
            raise OutageError("triton", f"it does not answer for model {model.version}")

    async def ask(self, model: Model[Any], call: Call[Asked, Answer], question: Asked) -> Answer:
        return await self._scorer.ask(model, call, question)

    async def aclose(self) -> None:
        await asyncio.gather(*(served.relay.aclose() for served in self._served.values()))
