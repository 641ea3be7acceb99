import asyncio
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from core import metrics
from core.archive import write_archive
from core.bundle import ARRAYS
from core.errors import ClickwakeError
from core.events import Click, Consent, Impression
from tests import cli
from tests.live import eventually
from tests.training.trainer.traffic import RECIPE, between, day
from training.click_task import CLICK
from training.trainer import role
from training.trainer import run as runs
from training.trainer.lock import BusyError, locked
from training.trainer.run import run
from training.tuning import tune


def fit_as(monkeypatch, make):
    """Stand in for training, where it is not what is tested. The bundle is dated as a real one would be."""

    def fit(examples, *_, **__):
        bundle = make(examples)
        return replace(bundle, summary=msgspec.structs.replace(bundle.summary, through_ms=examples.end_ms))

    monkeypatch.setattr(CLICK, "fit", fit)


def test_it_learns_only_from_final_labels_of_users_who_allow_it_and_only_once(
    settings, registry, events, early, monkeypatch
):
    with pytest.raises(ClickwakeError, match="no archive at"):
        run(settings)
    write_archive(settings)
    assert run(settings).result == "idle"
    log, learned = between(events, 4, 6), []
    refusals = [Consent(id=f"no{n}", user=f"u{n}", ts=day(6), personalised=False) for n in range(100)]
    write_archive(settings, log + refusals)
    fit_as(monkeypatch, lambda examples: learned.append(examples) or early)
    assert run(settings).result == "promoted"

    refusers = {refusal.user for refusal in refusals}
    allowed_ms = [e.ts for e in log if isinstance(e, Impression) and e.user not in refusers]
    assert learned[0].times_ms.tolist() == allowed_ms[: len(learned[0])]
    state = registry.folder.read("trainer/state.json", runs.State)
    assert learned[0].times_ms[-1] < state.tried_through_ms <= log[-1].ts - RECIPE.attribution_ms
    assert b"Passed the gate" in registry.folder.get("1/report.html")
    assert (run(settings).result, registry.versions()) == ("idle", ["1"])


def test_a_refused_first_model_never_becomes_current(
    settings, overrides, registry, events, early, monkeypatch
):
    write_archive(settings, between(events, 8, 10))
    fit_as(monkeypatch, lambda _: early)
    assert "Model 1 was refused" in cli.run("trainer", "--once", settings=overrides, code=3).stdout
    assert b"Refused by the gate" in registry.folder.get("1/report.html")
    assert "1 (refused)" in cli.run("models", "list", settings=overrides).stdout
    assert "gate refused" in cli.refusal("models", "promote", 1, settings=overrides)
    assert "No impression has matured" in cli.run("trainer", "--once", settings=overrides).stdout
    assert registry.current() is None


def test_a_damaged_archive_is_a_failure_and_a_busy_lock_is_not(settings, overrides, registry, events):
    write_archive(settings, between(events, 4, 4.2))
    with locked(registry.folder, 0.2):
        brief = overrides | {"trainer.lock_s": "2"}
        assert "Another trainer" in cli.run("trainer", "--once", settings=brief).stdout
    assert "more clicks" in cli.run("trainer", "--once", settings=overrides, code=3).stdout
    next(Path(settings.archive.location).glob("events/*/*.parquet")).write_bytes(b"torn")
    assert "damaged" in cli.refusal("trainer", "--once", settings=overrides)


def test_a_retry_runs_although_the_killed_trainers_lock_is_fresh(settings, registry):
    write_archive(settings)
    registry.folder.claim("trainer/lock/1")
    (outcome,) = role.once(settings.replace({"trainer.lock_s": "1"}))
    assert "no impression" in outcome.reason


def test_a_rival_that_takes_the_lock_between_tasks_hides_no_failure(settings, monkeypatch):
    def fail(_settings, _check_stop, task):
        raise ClickwakeError("Not now.") if task == "click" else BusyError("Another trainer")

    monkeypatch.setattr(runs, "run", fail)
    with pytest.raises(ClickwakeError, match="Not now"):
        list(role.once(settings))


def test_it_stays_due_until_there_is_data_for_a_first_model(settings, registry, events, early, monkeypatch):
    fit_as(monkeypatch, lambda _: early)
    write_archive(settings, between(events, 4, 4.2))
    assert (run(settings).result, runs.due(registry, 24, "click")) == ("refused", True)
    write_archive(settings, between(events, 4.2, 6))
    assert (run(settings).result, runs.due(registry, 24, "click")) == ("promoted", False)


def test_a_stall_is_refused_until_its_clicks_arrive(settings, registry, events, early, monkeypatch):
    registry.publish(early)
    late = [e for e in between(events, 5.3, 6) if isinstance(e, Click)]
    late_ids = {click.id for click in late}
    write_archive(settings, [e for e in between(events, 3, 6) if e.id not in late_ids])
    fit_as(monkeypatch, lambda _: early)
    assert "stalled" in run(settings).reason
    assert registry.versions() == ["1"]
    write_archive(settings, late)
    assert run(settings).result == "promoted"


@pytest.mark.parametrize("share", ["0", "0.1"])
def test_a_withdrawal_stands_until_new_data_shows_a_clearly_better_model(
    settings, registry, events, early, monkeypatch, share
):
    settings = settings.replace({"trainer.canary_share": share, "trainer.min_clicks": "100"})
    registry.publish(early)
    write_archive(settings, between(events, 4, 5))
    with monkeypatch.context() as patch:
        fit_as(patch, lambda _: early)
        assert run(settings).result == ("promoted" if share == "0" else "canary")
        assert run(settings).result == "idle"
        cli.run("models", "rollback", "--registry", settings.registry)
        write_archive(settings, between(events, 5, 5.1))
        assert "withdrawn" in run(settings).reason
        write_archive(settings, between(events, 5.1, 6))
        assert "not clearly better" in run(settings).reason
    assert (registry.current(), registry.pointer().canary) == ("1", None)
    write_archive(settings, between(events, 6, 9))
    assert run(settings).result == ("promoted" if share == "0" else "canary")


def test_a_change_by_hand_during_a_run_wins(settings, registry, events, early, monkeypatch):
    registry.publish(early)
    write_archive(settings, between(events, 4, 6))
    fit_as(monkeypatch, lambda _: registry.promote(registry.add(early)) or early)
    assert "changed meanwhile" in run(settings).reason
    assert registry.current() == "2"


def test_a_corrupt_current_model_does_not_stop_learning(settings, registry, events, early, monkeypatch):
    registry.publish(early)
    registry.promote(registry.add(early))
    registry.folder.put(f"2/{ARRAYS}", b"torn")
    write_archive(settings, between(events, 4, 6))
    fit_as(monkeypatch, lambda _: early)
    assert run(settings).result == "promoted"
    assert b"for model 1" in registry.folder.get("3/report.html")


def test_it_retunes_when_due_from_the_last_best(settings, registry, events, early, monkeypatch):
    tuning = {"trainer.tune_trials": "1", "trainer.tune_every_days": "1.5", "trainer.min_clicks": "100"}
    settings, starts, recipes = settings.replace(tuning), [], []

    def search(*args, start_from, **options):
        starts.append(start_from and start_from.dropout)
        found = tune(*args, start_from=start_from, **options)
        return msgspec.structs.replace(
            found, recipe=found.recipe.model_copy(update={"dropout": len(starts) / 8})
        )

    monkeypatch.setattr(runs, "tune", search)
    monkeypatch.setattr(CLICK, "fit", lambda _, recipe, **__: recipes.append(recipe) or early)
    for first in (3, 4, 5):
        write_archive(settings, between(events, first, first + 1))
        run(settings)
    assert starts == [None, 0.125]
    assert [recipe.dropout for recipe in recipes] == [0.125, 0.125, 0.25]
    assert b"search of 1 trials" in registry.folder.get("2/report.html")


def test_the_schedule_outlives_a_failure_and_a_restart(settings, registry, events, early, monkeypatch):
    settings, fits = settings.replace({"trainer.watch_minutes": "0.002"}), []
    write_archive(settings, between(events, 4, 6))

    def second_time(_):
        fits.append(None)
        if len(fits) == 1:
            raise ClickwakeError("Not now.")
        return early

    def finished_s():
        return metrics.REGISTRY.get_sample_value("clickwake_trainer_finished_seconds", {"task": "train"})

    async def until_a_turn_succeeds():
        stop, before = asyncio.Event(), finished_s()
        task = asyncio.create_task(role.run(settings, stop))
        await asyncio.to_thread(eventually, lambda: finished_s() != before or task.done())
        stop.set()
        await task

    fit_as(monkeypatch, second_time)
    asyncio.run(until_a_turn_succeeds())
    assert registry.current() == "1"
    write_archive(settings, between(events, 6, 8))
    asyncio.run(until_a_turn_succeeds())
    assert len(fits) == 2
