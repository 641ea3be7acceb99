"""The whole loop, on real Kafka, Redis and Triton."""

from dataclasses import replace

import numpy as np

from clickwake.local.roles import role
from clickwake.local.stack import Stack
from core.archive import Archive
from core.events import Click, Impression
from core.registry import Registry
from tests import cli
from tests.live import eventually
from tests.training.trainer.traffic import between, settings_in
from training.trainer.watch import watch


def test_quality_falls_with_a_shift_and_recovers_and_faults_are_refused(live, events, early, tmp_path):
    overrides = live.overrides | settings_in(tmp_path) | {"archive.flush_every_s": "0.2"}
    stack = Stack(tmp_path / "stack", overrides)
    settings, registry, archive = stack.settings, Registry(overrides["registry"]), Archive(stack.settings)
    registry.publish(early)
    archiver = live.enter_context(role("archiver", overrides, tmp_path / "archiver.log"))
    worker, shown = live.enter_context(stack).add_worker(), []

    def stream(some):
        live.send(some)
        shown.extend(event.id for event in some if isinstance(event, Impression))

    def live_auc():
        def archived():
            stack.check()
            assert archiver.running, archiver.log_tail()
            return len(archive.predictions()) == len(shown)

        eventually(archived)
        last_ms = archive.predictions()["ts"].max()
        eventually(lambda: (archive.watermark_ms() or 0) >= last_ms)
        return {version: figures.auc for version, figures in watch(settings).items()}

    stream(between(events, 5, 6))
    assert live_auc()["1"] > 0.75
    stream(between(events, 6, 9))
    assert live_auc()["1"] < 0.6

    assert "Model 2 passed, and is now current" in cli.run("trainer", "--once", settings=overrides).stdout
    flowing = iter(np.array_split(np.array(between(events, 9, 9.5), object), 200))
    eventually(lambda: stream(next(flowing, ())) or worker.metric("model_info", version="2"))
    stream([event for rest in flowing for event in rest])

    # Its checksum is right, so only Triton can find that it is corrupt.
    registry.promote(registry.add(replace(early, arrays=early.arrays | {"side": np.zeros(3, np.float32)})))
    eventually(lambda: "Cannot serve model 3" in stack.loader.log_tail())
    stream(between(events, 9.5, 10.5))
    assert live_auc()["2"] > 0.75
    registry.roll_back()
    cli.run("trainer", "--once", settings=overrides)

    stream([event for event in between(events, 10.5, 11.5) if not isinstance(event, Click)])
    live_auc()
    assert "stalled" in cli.run("trainer", "--once", settings=overrides, code=3).stdout
    assert (registry.current(), registry.versions()) == ("2", ["1", "2", "3"])

    clicks = live.clicks()
    assert sorted(click["impression"] for click in clicks) == sorted(shown)
    assert {click["model"] for click in clicks} == {"1", "2"}
