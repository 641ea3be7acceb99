"""Hyperparameter search: three optimizers as Optuna samplers, and the search for a recipe."""

from core.notes import Trial
from training.tuning.hmwso import Hmwso
from training.tuning.qso import Qso, minimise
from training.tuning.search import TuningResult, tune
from training.tuning.space import Space
from training.tuning.upo import Upo

__all__ = ["Hmwso", "Qso", "Space", "Trial", "TuningResult", "Upo", "minimise", "tune"]
