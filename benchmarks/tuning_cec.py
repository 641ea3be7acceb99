"""Thousands of cheap evaluations: opfunu's shifted and rotated CEC2017 functions, in ten dimensions.

UPO runs without its surrogate here, as no Gaussian process can be refitted that often.
"""

import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module

import numpy as np
from scipy.stats.qmc import Sobol

from benchmarks.apart import install_apart
from benchmarks.tuning_printed import parrots
from training.tuning.space import Points
from training.tuning.upo import cross, fly, weight_of

Loss = Callable[[Points], float]

DIMENSIONS, BUDGET, SEEDS = 10, 3000, 3
METHOD = f"median error after {BUDGET:,} evaluations, {SEEDS} seeds"
# Unimodal, multimodal, hybrid and composed, by opfunu's numbers.
FUNCTIONS = (1, 2, 3, 4, 8, 9, 10, 20)
_POPULATION, _EDGE = 30, 100
# mealpy pins an old numpy, and opfunu imports pkg_resources, which newer setuptools lacks.
_APART = ("mealpy==3.0.3", "setuptools==80.9.0")


class _SpentError(Exception):
    """The budget is used up, wherever the optimizer is in its generation."""


def compare() -> dict[str, dict[str, float]]:
    install_apart(*_APART)
    searches: dict[str, Callable[[Loss, int], object]] = {
        "UPO": _upo,
        "CMA-ES": _cma,
        **{name: partial(_mealpy, name) for name in ("HHO", "EO", "TSA")},
        "Printed PO": partial(_printed, updated=False),
        "Printed UPO": partial(_printed, updated=True),
    }
    errors = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "pkg_resources is deprecated")
        suite = import_module("opfunu.cec_based.cec2017")
    for number in FUNCTIONS:
        print(f"Searching CEC2017 F{number}", file=sys.stderr, flush=True)
        function = getattr(suite, f"F{number}2017")(ndim=DIMENSIONS)
        errors[f"F{number}"] = {
            name: float(np.median([_least(function.evaluate, search, seed) for seed in range(SEEDS)]))
            - function.f_global
            for name, search in searches.items()
        }
    return errors


def _least(loss: Loss, search: Callable[[Loss, int], object], seed: int) -> float:
    values: list[float] = []

    def counted(point: Points) -> float:
        if len(values) == BUDGET:
            raise _SpentError
        values.append(float(loss(point)))
        return values[-1]

    with suppress(_SpentError):
        search(counted, seed)
    return min(values)


def _upo(loss: Loss, seed: int) -> None:
    random, sobol = np.random.default_rng(seed), Sobol(DIMENSIONS, rng=seed)
    points, flock, values = sobol.random(32)[:_POPULATION], np.empty((0, DIMENSIONS)), np.empty(0)
    for spent in range(_POPULATION, BUDGET + 1, _POPULATION):
        values = np.append(values, [loss(_EDGE * (2 * point - 1)) for point in points])
        kept = np.argsort(values)[:_POPULATION]
        flock, values, progress = np.vstack([flock, points])[kept], values[kept], spent / BUDGET
        parents, step = (
            flock[random.integers(_POPULATION, size=_POPULATION)],
            0.1 * weight_of(flock, progress),
        )
        moved = fly(parents, flock, sobol.random(_POPULATION), progress, BUDGET, step, random)
        points = cross(moved, flock[0], random).clip(0, 1)


def _cma(loss: Loss, seed: int) -> None:
    """With restarts, so that it spends its whole budget."""
    start = partial(np.random.default_rng(seed).uniform, -0.8 * _EDGE, 0.8 * _EDGE, DIMENSIONS)
    options = {"bounds": [-_EDGE, _EDGE], "seed": seed + 1, "verbose": -9}
    import_module("cma").fmin2(loss, lambda: start(), 0.5 * _EDGE, options, restarts=9)


def _mealpy(name: str, loss: Loss, seed: int) -> None:
    mealpy = import_module("mealpy")
    optimizer = getattr(getattr(mealpy, name), f"Original{name}")(BUDGET // _POPULATION, _POPULATION)
    bounds = mealpy.FloatVar([-_EDGE] * DIMENSIONS, [_EDGE] * DIMENSIONS)
    optimizer.solve({"obj_func": loss, "bounds": bounds, "minmax": "min", "log_to": None}, seed=seed)


def _printed(loss: Loss, seed: int, *, updated: bool) -> None:
    parrots(loss, DIMENSIONS, BUDGET, seed, updated=updated, bounds=(-_EDGE, _EDGE))
