"""The way of one batch: decode, update, score, publish, acknowledge."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec

from core.errors import OutageError
from core.events import Event
from core.health import Health
from core.journal import Journal
from core.privacy import Pseudonyms
from core.settings import Settings
from core.times import HOUR_MS
from stream import metrics, state
from stream.batch import Batch
from stream.choices import Choices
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
        self._codec = settings.codec()
        self._rules = settings.rules()
        self._pseudonyms = Pseudonyms(settings.privacy)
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
        topics, worker = self._settings.topics, self._settings.worker

        with metrics.STAGE_SECONDS.labels("decode").time():
            events, letters = batch.decode(self._codec, self._rules, worker.max_ahead_hours * HOUR_MS)
            journal = Journal(events, self._rules)
            pseudonyms = list(map(self._pseudonyms.of, journal.users))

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
            scored = await patiently(lambda: self._score(events, update))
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
            await self._choices.settle(update, [user for outputs, _ in scored for user in outputs.profiled])

        lease.published |= batch.ends
        lease.overgrown |= update.overgrown
        for outputs, _ in scored:
            outputs.count()
        metrics.count_batch(len(batch), batch.age_s, [letter.field for letter in letters])
        self._pulse.note(batch)

    async def _score(self, events: Sequence[Event], update: state.Update) -> list[tuple[Outputs, Scores]]:
        """A part for each model. A repeated attempt takes the models anew, as they may have changed."""
        if (lineup := self._serving.lineup) is None:
            raise OutageError("the registry", "it has no model")
        scored = []
        for model, users in lineup.arms(update.journal.users):
            outputs = Outputs(events, update, self._settings.worker.top_campaigns, model, users)
            scored.append((outputs, await self._serving.score(model, outputs.question)))
        return scored


def _joined(parts: Iterable[Records]) -> Records:
    first, *rest = parts
    for more in rest:
        first = Records([*first.keys, *more.keys], [*first.values, *more.values])
    return first


async def _after(previous: asyncio.Task[None] | None) -> None:
    if previous is not None:
        await previous
