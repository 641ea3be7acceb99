"""Several Triton replicas, each with its loader, and canaries."""

import asyncio
import os
import time
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import pytest

from clickwake.local.roles import role
from clickwake.local.triton import Triton
from core.bundle import ARRAYS, Calibration
from core.health import Health
from core.recipe import Recipe
from core.registry import Registry
from stream import replicas
from stream.models import Lineup
from stream.replicas import Replicas
from stream.triton import loader
from stream.triton.client import TritonScorer, name_of
from tests import cli
from tests.live import eventually
from training.score import score
from training.train import train


@pytest.fixture
def registry(shared_registry, tmp_path):
    registry = Registry(str(tmp_path / "registry"))
    bundle = shared_registry.load().bundle
    for intercept in (0.5, 1.5, 2.5):
        registry.publish(replace(bundle, calibration=Calibration(intercept=intercept)))
    return registry


def test_workers_wait_for_every_living_replica_and_survive_restarts(live, registry, shared_traffic, tmp_path):
    other_words = train(
        shared_traffic[:6000], Recipe(epochs=1, min_campaign_count=100, min_category_count=400)
    )
    assert len(other_words.arrays["vocabulary"]) < len(registry.load().bundle.arrays["vocabulary"])
    assert registry.add(other_words) == "4"

    second = live.enter_context(Triton(tmp_path / "triton"))
    addresses = live.settings.triton.url, second.address
    overrides = live.overrides | {"registry": registry.location}
    loaders = [
        live.enter_context(role("loader", overrides | {"triton.url": url}, tmp_path / f"loader-{n}.log"))
        for n, url in enumerate(addresses)
    ]
    worker = live.start_worker(overrides | {"triton.url": f"ipv4:{','.join(addresses)}"})
    sent, stages = [], []

    def holding(version):
        return sum(version in held for held in Replicas(registry.folder).holdings().values())

    def served_by(*versions):
        eventually(lambda: all(worker.metric("model_info", version=version) for version in versions))
        events = shared_traffic[len(sent) : len(sent) + 800]
        sent.extend(events)
        live.send(events)
        live.settle()
        stages.append(({event.id for event in events}, set(versions)))

    async def answered(url, version):
        async with aclosing(TritonScorer(live.settings.triton.model_copy(update={"url": url}))) as triton:
            return (await triton.loaded())[name_of(registry.load(version))]

    def shared_by_both(version):
        before = [asyncio.run(answered(url, version)) for url in addresses]
        for _ in range(2):
            served_by(version)
        assert all(asyncio.run(answered(url, version)) > n for url, n in zip(addresses, before, strict=True))

    eventually(lambda: holding("1") == 2)
    shared_by_both("1")

    # A replica that is slow to load: its report stays fresh, and lacks the new model.
    slow = next(name for name in Replicas(registry.folder).holdings() if name.endswith(str(second.port)))
    loaders[1].freeze()
    os.utime(f"{registry.location}/replicas/{slow}.json", (time.time() + 300,) * 2)
    registry.promote("2")
    eventually(lambda: holding("2") == 1)
    eventually(lambda: "Model 2 is not yet loaded on" in worker.child.log_tail())
    served_by("1")
    assert not worker.metric("model_info", version="2")
    loaders[1].thaw()
    served_by("2")
    shared_by_both("2")

    cli.run("models", "canary", 4, "--share", 0.5, settings=overrides)
    served_by("2", "4")
    served_by("2", "4")
    cli.run("models", "rollback", settings=overrides)
    eventually(lambda: not worker.metric("model_info", version="4"))

    # A dead replica blocks nothing, and comes back to a registry whose current bundle is corrupt.
    second.child.kill()
    registry.promote("4")
    served_by("4")
    loaders[1].stop()
    loaders[0].freeze()
    registry.promote("3")
    registry.folder.put(f"3/{ARRAYS}", b"torn")
    loaders[0].thaw()
    second.start()
    loaders[1].start()
    eventually(lambda: holding("4") == 2)
    served_by("4")

    clicks, bundles = live.clicks(), {version: registry.load(version).bundle for version in "124"}
    expected = {v: {p.impression: p.p_click for p in score(sent, bundle, v)} for v, bundle in bundles.items()}
    assert sorted(click["impression"] for click in clicks) == sorted(expected["1"])
    assert [click["p_click"] for click in clicks] == pytest.approx(
        [expected[click["model"]][click["impression"]] for click in clicks], abs=1e-5
    )
    for ids, versions in stages:
        assert {click["model"] for click in clicks if click["impression"] in ids} == versions
    on_trial = set().union(*(ids for ids, versions in stages if len(versions) == 2))
    sides = {(click["user"], click["model"]) for click in clicks if click["impression"] in on_trial}
    assert len(sides) == len(dict(sides))


def test_a_loader_unloads_its_own_unused_models_and_no_others(live, registry, shared_registry, monkeypatch):
    monkeypatch.setattr(loader, "_LINGER_S", 0.5)
    settings = live.settings.replace({"registry": registry.location})
    registry.start_canary("3", 0.1)
    own, canary, foreign = map(name_of, (registry.load("1"), registry.load("3"), shared_registry.load()))

    kept = set()

    async def once(triton, condition):
        while not condition(loaded := await triton.loaded()):
            assert kept <= loaded.keys()
            kept.update({own, foreign} & loaded.keys())
            await asyncio.sleep(0.02)

    async def watch():
        async with aclosing(TritonScorer(settings.triton)) as triton, asyncio.timeout(90):
            await once(triton, lambda loaded: foreign in loaded)
            following = asyncio.create_task(loader.Loader(settings, triton, Health()).follow())
            await once(triton, lambda loaded: canary in loaded)
            registry.withdraw_canary()
            await once(triton, lambda loaded: canary not in loaded)
            following.cancel()

    asyncio.run(watch())
    assert kept == {own, foreign}


def test_the_report_of_a_replica_that_died_lapses(registry, monkeypatch):
    reports = Replicas(registry.folder)
    reports.report("dead", ["1"])
    assert reports.holdings() == {"dead": ["1"]}
    monkeypatch.setattr(replicas, "LAPSE_S", 0.05)
    eventually(lambda: not reports.holdings())


def test_a_canarys_users_are_its_share_and_stay_as_it_grows(registry):
    users, (main, canary, other) = [f"u{n}" for n in range(20_000)], map(registry.load, "123")
    small, large, others = (
        Lineup(main, model, share).arms(users)[1][1]
        for model, share in ((canary, 0.05), (canary, 0.2), (other, 0.05))
    )
    assert (small.mean(), large.mean()) == pytest.approx((0.05, 0.2), rel=0.1)
    assert large[small].all()
    assert np.mean(others[small]) < 0.1
    assert not large[-1]


@pytest.mark.parametrize(("version", "share"), [(2, 0), (2, 5), (2, "nan"), (1, 0.1), (9, 0.1)])
def test_a_bad_canary_is_refused(registry, version, share):
    assert "Error" in cli.refusal(
        "models", "canary", version, "--share", share, "--registry", registry.location
    )
    assert registry.pointer().canary is None
