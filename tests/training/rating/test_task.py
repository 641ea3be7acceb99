import json
from dataclasses import replace
from pathlib import Path

import msgspec
import optuna

from core.archive import write_archive
from core.registry import Registry
from core.settings import Settings
from tests.cli import json_lines, run
from training.rating.examples import label
from training.trainer import gate
from training.trainer.run import run as run_trainer

QUICK = {"rating.epochs": "1", "rating.audience_factors": "8", "rating.steps": "4"}


def test_the_commands_tune_with_hmwso_score_and_evaluate(ratings, cut_ms, tmp_path, monkeypatch):
    log, studies, create = tmp_path / "ratings.jsonl", [], optuna.create_study
    log.write_bytes(msgspec.json.Encoder().encode_lines(ratings))
    monkeypatch.setattr(
        optuna, "create_study", lambda **given: studies.append(create(**given)) or studies[-1]
    )
    common = log, "--task", "rating", "--registry", tmp_path / "registry"
    run("train", *common, "--until", cut_ms, "--tune", 2, settings=QUICK)
    assert type(studies[0].sampler).__name__ == "Hmwso"
    assert Registry(str(tmp_path / "registry")).current() is None
    page = (tmp_path / "registry/rating/1/report.html").read_text()
    assert all(text in page for text in ("5-class accuracy", "What each part adds", "LSTM-SC 0."))

    scored = json_lines(run("score", *common, "--from", cut_ms, "--out", "-").stdout)
    errors = [line["predicted"] - event.rating for line, event in zip(scored, ratings[-800:], strict=True)]
    report = json.loads(run("evaluate", *common, "--json").stdout)
    assert abs(report["model"]["mae"] - sum(map(abs, errors)) / 800) < 1e-6
    assert "Split convolutions" in run("evaluate", *common).stdout


def test_the_gate_refuses_a_model_that_is_too_generous(bundle, ratings):
    later, rules = label(ratings).take(slice(-800, None)), Settings.load().trainer
    generous = replace(bundle, arrays=bundle.arrays | {"lstm_sc.bias": bundle.arrays["lstm_sc.bias"] + 0.5})
    assert all(check.passed for check in gate.examine(bundle, generous, later, rules))
    failed = [check.name for check in gate.examine(generous, bundle, later, rules) if not check.passed]
    assert failed == ["Calibration", "Ratings"]


def test_the_trainer_promotes_a_model_of_the_archives_ratings(ratings, tmp_path):
    places = {"registry": str(tmp_path / "registry"), "archive.location": str(tmp_path / "archive")}
    settings = Settings.load().replace(QUICK | places | {"privacy.secret": "s" * 32})
    write_archive(settings, ratings)
    assert run_trainer(settings, task="rating").result == "promoted"
    assert "Passed the gate" in Path(settings.registry, "rating/1/report.html").read_text()
    assert run_trainer(settings, task="rating").result == "idle"
