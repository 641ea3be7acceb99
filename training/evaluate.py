"""Judge a model on later impressions, or a recipe on other users, always beside the baselines."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from core.bundle import Bundle
from core.consent import DEFAULT_RULES, Rules
from core.errors import ClickwakeError
from core.events import Event
from core.labels import Examples, Flags, label
from core.predictor import Predictor
from core.recipe import Recipe
from core.times import format_time
from training.baselines import CountBaseline, InterestBaselines
from training.evaluation import Comparison
from training.loop import Progress
from training.metrics import (
    PROBABILITY_FIGURES,
    ClickMetrics,
    InterestMetrics,
    Reals,
    click_metrics,
    interest_metrics,
    interest_outcomes,
)
from training.train import MIN_OF_EACH_LABEL, fit

MAX_FOLDS = 20

_CLICK_FIGURES = PROBABILITY_FIGURES | {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "npv": "NPV",
    "f1": "F1",
}
_INTEREST_FIGURES = {"log_loss": "Log loss", "accuracy": "Accuracy"}


class Report(Struct, frozen=True):
    impressions: int
    clicks: int
    model: ClickMetrics
    baseline: ClickMetrics
    """Logistic regression on counts and the values shown."""
    interest: InterestMetrics
    interest_by_popularity: InterestMetrics
    interest_by_own_counts: InterestMetrics

    def judged(self) -> str:
        return f"{self.impressions:,} impressions and {self.clicks:,} click{'s' * (self.clicks != 1)}"

    def comparisons(self) -> list[Comparison]:
        interests = {
            "Model": self.interest,
            "Popularity": self.interest_by_popularity,
            "User's own counts": self.interest_by_own_counts,
        }
        return [
            Comparison("Clicks", _CLICK_FIGURES, {"Model": self.model, "Count baseline": self.baseline}),
            Comparison("Campaign interest", _INTEREST_FIGURES, interests),
        ]


def evaluate(
    events: Iterable[Event], bundle: Bundle, *, from_ms: int | None = None, rules: Rules = DEFAULT_RULES
) -> Report:
    """Judge the impressions from `from_ms` on: by default, those after the bundle's training data.

    The baselines learn from the impressions before. Where there are too few, they learn from the judged
    ones, which flatters them.
    """
    examples = label(events, bundle.design.attribution_ms, rules=rules)
    return judge(examples, bundle, bundle.summary.through_ms + 1 if from_ms is None else from_ms)


def judge(examples: Examples, bundle: Bundle, from_ms: int) -> Report:
    """`evaluate`, for a log that is already labelled."""
    judged = examples.take(examples.times_ms >= from_ms)
    if not _rarer_label(judged):
        raise ClickwakeError(
            f"From {format_time(from_ms)} on, {len(judged):,} impressions have a closed attribution window, "
            f"and {judged.clicked.sum():,} of them were clicked. Evaluation needs both clicked and unclicked "
            "ones. Give later events, or start from an earlier time."
        )
    earlier = examples.take(examples.times_ms + bundle.design.attribution_ms < from_ms)
    return _report(
        [_outcomes(bundle, earlier if _rarer_label(earlier) >= MIN_OF_EACH_LABEL else judged, judged)]
    )


def cross_validate(
    events: Iterable[Event],
    recipe: Recipe,
    folds: int,
    seed: int = 0,
    on_progress: Progress | None = None,
    rules: Rules = DEFAULT_RULES,
) -> Report:
    """Judge each fold of users with a model, click rates and baselines made from the other folds alone."""
    if not 2 <= folds <= MAX_FOLDS:
        raise ClickwakeError(f"Cannot cross-validate with {folds} folds. Give from 2 to {MAX_FOLDS}.")
    examples = label(events, recipe.attribution_ms, rules=rules)
    users, owners = np.unique(examples.users, return_inverse=True)
    if len(users) < folds:
        raise ClickwakeError(
            f"The impressions have {len(users)} users, too few for {folds} folds. Give more."
        )
    fold_of = np.random.default_rng(seed).permutation(len(users))[owners] % folds
    outcomes = []
    for fold in range(folds):
        if on_progress:
            on_progress(f"Fold {fold + 1} of {folds}")
        others = examples.take(fold_of != fold)
        bundle = fit(others, recipe, seed=seed, on_progress=on_progress)
        outcomes.append(_outcomes(bundle, others, examples.take(fold_of == fold)))
    return _report(outcomes)


class _Outcomes(NamedTuple):
    """The first five have a row for each impression, and the rest one for each click."""

    clicked: Flags
    p_click: Reals
    vote: Flags
    baseline_p_click: Reals
    baseline_vote: Flags
    interest: Reals
    by_popularity: Reals
    by_own_counts: Reals


def _outcomes(bundle: Bundle, learned: Examples, judged: Examples) -> _Outcomes:
    predictor, design = Predictor(bundle), bundle.design
    # The baselines see as much of a history as the default model does, whatever this one's recipe.
    recipe = Recipe(attribution_ms=design.attribution_ms)
    vocabulary = predictor.features.vocabulary
    learned_clicks, clicks = learned.take(learned.clicked), judged.take(judged.clicked)
    baselines = InterestBaselines(
        learned_clicks,
        vocabulary.columns(learned_clicks.advertised()[:, 0]),
        vocabulary.campaigns + 1,
        recipe,
    )
    campaigns = vocabulary.columns(clicks.advertised()[:, 0])
    return _Outcomes(
        judged.clicked,
        *predictor.clicks(judged.impressions),
        *CountBaseline(learned, recipe).clicks(judged),
        *(
            interest_outcomes(scores(clicks.impressions.histories), campaigns)
            for scores in (predictor.campaign_scores, baselines.popularity, baselines.own_counts)
        ),
    )


def _report(parts: list[_Outcomes]) -> Report:
    pooled = _Outcomes(*map(np.concatenate, zip(*parts, strict=True)))
    return Report(
        impressions=len(pooled.clicked),
        clicks=int(pooled.clicked.sum()),
        model=click_metrics(pooled.p_click, pooled.vote, pooled.clicked),
        baseline=click_metrics(pooled.baseline_p_click, pooled.baseline_vote, pooled.clicked),
        interest=interest_metrics(pooled.interest),
        interest_by_popularity=interest_metrics(pooled.by_popularity),
        interest_by_own_counts=interest_metrics(pooled.by_own_counts),
    )


def _rarer_label(examples: Examples) -> int:
    return int(np.bincount(examples.clicked, minlength=2).min())
