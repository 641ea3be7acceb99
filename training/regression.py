"""Where the click heads start: a logistic regression, solved in the time of a few updates."""

import math

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from core.predictor import CHUNK_ROWS
from core.steps import Indices
from training.dataset import Dataset
from training.loop import batches
from training.metrics import Reals

_ROWS_OF_EACH_LABEL = 10_000
# Of each weight's prior. It is tight, so that a small log starts near no effect.
_VARIANCE = 0.01


def regressed(
    data: Dataset, clicks: Indices, unclicked: Indices, random: np.random.Generator
) -> tuple[Reals, float]:
    """The weights of the click rates and counts in the log-odds of these rows, and the intercept."""
    # The latest rows have the surest rates. Both labels come from one period, or time would tell them apart.
    first = min(own[-_ROWS_OF_EACH_LABEL:][0] for own in (clicks, unclicked))
    drawn = [random.permutation(own[own >= first])[:_ROWS_OF_EACH_LABEL] for own in (clicks, unclicked)]
    rows = np.concatenate(drawn)
    numbers = np.concatenate([data.inputs(part).numbers for part in batches(rows, CHUNK_ROWS)], dtype=float)
    clicked = data.examples.clicked[rows]
    model = LogisticRegression(C=_VARIANCE, solver="newton-cholesky").fit(numbers, clicked)
    inflation = logit(clicked.mean()) - math.log(len(clicks) / len(unclicked))
    return model.coef_[0], float(model.intercept_[0] - inflation)
