"""The worker role: wire its parts together, and run until told to stop."""

import asyncio
import gc
import logging
from contextlib import aclosing

from core.health import STOPPING, Health
from core.kafka import ensure_topics
from core.monitor import monitoring
from core.privacy import Pseudonyms
from core.registry import Registry
from core.settings import Settings
from stream.agent import App
from stream.dispatcher import Dispatcher
from stream.models import Serving
from stream.pulse import Pulse
from stream.scoring import LocalScorer, Scorer
from stream.state import Store
from stream.triton.client import TritonScorer
from stream.warm_up import warm_up

log = logging.getLogger(__name__)


async def run(settings: Settings, stop: asyncio.Event) -> None:
    """Once `stop` is set, finish the batches in hand, commit, leave the group and return."""
    health = Health()
    scorer: Scorer = TritonScorer(settings.triton) if settings.triton.url else LocalScorer()
    if not settings.triton.url:
        log.info("No triton.url is set, so this worker scores in its own process.")
    serving = Serving(Registry(settings.registry), scorer, health, replicated=bool(settings.triton.url))
    fingerprint = Pseudonyms(settings.privacy).fingerprint
    with monitoring(settings.monitor, health):
        async with (
            aclosing(scorer),
            aclosing(Store(settings.redis, fingerprint)) as store,
            aclosing(Pulse(settings.redis)) as pulse,
            asyncio.TaskGroup() as tasks,
            aclosing(Dispatcher(settings, store, serving, health, pulse, tasks)) as dispatcher,
        ):
            work = tasks.create_task(_work(settings, dispatcher, serving, health, pulse))
            await stop.wait()
            health.not_serving = STOPPING
            work.cancel()
            await dispatcher.finish()


async def _work(
    settings: Settings, dispatcher: Dispatcher, serving: Serving, health: Health, pulse: Pulse
) -> None:
    app = App(settings.kafka.group, dispatcher.start)
    try:
        async with asyncio.TaskGroup() as starting:
            starting.create_task(app.start())
            starting.create_task(asyncio.to_thread(warm_up))
            await health.patiently(lambda: asyncio.to_thread(ensure_topics, settings))
            await serving.start()
        # What the imports made lives for good, and the collector need not walk it during every batch.
        gc.freeze()
        async with asyncio.TaskGroup() as running:
            running.create_task(serving.follow())
            running.create_task(pulse.keep_reporting())
            await dispatcher.run(app.jobs.put)
    finally:
        await app.stop()
