"""The figures by which predicted ratings are judged."""

import numpy as np
from msgspec import Struct

from core.rating.bundle import Scale, Stars
from core.steps import Indices

CLASSES = 5
RATING_FIGURES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "mape": "MAPE",
    "r2": "R²",
    "accuracy_3": "3-class accuracy",
    "accuracy_5": "5-class accuracy",
}


class RatingMetrics(Struct, frozen=True):
    rmse: float
    mae: float
    mape: float | None
    """A share, over the ratings that are not 0."""
    r2: float | None
    """None if the ratings are all the same."""
    accuracy_3: float
    accuracy_5: float


def classes(stars: Stars, scale: Scale) -> Indices:
    """The nearest of five even points on the scale: for ratings of 1 to 5, the whole stars less one."""
    return np.asarray(scale.shares(stars) * (CLASSES - 1) + 0.5, np.int64)


def rating_metrics(predicted: Stars, observed: Stars, scale: Scale) -> RatingMetrics:
    errors, rated = np.abs(predicted - observed), observed != 0
    squared = float(np.square(errors).mean())
    guessed, given = classes(predicted, scale), classes(observed, scale)
    return RatingMetrics(
        rmse=squared**0.5,
        mae=float(errors.mean()),
        mape=float(np.mean(errors[rated] / np.abs(observed[rated]))) if rated.any() else None,
        r2=1 - squared / float(observed.var()) if np.ptp(observed) else None,
        # The two lowest classes count as one, and so do the two highest.
        accuracy_3=float(np.mean(guessed.clip(1, 3) == given.clip(1, 3))),
        accuracy_5=float(np.mean(guessed == given)),
    )
