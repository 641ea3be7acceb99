"""The way of one batch: decode, update, score, publish, acknowledge."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
import numpy as np

from core.errors import OutageError
from core.health import Health
from core.settings import Settings
from core.strings import Strings, stack
from stream import metrics, state
from stream.batch import Batch
from stream.choices import Choices
from stream.decoding import Decoder, Texts
from stream.lease import Lease
from stream.mender import Mender
from stream.models import Serving
from stream.outlet import Outlet, Records
from stream.outputs import Outputs
from stream.pulse import Pulse
from stream.scoring import Scores

# A smaller batch is mostly fixed cost, so starting the next beside it would only delay both.
_WORTH_OVERLAPPING = 512


@dataclass(eq=False)
class Job:
    batch: Batch
    lease: Lease
    made_way: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the next may begin, which is never before this one is through with Redis."""


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        store: state.Store,
        serving: Serving,
        outlet: Outlet,
        mender: Mender,
        health: Health,
        pulse: Pulse,
    ) -> None:
        self._settings = settings
        self._decode = Decoder(settings)
        self._choices = Choices(settings, store, outlet, health)
        self._store = store
        self._serving = serving
        self._outlet = outlet
        self._mender = mender
        self._health = health
        self._pulse = pulse

    @property
    def retention(self) -> state.Retention:
        lineup = self._serving.lineup
        window = max(model.bundle.window for model in lineup.models) if lineup else 0
        return state.Retention(window, self._settings.redis.max_steps)

    async def process(self, job: Job, previous: asyncio.Task[None] | None) -> None:
        """Waits out outages. Batches overlap, but each publishes only after the `previous` one has."""
        batch, lease, patiently = job.batch, job.lease, self._health.patiently
        topics = self._settings.topics

        with metrics.STAGE_SECONDS.labels("decode").time():
            journal, pseudonyms, texts, letters = self._decode(batch)

        with metrics.STAGE_SECONDS.labels("update").time():
            update = await state.update(
                self._store, journal, pseudonyms, batch, lease.marks, self.retention, self._health
            )
        lease.applied |= batch.ends
        if len(batch) >= _WORTH_OVERLAPPING:
            job.made_way.set()
        if batch.rebuilding:
            await _after(previous)
            lease.overgrown |= update.overgrown
            metrics.REBUILT_MESSAGES.inc(len(batch))
            return
        if lease.holding:
            await _after(previous)
            await self._choices.settle_unscored(update)
            return

        with metrics.STAGE_SECONDS.labels("score").time():
            scored = await patiently(lambda: self._score(texts, update))
        job.made_way.set()

        with metrics.STAGE_SECONDS.labels("publish").time():
            records = {
                topics.clicks: _joined(outputs.clicks(scores) for outputs, scores in scored),
                topics.interests: _joined(outputs.interests(scores) for outputs, scores in scored),
                topics.dead_letters: Records([None] * len(letters), list(map(msgspec.json.encode, letters))),
            }
            await _after(previous)
            async with self._mender.guarding(records[topics.interests]):
                await patiently(lambda: self._outlet.publish(records))
            await self._choices.settle(update, np.concatenate([outputs.profiled for outputs, _ in scored]))

        lease.published |= batch.ends
        lease.overgrown |= update.overgrown
        for outputs, _ in scored:
            outputs.count()
        metrics.count_batch(len(batch), batch.age_s, [letter.field for letter in letters])
        self._pulse.note(batch)

    async def _score(self, texts: Texts, update: state.Update) -> list[tuple[Outputs, Scores]]:
        """A part for each model. A repeated attempt takes the models anew, as they may have changed."""
        if (lineup := self._serving.lineup) is None:
            raise OutageError("the registry", "it has no model")
        scored = []
        for model, users in lineup.arms(update.journal.users):
            outputs = Outputs(texts, update, self._settings.worker.top_campaigns, model, users)
            scored.append((outputs, await self._serving.score(model, outputs.question)))
        return scored


def _joined(parts: Iterable[Records]) -> Records:
    return Records(*(stack(map(Strings.of, columns)) for columns in zip(*parts, strict=True)))


async def _after(previous: asyncio.Task[None] | None) -> None:
    if previous is not None:
        await previous
