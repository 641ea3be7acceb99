"""The figures by which predictions are judged."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict
from numpy.typing import NDArray
from scipy.integrate import trapezoid
from scipy.special import logsumexp

from core.labels import Flags
from core.steps import Indices

Reals = NDArray[np.floating[Any]]


class ProbabilityMetrics(Struct, frozen=True):
    auc: float
    log_loss: float
    predicted_over_observed: float


PROBABILITY_FIGURES = {
    "auc": "AUC",
    "log_loss": "Log loss",
    "predicted_over_observed": "Predicted / observed",
}


class ClickMetrics(ProbabilityMetrics, frozen=True):
    """These judge the vote. A share of nothing is None."""

    accuracy: float
    precision: float | None
    sensitivity: float
    specificity: float
    npv: float | None
    f1: float


class InterestMetrics(Struct, frozen=True):
    log_loss: float
    accuracy: float


def roc(scores: Reals, clicked: Flags) -> tuple[Reals, Reals, Reals]:
    """For each distinct score, rising: the shares of unclicked and of clicked impressions above it."""
    thresholds, ranks = np.unique(scores, return_inverse=True)
    false_rates, true_rates = (
        1 - np.cumsum(np.bincount(ranks[rows], minlength=len(thresholds))) / rows.sum()
        for rows in (~clicked, clicked)
    )
    return false_rates, true_rates, thresholds


def best_f1(scores: Reals, clicked: Flags) -> float:
    """F1 at whichever threshold suits it best."""
    false_rates, true_rates, _ = roc(scores, clicked)
    hits, false_alarms = true_rates * clicked.sum(), false_rates * (~clicked).sum()
    return float(np.max(2 * hits / (hits + false_alarms + clicked.sum())))


def probability_metrics(p_click: Reals, clicked: Flags) -> ProbabilityMetrics:
    """The impressions must include clicked and unclicked ones."""
    p = p_click.astype(np.float64)
    false_rates, true_rates, _ = roc(p, clicked)
    return ProbabilityMetrics(
        auc=float(-trapezoid(np.append(1, true_rates), np.append(1, false_rates))),
        log_loss=float(-np.log(np.where(clicked, p, 1 - p).clip(1e-12)).mean()),
        predicted_over_observed=float(p.sum() / clicked.sum()),
    )


def click_metrics(p_click: Reals, vote: Flags, clicked: Flags) -> ClickMetrics:
    tn, fp, fn, tp = np.bincount(2 * clicked + vote, minlength=4).tolist()
    return ClickMetrics(
        **asdict(probability_metrics(p_click, clicked)),
        accuracy=(tp + tn) / len(vote),
        precision=tp / (tp + fp) if tp + fp else None,
        sensitivity=tp / (tp + fn),
        specificity=tn / (tn + fp),
        npv=tn / (tn + fn) if tn + fn else None,
        f1=2 * tp / (2 * tp + fp + fn),
    )


def interest_outcomes(chunks: Iterable[tuple[slice, Reals]], campaigns: Indices) -> Reals:
    """`[clicks, 2]` from chunks of softmax inputs: the loss on each click's campaign, and whether it led."""
    outcomes = np.empty((len(campaigns), 2))
    for rows, scores in chunks:
        outcomes[rows, 0] = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), campaigns[rows]]
        outcomes[rows, 1] = scores.argmax(axis=1) == campaigns[rows]
    return outcomes


def interest_metrics(outcomes: Reals) -> InterestMetrics:
    return InterestMetrics(*outcomes.mean(axis=0).tolist())
