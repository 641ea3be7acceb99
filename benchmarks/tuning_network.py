"""Real tuning: the Bi-LSTM on a small simulated log, with pruning and the serving-cost budget.

Every search opens with the default recipe. Its best recipe is then judged on days that no trial saw.
"""

import sys
from collections.abc import Callable

import numpy as np
import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState
from sklearn.metrics import log_loss

from clickwake.simulator import Traffic, simulate
from core.labels import Examples, label
from core.predictor import Predictor
from core.recipe import Recipe
from core.settings import Settings
from training.train import fit
from training.tuning import Space, tune
from training.tuning.recipes import CLICK_SEARCH
from training.tuning.search import judge, pruner_for

TRIALS, SEEDS = 15, 3
METHOD = f"mean log loss after {TRIALS} trials, {SEEDS} seeds"
_BASE, _SETTINGS = Recipe(), Settings.model_construct()


def compare() -> dict[str, dict[str, float]]:
    searches: dict[str, Callable[[Examples, int], Recipe]] = {
        "Untuned": lambda _examples, _seed: _BASE,
        "UPO": lambda examples, seed: tune(examples, _BASE, _SETTINGS, TRIALS, seed=seed).recipe,
        "TPE": lambda examples, seed: _search(examples, TPESampler(seed=seed), seed),
        "Random": lambda examples, seed: _search(examples, RandomSampler(seed=seed), seed),
    }
    losses: dict[str, list[tuple[float, float]]] = {name: [] for name in searches}
    for seed in range(SEEDS):
        examples = label(simulate(Traffic(200, 16_000, click_rate=0.15, seed=seed)), _BASE.attribution_ms)
        half = len(examples) // 2
        learned, later = examples.take(slice(half)), examples.take(slice(half, None))
        for name, search in searches.items():
            bundle = fit(learned, search(learned, seed), seed=seed)
            p_click, _ = Predictor(bundle).clicks(later.impressions)
            losses[name].append((bundle.summary.log_loss, log_loss(later.clicked, p_click)))
            print(f"Tuned the Bi-LSTM, seed {seed}, {name}: {losses[name][-1]}", file=sys.stderr, flush=True)
    return {
        title: {name: float(np.mean(pairs, axis=0)[column]) for name, pairs in losses.items()}
        for column, title in enumerate(("Validation", "Later days"))
    }


def _search(examples: Examples, sampler: BaseSampler, seed: int) -> Recipe:
    """Optuna's samplers cannot be kept within the cost budget, so a trial over it is refused for free."""
    start = CLICK_SEARCH.parameters_in(_BASE)
    space = CLICK_SEARCH.space_around(_BASE, [start], _SETTINGS.tuning.max_cost_ratio)
    study = optuna.create_study(sampler=sampler, pruner=pruner_for(_SETTINGS.tuning))
    study.enqueue_trial(start)
    for _ in range(TRIALS):
        trial = _affordable(study, space)
        try:
            study.tell(trial, judge(examples, _BASE, space, seed, trial))
        except optuna.TrialPruned:
            study.tell(trial, state=TrialState.PRUNED)
    return CLICK_SEARCH.recipe_with(_BASE, study.best_params)


def _affordable(study: optuna.Study, space: Space) -> optuna.Trial:
    while not space.allowed(space.suggest(trial := study.ask())):
        # Pruned with nothing reported is the worst outcome to TPE, which learns to stay within the budget.
        study.tell(trial, state=TrialState.PRUNED)
    return trial
