"""When to fetch, commit and start over: the one place that orders a worker's offsets."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from core.errors import OutageError
from core.health import Health
from core.settings import Settings
from stream import metrics, state
from stream.consent_topic import ConsentTopic
from stream.intake import EvictedError, Intake
from stream.lease import Gap, Lease
from stream.mender import Mender
from stream.models import Serving
from stream.outlet import Outlet
from stream.pipeline import Job, Pipeline
from stream.pulse import Pulse
from stream.watchdog import StuckError, Watchdog

log = logging.getLogger(__name__)

# One batch each in Redis, in the model and on its way to Kafka.
_IN_FLIGHT = 3
_FETCH_WAIT_S = 0.2
_COMMIT_EVERY_S = 1.0
_LAG_EVERY_S = 2.0
# Twice this fits the 30 s that a rebalance, and Kubernetes after SIGTERM, allow.
_FINISH_S = 10


class Dispatcher:
    def __init__(
        self,
        settings: Settings,
        store: state.Store,
        serving: Serving,
        health: Health,
        pulse: Pulse,
        tasks: asyncio.TaskGroup,
    ) -> None:
        """An error in one of `tasks` ends the worker: carrying on would skip the batch that raised it."""
        self._intake = Intake(settings, on_revoked=self.finish)
        self._outlet = Outlet(settings.kafka, gate=self._confirm)
        self._mender = Mender(settings, self._outlet, self._confirm)
        self._pipeline = Pipeline(settings, store, serving, self._outlet, self._mender, health, pulse)
        self._consent = ConsentTopic(settings)
        self._store = store
        self._serving = serving
        self._health = health
        self._tasks = tasks
        self._lease: Lease | None = None
        self._running: list[asyncio.Task[None]] = []
        self._gaps: list[Gap] = []
        self._committing = asyncio.Lock()
        self._finishing = asyncio.Lock()
        self._restoring = False
        self._watchdog = Watchdog(excused=self._occupied)

    async def run(self, deliver: Callable[[Job], Awaitable[None]]) -> None:
        """Join the group and `deliver` its messages, until cancelled. Each job must reach `start`."""
        while True:
            await self._health.patiently(self._intake.start)
            try:
                async with asyncio.TaskGroup() as loops:
                    for loop in (self._keep_committing, self._keep_watching, self._watchdog.run):
                        loops.create_task(loop())
                    loops.create_task(self._keep_dispatching(deliver))
            except* StuckError as stuck:
                log.warning("%s Joining the group anew.", stuck.exceptions[0])
            await self.finish()
            await self._intake.renew()

    def start(self, job: Job) -> None:
        if job.lease.ended:
            job.made_way.set()
            return
        task = self._tasks.create_task(self._process(job, self._running[-1] if self._running else None))
        task.add_done_callback(self._running.remove)
        task.add_done_callback(lambda _: job.made_way.set())
        self._running.append(task)

    async def finish(self) -> None:
        """Finish the batches in hand and commit. What an outage holds up is left to the next owner."""
        async with self._finishing:
            lease, self._lease = self._lease, None
            metrics.LAG.clear()
            if lease is None:
                return
            lease.ended = True
            if self._running and (held_up := (await asyncio.wait(self._running, timeout=_FINISH_S))[1]):
                for task in held_up:
                    task.cancel()
                # Their records must not arrive after the next owner's newer ones.
                self._outlet.abandon()
            with suppress(OutageError, TimeoutError):
                async with asyncio.timeout(_FINISH_S):
                    await self._commit(lease)

    async def aclose(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_FINISH_S / 2):
                await asyncio.gather(self._intake.aclose(), self._outlet.aclose(), self._mender.aclose())

    async def _keep_dispatching(self, deliver: Callable[[Job], Awaitable[None]]) -> None:
        """Fetch only when there is room, so that batches grow with the load."""
        while True:
            for job in await self._health.patiently(self._fetch):
                await deliver(job)
                await job.made_way.wait()
                while len(self._running) >= _IN_FLIGHT:
                    await asyncio.wait(self._running[:1])

    def _occupied(self) -> bool:
        return bool(self._running) or self._restoring or "redis" in self._health.down()

    async def _fetch(self) -> list[Job]:
        lease = await self._leased()
        try:
            fetch = await self._intake.fetch(_FETCH_WAIT_S)
            positions = {} if fetch else await self._intake.positions()
        except OutageError:
            # A fetch that fails halfway has moved past the messages that it drops.
            if lease is not None:
                lease.ended = True
            raise
        self._watchdog.fetched(bool(fetch))
        if lease is None or lease.ended:
            return []
        self._gaps += lease.gaps(fetch) + lease.pass_over(positions)
        return [Job(batch, lease) for batch in lease.batches(fetch)]

    async def _process(self, job: Job, previous: asyncio.Task[None] | None) -> None:
        try:
            with metrics.IN_FLIGHT.track_inprogress():
                await self._confirm()
                await self._pipeline.process(job, previous)
        except (state.StoreBehindError, EvictedError):
            job.lease.ended = True

    async def _confirm(self) -> None:
        """A worker that was frozen or cut off holds stale scores, and must not publish over its successor."""
        await self._health.patiently(self._intake.confirm)

    async def _leased(self) -> Lease | None:
        """The lease in force, or a new one after a rebalance, a loss in Redis or a first model."""
        old, partitions, holding = self._lease, self._intake.partitions, self._serving.lineup is None
        if old is not None and not old.ended and old.holding == holding:
            return old
        if not partitions:
            return None
        if self._running:
            await asyncio.wait(self._running)
        if old is not None:
            old.ended = True
        committed = await self._intake.committed(partitions) if old is None else old.committed
        ends = await self._intake.ends(partitions)
        self._restoring = True
        try:
            standings = await self._consent.restore(self._store)
        except state.StoreBehindError:
            return None
        finally:
            self._restoring = False
        marks = [
            own | shared for own, shared in zip(await self._store.marks(partitions), standings, strict=True)
        ]
        if partitions is not self._intake.partitions:
            return None
        self._lease = lease = Lease(
            committed if old is None else old.published, committed, ends, marks, holding=holding
        )
        self._intake.seek(lease.applied)
        log.info("Reading %d partitions.", len(partitions))
        if behind := sum(lease.published.values()) - sum(lease.applied.values()):
            log.warning("Redis is up to %d messages behind. Rebuilding from what Kafka retains.", behind)
        return lease

    async def _keep_committing(self) -> None:
        async def commit() -> None:
            if self._lease is not None and not self._lease.ended:
                await self._commit(self._lease)

        while True:
            await asyncio.sleep(_COMMIT_EVERY_S)
            await self._health.patiently(commit)

    async def _commit(self, lease: Lease) -> None:
        """Redis is marked first, so that marks below the committed offsets always mean a loss."""
        async with self._committing:
            published, overgrown, lease.overgrown = dict(lease.published), lease.overgrown, {}
            try:
                await self._store.stamp(lease.marks, dict(lease.applied))
            except state.StoreBehindError:
                lease.ended = True
            if moved := dict(published.items() - lease.committed.items()):
                if not await self._intake.commit(moved):
                    return
                lease.committed = published
                self._health.progressed()
            if overgrown:
                await state.trim(self._store, overgrown, self._pipeline.retention)

    async def _keep_watching(self) -> None:
        """Export the lag, and excuse a worker that commits nothing because it has nothing to commit."""
        applied_before = None
        while True:
            await asyncio.sleep(_LAG_EVERY_S)
            await self._health.patiently(self._report_expired)
            backlog = await self._health.patiently(self._intake.backlog)
            lease = self._lease
            if not any(backlog.values()):
                self._watchdog.caught_up()
            if not backlog:
                self._health.progressed()
            if lease is None or backlog.keys() != lease.applied.keys():
                continue
            for tp, waiting in backlog.items():
                metrics.LAG.labels(*tp).set(waiting + max(0, lease.applied[tp] - lease.committed[tp]))
            caught_up = not self._running and not any(backlog.values())
            if lease.published == lease.committed and (caught_up or lease.applied != applied_before):
                self._health.progressed()
            applied_before = dict(lease.applied)

    async def _report_expired(self) -> None:
        """A gap was a loss if Kafka now retains nothing from where it began."""
        if not (gaps := list(self._gaps)):
            return
        starts = await self._intake.starts(list({gap.partition for gap in gaps}))
        del self._gaps[: len(gaps)]
        for partition, start, end in gaps:
            if (expired := min(end, starts[partition]) - start) > 0:
                metrics.EXPIRED_MESSAGES.inc(expired)
                log.error(
                    "Kafka deleted %d messages of %s/%d, from offset %d, before they were processed. "
                    "They get no predictions. Lengthen the topic's retention, or add workers.",
                    *(expired, *partition, start),
                )
