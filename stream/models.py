"""The models that a process scores with: the registry's choice, once every Triton replica holds it."""

import asyncio
import logging
from collections.abc import Collection
from typing import Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from core.errors import ClickwakeError, OutageError
from core.folder import CorruptError
from core.health import Health
from core.registry import Kind, Model, Pointer, Registry
from stream import metrics
from stream.calls import Answer, Asked, Call
from stream.replicas import Replicas
from stream.scoring import SCORE, Question, Scorer, Scores
from stream.shelf import Shelf, title

log = logging.getLogger(__name__)

POLL_S = 1.0


class Lineup(NamedTuple, Generic[Kind]):
    main: Model[Kind]
    canary: Model[Kind] | None = None
    share: float = 0.0

    @property
    def models(self) -> list[Model[Kind]]:
        return [self.main, self.canary] if self.canary else [self.main]

    def arms(self, users: Collection[str]) -> list[tuple[Model[Kind], NDArray[np.bool_] | None]]:
        """Each model with its users, or None for all. A last flag stands for the anonymous.

        A user's side is the same on every worker. Raising the share only adds users, and each canary
        draws its own.
        """
        if self.canary is None:
            return [(self.main, None)]
        draws = (xxh3_64_intdigest(f"{self.canary.version} {user}".encode()) for user in users)
        tried = np.append(np.fromiter(draws, np.uint64, len(users)) < int(self.share * 2**64), False)
        return [(self.main, ~tried), (self.canary, tried)] if tried.any() else [(self.main, None)]

    def arm(self, user: str | None) -> Model[Kind]:
        if self.canary is None or user is None:
            return self.main
        return next(model for model, own in self.arms([user]) if own is None or own[0])


class Serving(Generic[Kind]):
    def __init__(self, registry: Registry[Kind], scorer: Scorer, health: Health, *, replicated: bool) -> None:
        """`replicated`: whether the scorer is the Triton replicas that report in the registry."""
        self.lineup: Lineup[Kind] | None = None
        self.registry_empty = False
        """Whether it was read, and had no model."""
        self._registry = registry
        self._shelf = Shelf(registry)
        self._replicas = Replicas(registry.folder) if replicated else None
        self._scorer = scorer
        self._health = health
        self._followed: Pointer | None = None
        """The pointer, if the lineup is all that it asks for and no call has failed since."""
        self.news: str | None = None
        """Why the lineup is not what the pointer asks for."""

    async def start(self) -> None:
        await self._health.patiently(self._refresh)
        if self.lineup is None:
            self._health.not_serving = reason = (
                f"The registry {self._registry.location} has no model, so histories are kept "
                "and impressions wait. Make one with `clickwake train`."
            )
            log.warning("%s", reason)

    async def score(self, model: Model[Kind], question: Question) -> Scores:
        return await self.ask(model, SCORE, question)

    async def ask(self, model: Model[Kind], call: Call[Asked, Answer], question: Asked) -> Answer:
        try:
            return await self._scorer.ask(model, call, question)
        except OutageError:
            # A restarted replica may be unable to get this model back.
            self._followed = None
            raise

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_S)
            await self.catch_up()

    async def catch_up(self) -> None:
        """A model that cannot be had is no outage: the last one goes on serving."""
        try:
            await self._refresh()
        except OutageError as outage:
            self._mention(f"Cannot switch models yet. {outage}")

    async def _refresh(self) -> None:
        try:
            pointer = await asyncio.to_thread(self._registry.pointer)
            self.registry_empty = pointer.current is None
            if pointer == self._followed or self.registry_empty:
                return
            lineup, hindrance = await asyncio.to_thread(self._choose, pointer)
        except ClickwakeError as error:
            raise OutageError("the registry", error) from error
        if lineup is None:
            raise OutageError("the model", hindrance)
        if lineup != self.lineup:
            for model in lineup.models:
                if self.lineup is None or model not in self.lineup.models:
                    try:
                        await self._scorer.prepare(model)
                    except CorruptError as error:
                        self._shelf.reject(model.version, error)
                        await self._refresh()
                        return
            self._switch(lineup)
        self._followed = None if hindrance else pointer
        self._mention(hindrance and f"Cannot switch models yet. {hindrance}")

    def _choose(self, pointer: Pointer) -> tuple[Lineup[Kind] | None, str | None]:
        """The nearest to the pointer that can serve everywhere, and what keeps it from being the same."""
        holdings = self._replicas.holdings() if self._replicas else {}
        hindrances = []

        def usable(version: str) -> Model[Kind] | None:
            lacking = [replica for replica, versions in holdings.items() if version not in versions]
            # The current one is read even so: if it is corrupt, that is the news.
            model = self._shelf.get(version) if not lacking or version == pointer.current else None
            if model and not lacking:
                return model
            waiting = f"Model {version} is not yet loaded on {', '.join(lacking)}."
            hindrances.append(self._shelf.faults.get(version, waiting))
            return None

        in_use = self.lineup.main if self.lineup else None
        main = next(filter(None, map(usable, reversed(pointer.promoted))), in_use)
        lineup = Lineup(main) if main else None
        if main and pointer.canary and (canary := usable(pointer.canary.version)):
            lineup = Lineup(main, canary, pointer.canary.share)
        return lineup, hindrances[0] if hindrances else None

    def _switch(self, lineup: Lineup[Kind]) -> None:
        self.lineup, self._health.not_serving = lineup, None
        self._shelf.keep_only([model.version for model in lineup.models])
        if self._registry.task == "click":
            metrics.MODEL.clear()
            for model, share in zip(lineup.models, (1 - lineup.share, lineup.share), strict=False):
                metrics.MODEL.labels(model.version).set(share)
        trial = (
            f", and model {lineup.canary.version} for {lineup.share:.1%} of users" if lineup.canary else ""
        )
        log.info("Scoring with %s%s.", title(self._registry.task, lineup.main.version), trial)

    def _mention(self, news: str | None) -> None:
        if news and news != self.news:
            log.warning("%s", news)
        self.news = news
