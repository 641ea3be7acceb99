"""Making scores mean what they say, on impressions later than those a network learned from."""

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit

from core.labels import Flags
from core.steps import Indices
from training.metrics import Reals, roc

# The slope's prior is 1, with this deviation, so that a handful of clicks cannot flatten or flip a model.
_SLOPE_DEVIATION = 0.2
# The click rate to calibrate to is measured over at least this many clicks: about 3% of noise.
_LEVEL_CLICKS = 1000
_LEVEL_ROWS = 30_000


def click_losses(log_odds: Reals, clicked: Flags) -> Reals:
    return np.logaddexp(0, np.where(clicked, -log_odds, log_odds))


def level_rows(clicked: Flags, first_held_out: int) -> tuple[Indices, float]:
    """A sample of the validation data and its click rate, reaching further back where its clicks are few."""
    clicks = np.flatnonzero(clicked)
    first = min(first_held_out, clicks[-_LEVEL_CLICKS]) if len(clicks) > _LEVEL_CLICKS else 0
    rows = np.linspace(first, len(clicked) - 1, min(len(clicked) - first, _LEVEL_ROWS)).astype(np.int64)
    return rows, float(clicked[first:].mean())


def intercept_for(log_odds: Reals, click_rate: float) -> float:
    """The shift that gives these scores this mean probability."""
    reach = np.abs(log_odds).max() + 40
    return float(brentq(lambda shift: expit(log_odds + shift).mean() - click_rate, -reach, reach, xtol=1e-6))


def slope_for(log_odds: Reals, clicked: Flags) -> float:
    """Platt scaling."""

    def cost(slope: float) -> float:
        scaled = slope * log_odds
        losses = click_losses(scaled + intercept_for(scaled, clicked.mean()), clicked)
        return float(losses.sum() + ((slope - 1) / _SLOPE_DEVIATION) ** 2 / 2)

    return float(minimize_scalar(cost, bounds=(0.05, 3), options={"xatol": 1e-3}).x)


def threshold_for(log_odds: Reals, clicked: Flags) -> float:
    """The threshold with the highest sum of sensitivity and specificity."""
    false_rates, true_rates, thresholds = roc(log_odds, clicked)
    return float(thresholds[np.argmax(true_rates - false_rates)])
