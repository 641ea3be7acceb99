import json
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from core.archive import write_archive
from core.errors import ClickwakeError
from core.events import Impression
from core.registry import Registry
from core.settings import Settings
from core.settings.trainer import Trainer
from tests import cli
from tests.training.content.logs import SMALL, simulation, small_bundle, small_examples
from tests.training.trainer.traffic import settings_in
from training.click_task import CLICK
from training.trainer import role
from training.trainer.gate import examine
from training.trainer.run import run

BRIEF = {f"content.{name}": str(value) for name, value in SMALL.model_dump(exclude_unset=True).items()}


@pytest.fixture
def settings(tmp_path):
    return Settings.load().replace(
        settings_in(tmp_path) | BRIEF | {"privacy.secret": "s" * 32, "trainer.min_clicks": "100"}
    )


def test_the_commands_serve_the_content_task_beside_the_click_models(tmp_path):
    log, ads = tmp_path / "events.jsonl", tmp_path / "ads.jsonl"
    traffic = "--events", 4000, "--users", 100, "--click-rate", 0.3, "--keyword-share", 0.5
    cli.run("simulate", *traffic, "--out", log, "--ads", ads)
    where = "--task", "content", "--registry", tmp_path / "models"
    assert "Give --ads" in cli.refusal("train", log, *where)
    assert "clickwake train --task content" in cli.run("models", "list", *where).stdout

    options = *where, "--ads", ads
    cli.run("train", log, *options, "--until", "2026-01-06", "--tune", 1, settings=BRIEF)
    assert "1 (current)" in cli.run("models", "list", *where).stdout
    assert Registry(str(tmp_path / "models")).versions() == []
    assert "Content model 1" in (tmp_path / "models/content/1/report.html").read_text()

    offered = {ad["id"]: ad["keywords"] for ad in cli.json_lines(ads.read_text())}
    lines = cli.json_lines(cli.run("score", log, *options, "--out", "-", "--from", "2026-01-07").stdout)
    assert lines
    for line in lines:
        first, second = line["keywords"]
        assert first["p"] >= second["p"]
        assert {first["keyword"], second["keyword"]} <= set(offered[line["ad"]])
    report = json.loads(cli.run("evaluate", log, *options, "--json").stdout)
    assert f"{report['baseline']['auc']:.4f}" in cli.run("evaluate", log, *options).stdout
    assert "would overwrite" in cli.refusal("score", log, *options, "--out", ads)


def test_the_gate_refuses_a_corrupt_worse_or_miscalibrated_content_model():
    good, held_out = small_bundle(), small_examples()

    def failures(bundle):
        return {check.name for check in examine(bundle, good, held_out, Trainer()) if not check.passed}

    shifted = msgspec.structs.replace(good.calibration, intercept=good.calibration.intercept + 0.5)
    blind = good.arrays | {"embedding": np.zeros_like(good.arrays["embedding"])}
    assert failures(good) == set()
    assert "Calibration" in failures(replace(good, calibration=shifted))
    assert "Clicks on keywords" in failures(replace(good, arrays=blind))
    assert failures(replace(good, arrays=good.arrays | {"embedding": good.arrays["embedding"][:3]})) == {
        "Bundle"
    }


def test_the_trainer_learns_from_the_catalogues_ads_even_if_the_click_model_fails(
    settings, database, catalogue, monkeypatch
):
    def fail(*_, **__):
        raise ClickwakeError("Not now.")

    monkeypatch.setattr(CLICK, "fit", fail)
    catalogue.ads.put(simulation().ads)
    write_archive(settings, list(simulation()))
    outcomes = role.once(settings.replace(database))
    assert next(outcomes) == ("promoted", "Content: Model 1 passed, and is now current.")
    with pytest.raises(ClickwakeError, match="Not now"):
        next(outcomes)
    registry = Registry(settings.registry, "content")
    assert {"shop", "now"} <= set(registry.load().bundle.words)
    assert b"Passed the gate" in registry.folder.get("1/report.html")
    assert "No impression has matured" in run(settings, task="content").reason


def test_a_deployment_without_keywords_hears_nothing_of_content(settings, dead_database, caplog):
    events = list(simulation())[:2000]
    write_archive(settings, [e for e in events if not (isinstance(e, Impression) and e.keywords)])
    with caplog.at_level("INFO"):
        assert run(settings.replace(dead_database), task="content") == ("idle", "")
    assert not caplog.records
    assert not Path(settings.registry, "content").exists()
