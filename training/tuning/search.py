"""The search for a recipe: train candidates, stop the hopeless ones early, and keep the best."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, Generic

import optuna
from msgspec import Struct
from optuna.exceptions import UpdateFinishedTrialError
from optuna.pruners import BasePruner, MedianPruner, NopPruner
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from core import notes
from core.errors import ClickwakeError
from core.notes import Trial
from core.registry import Registry
from core.settings import Settings
from core.settings.tuning import Tuning
from core.tasks import Task
from core.times import now_ms
from training.tuning.history import UNJUDGED, interrupted
from training.tuning.hmwso import Hmwso
from training.tuning.optimizer import Optimizer
from training.tuning.qso import Qso
from training.tuning.recipes import CLICK_SEARCH, AnyRecipe, Search
from training.tuning.space import Space
from training.tuning.storage import open_storage, study_name
from training.tuning.upo import Upo

MAX_TRIALS = 500
"""Choosing a trial takes time in the cube of their number."""
_OPTIMIZERS: dict[str, type[Optimizer]] = {"upo": Upo, "hmwso": Hmwso, "qso": Qso}
_TASKS: dict[str, Task] = {"training": "click", "content": "content", "rating": "rating"}
_STATES: dict[TrialState, notes.TrialState] = {
    TrialState.COMPLETE: "complete",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "failed",
}


class TuningResult(Struct, Generic[AnyRecipe], frozen=True):
    recipe: AnyRecipe
    log_loss: float
    """Or the task's other loss."""
    trials: list[Trial]
    """In the order they began, with those of earlier runs and other processes. None was interrupted."""


def tune(
    examples: object,
    base: AnyRecipe,
    settings: Settings,
    trials: int,
    *,
    search: Search[Any, Any] = CLICK_SEARCH,
    seed: int = 0,
    start_from: AnyRecipe | None = None,
    registry: str | None = None,
    on_progress: Callable[[str], None] | None = None,
) -> TuningResult[AnyRecipe]:
    """Run the study of these examples until it has `trials` results. It opens with `start_from` and `base`.

    Only the searched parameters are read from `start_from`. The `registry` is told of each trial, and a
    local one keeps the study.
    """
    if not 1 <= trials <= MAX_TRIALS:
        raise ClickwakeError(f"Cannot tune with {trials:,} trials. Give from 1 to {MAX_TRIALS}.")
    rules, report = settings.tuning, on_progress or (lambda _: None)
    starts = [search.parameters_in(recipe) for recipe in (start_from, base) if recipe]
    space = search.space_around(base, starts, rules.max_cost_ratio)
    optimizer = rules.optimizer or search.optimizer
    terms = (base, starts, seed, optimizer, rules.max_cost_ratio, rules.prune)

    def show(results: list[Trial]) -> None:
        shown = notes.Study(
            updated_ms=now_ms(),
            optimizer=optimizer,
            loss_name=search.loss_name,
            wanted=trials,
            trials=results,
        )
        # Only the console reads it, which is no reason to end a long search.
        with suppress(ClickwakeError):
            if registry:
                Registry(registry, _TASKS[search.section]).folder.write(notes.STUDY, shown)

    with open_storage(settings, registry) as storage:
        study = optuna.create_study(
            storage=storage,
            sampler=_OPTIMIZERS[optimizer](space, trials, seed, starts=starts),
            pruner=pruner_for(rules),
            study_name=study_name(examples, *terms),
            load_if_exists=True,
        )
        if done := len(_results(study)):
            report(f"Resuming a study that has {done} of {trials} trials")
        objective = partial(judge, examples, base, space, seed, search=search)
        while len(results := _results(study)) < trials:
            show(results)
            try:
                study.optimize(objective, 1, callbacks=[partial(_announce, report, trials, search.loss_name)])
            except (UpdateFinishedTrialError, ValueError) as error:
                # A process that was paused for long may find that another has failed its trial.
                if isinstance(error, ValueError) and "Cannot tell a FAIL trial" not in str(error):
                    raise
    show(results)
    if (best := _best(results)) is None or best.value is None:
        raise ClickwakeError(f"Training diverged in every trial. Lower {search.section}.learning_rate.")
    return TuningResult(search.recipe_with(base, best.parameters), best.value, results)


def pruner_for(settings: Tuning) -> BasePruner:
    return (
        MedianPruner(n_startup_trials=5, n_warmup_steps=1, n_min_trials=3) if settings.prune else NopPruner()
    )


def judge(
    examples: object,
    base: Any,
    space: Space,
    seed: int,
    trial: optuna.Trial,
    search: Search[Any, Any] = CLICK_SEARCH,
) -> float:
    """A candidate's loss. NaN fails the trial."""
    trial.set_user_attr(UNJUDGED, True)
    recipe, checks = search.recipe_with(base, space.suggest(trial)), count()

    def check(_epochs: float, loss: float) -> None:
        if not math.isfinite(loss):
            raise FloatingPointError
        trial.report(loss, next(checks))
        if trial.should_prune():
            raise optuna.TrialPruned

    try:
        loss = search.loss(examples, recipe, seed, check)
    except FloatingPointError:
        loss = math.nan
    trial.set_user_attr(UNJUDGED, False)
    return loss


def _results(study: Study) -> list[Trial]:
    finished = study.get_trials(deepcopy=False, states=tuple(_STATES))
    return [_result(each) for each in finished if not interrupted(each) and each.params]


def _result(trial: FrozenTrial) -> Trial:
    return Trial(
        trial.params, trial.value if trial.state == TrialState.COMPLETE else None, _STATES[trial.state]
    )


def _best(results: list[Trial]) -> Trial | None:
    return min(results, key=lambda each: math.inf if each.value is None else each.value, default=None)


def _announce(
    report: Callable[[str], None], trials: int, loss_name: str, study: Study, trial: FrozenTrial
) -> None:
    result, results = _result(trial), _results(study)
    outcome = result.state if result.value is None else f"{loss_name} {result.value:.4f}"
    best = _best(results)
    lead = f" (best {best.value:.4f})" if best and best.value is not None else ""
    report(f"Trial {len(results)} of {trials}: {outcome}{lead}")
