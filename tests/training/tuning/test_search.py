import math
import multiprocessing
import os
import signal
import time
from types import SimpleNamespace

import optuna
import pytest
from optuna.trial import TrialState

from clickwake.local import MySql
from clickwake.simulator import Traffic, simulate
from core.errors import ClickwakeError
from core.labels import label
from core.recipe import Recipe
from core.settings import Settings, Tuning
from tests.secure_services import Certificates
from training import train
from training.tuning import tune
from training.tuning.recipes import CLICK_SEARCH, serving_cost
from training.tuning.storage import open_storage

BASE = Recipe(epochs=2)
TRAFFIC = Traffic(users=40, events=1500, click_rate=0.2)


@pytest.fixture(scope="module")
def examples():
    return label(simulate(TRAFFIC), BASE.attribution_ms)


@pytest.fixture
def trained(monkeypatch):
    """Replaces training with a formula, and lists the recipes that it is given."""
    recipes = []

    def fit(_examples, recipe, *, seed, on_check):
        recipes.append(recipe)
        loss = abs(math.log10(recipe.learning_rate) + 2.5) + recipe.dropout
        for epoch in range(3):
            on_check(epoch, math.nan if recipe.optimizer == "sgd" else loss + 1)
        return SimpleNamespace(summary=SimpleNamespace(log_loss=loss))

    monkeypatch.setattr(train, "fit", fit)
    return recipes


def tuning(**given):
    return Settings.model_construct(tuning=Tuning(**given))


def stored_trials(settings, registry=None):
    with open_storage(settings, registry) as storage:
        (name,) = optuna.get_all_study_names(storage)
        return optuna.load_study(study_name=name, storage=storage).trials


def in_processes(count, function):
    processes = [multiprocessing.get_context("fork").Process(target=function) for _ in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_the_result_is_the_loss_that_training_its_recipe_gives(examples):
    result = tune(examples, BASE, tuning(), 2, seed=3)
    assert result.trials[0].parameters == CLICK_SEARCH.parameters_in(BASE)
    assert result.log_loss == min(trial.value for trial in result.trials)
    assert result.log_loss == train.fit(examples, result.recipe, seed=3).summary.log_loss


@pytest.mark.parametrize("optimizer", ["upo", "hmwso", "qso"])
def test_it_improves_on_the_base_and_trains_nothing_over_budget(examples, trained, optimizer):
    lines = []
    result = tune(
        examples, BASE, tuning(optimizer=optimizer, max_cost_ratio=1.5), 25, on_progress=lines.append
    )
    assert len(trained) == len(result.trials) == len(lines) == 25
    assert max(map(serving_cost, trained)) <= 1.5 * serving_cost(BASE)
    assert result.log_loss < result.trials[0].value
    assert {trial.state for trial in result.trials} == {"complete", "pruned", "failed"}
    assert all((trial.value is None) == (trial.state != "complete") for trial in result.trials)
    assert lines[-1].startswith("Trial 25 of 25")


def test_it_opens_with_the_last_best_under_the_present_settings(examples, trained):
    last = Recipe(learning_rate=10**-2.5, dropout=0, hidden=7)
    result = tune(examples, BASE, tuning(), 3, start_from=last)
    assert [CLICK_SEARCH.parameters_in(each) for each in trained[:2]] == [
        CLICK_SEARCH.parameters_in(last),
        CLICK_SEARCH.parameters_in(BASE),
    ]
    assert (result.recipe.dropout, result.recipe.hidden) == (0, BASE.hidden)


def test_a_study_is_resumed_only_for_the_same_data_and_search(examples, trained, tmp_path):
    registry = str(tmp_path / "100% {odd}? é")
    first = tune(examples, BASE, tuning(), 2, registry=registry)
    read_again = label(simulate(TRAFFIC), BASE.attribution_ms)
    assert tune(read_again, BASE, tuning(), 3, registry=registry).trials[:2] == first.trials
    assert len(trained) == 3
    read_again.clicked[5] ^= True
    tune(read_again, BASE, tuning(), 1, registry=registry)
    tune(examples, Recipe(epochs=2, hidden=7), tuning(), 1, registry=registry)
    assert len(trained) == 5
    assert {path.name for path in tmp_path.glob("*/*")} == {"tuning.sqlite", "study.json"}


def test_a_killed_study_goes_on_without_waiting_and_fails_the_lost_trial(examples, trained, tmp_path):
    settings, registry = tuning(lost_after_s=2), str(tmp_path)
    fit = train.fit

    def killed_in_the_third_trial():
        def mortal(*args, **options):
            if len(trained) == 2:
                time.sleep(0.5)  # For its first heartbeat.
                os.kill(os.getpid(), signal.SIGKILL)
            return fit(*args, **options)

        train.fit = mortal
        tune(examples, BASE, settings, 4, registry=registry)

    assert in_processes(1, killed_in_the_third_trial) == [-signal.SIGKILL]
    assert len(tune(examples, BASE, settings, 4, registry=registry).trials) == 4
    assert len(trained) == 2
    time.sleep(3)
    assert len(tune(examples, BASE, settings, 5, registry=registry).trials) == 5
    assert stored_trials(settings, registry)[2].state == TrialState.FAIL


def test_processes_share_a_study_through_mysql_under_its_tls_settings(examples, trained, tmp_path):
    fit, together = train.fit, multiprocessing.get_context("fork").Barrier(3)

    def work():
        def overlapping(*args, **options):
            if len(trained) < 3:
                together.wait(60)
            return fit(*args, **options)

        train.fit = overlapping
        tune(examples, BASE, settings, 12)

    certificates = Certificates(tmp_path)
    cert, key = certificates.issue("server")
    args = ["--innodb-flush-log-at-trx-commit=0", f"--ssl-cert={cert}", f"--ssl-key={key}"]
    with MySql(tmp_path, args=args) as server:
        settings = tuning(storage=server.address).replace({"mysql.tls.ca": certificates.ca})
        assert in_processes(3, work) == [0, 0, 0]
        trials = stored_trials(settings)
        with open_storage(settings, None) as storage, storage.engine.connect() as connection:
            assert connection.connection.ctx.check_hostname
        with pytest.raises(ClickwakeError, match=r"certificate verify failed.*mysql\.tls"):
            tune(examples, BASE, tuning(storage=server.address).replace({"mysql.tls.enabled": True}), 1)
        wrong = tuning(storage=server.address.replace("@", "wrong@"))
        with pytest.raises(ClickwakeError, match=r"Access denied.*tuning\.storage") as refusal:
            tune(examples, BASE, wrong, 1)
        with pytest.raises(ClickwakeError, match=r"TLS is set in mysql\.tls"):
            tune(examples, BASE, tuning(storage=f"{server.address}?ssl_disabled=true"), 1)
        server.child.kill()
    assert "wrong" not in str(refusal.value)
    assert 12 <= len(trials) <= 14
    assert len({tuple(sorted(trial.params.items())) for trial in trials}) == len(trials)


def test_a_damaged_file_a_bad_url_and_too_many_trials_are_refused(examples, tmp_path):
    (tmp_path / "tuning.sqlite").write_text("not a database" * 100)
    with pytest.raises(ClickwakeError, match=r"tuning\.sqlite.*delete it"):
        tune(examples, BASE, tuning(), 1, registry=str(tmp_path))
    with pytest.raises(ClickwakeError, match="must read mysql://"):
        tune(examples, BASE, tuning(storage="host/database"), 1)
    with pytest.raises(ClickwakeError, match="from 1 to 500"):
        tune(examples, BASE, tuning(), 501)


def test_data_that_cannot_be_learned_from_stops_the_search(examples):
    with pytest.raises(ClickwakeError, match="Training needs at least"):
        tune(examples.take(slice(12)), BASE, tuning(), 5)


def test_a_trial_that_another_process_failed_is_replaced(examples, trained, monkeypatch, tmp_path):
    fit = train.fit

    def given_up_on(*args, **options):
        if not trained:
            with open_storage(tuning(), str(tmp_path)) as storage:
                (name,) = optuna.get_all_study_names(storage)
                optuna.load_study(study_name=name, storage=storage).tell(0, state=TrialState.FAIL)
        return fit(*args, **options)

    monkeypatch.setattr(train, "fit", given_up_on)
    (trial,) = tune(examples, BASE, tuning(), 1, registry=str(tmp_path)).trials
    assert (trial.state, len(trained)) == ("complete", 2)
