"""The training loop of every network: learn in rounds, check after each, and keep the best."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

from core.errors import ClickwakeError
from core.steps import Indices
from training.learner import Learner, Net

Progress = Callable[[str], None]
OnCheck = Callable[[float, float], None]
"""Told the epochs so far and the validation loss, at each check. It abandons the run by raising."""

_MAX_VALIDATION_ROWS = 200_000
# A long epoch is checked in parts of at least this many rows, so that it can stop halfway.
_ROWS_PER_CHECK = 25_000
_MAX_CHECKS_PER_EPOCH = 8
# A check that lowers the loss by less than this share counts against the patience.
_MIN_GAIN = 0.0005
# A small log is checked every few updates, sooner than a new network can show a gain.
_MIN_UPDATES = 60


def until_no_better(
    learner: Learner[Net],
    epochs: Iterable[Indices],
    learn: Callable[[Learner[Net], Indices], None],
    validation_loss: Callable[[Learner[Net]], float],
    *,
    patience: int,
    section: str,
    min_gain: float = _MIN_GAIN,
    on_progress: Progress | None = None,
    on_check: OnCheck | None = None,
) -> tuple[Learner[Net], float]:
    """The learner at its best validation loss, and how many epochs that took.

    `epochs` gives the rows of each, shuffled. `section` is where the settings keep the recipe.
    """
    best, best_loss, failures = None, math.inf, 0
    for done, rows in rounds(epochs):
        learn(learner, rows)
        loss = validation_loss(learner)
        if on_progress:
            on_progress(f"Epoch {done:.3g}: validation loss {loss:.4f}")
        if on_check:
            on_check(done, loss)
        failures = 0 if loss < best_loss * (1 - min_gain) else failures + 1
        if loss < best_loss:
            best, best_loss = (learner.fork(), done), loss
        if failures >= patience and learner.updates >= _MIN_UPDATES:
            break
    if best is None:
        raise ClickwakeError(f"Training diverged: the loss is not finite. Lower {section}.learning_rate.")
    return best


def rounds(epochs: Iterable[Indices]) -> Iterator[tuple[float, Indices]]:
    """The rows between one check and the next."""
    for epoch, rows in enumerate(epochs):
        parts = min(max(len(rows) // _ROWS_PER_CHECK, 1), _MAX_CHECKS_PER_EPOCH)
        for part, chosen in enumerate(np.array_split(rows, parts), 1):
            yield epoch + part / parts, chosen


def batches(rows: Indices, size: int) -> list[Indices]:
    return np.array_split(rows, math.ceil(len(rows) / size)) if len(rows) else []


def earlier_and_later(count: int, validation_share: float) -> tuple[Indices, Indices]:
    """Rows in time order, cut by rank so that a stray time cannot move the cut."""
    cut = count - min(math.ceil(count * validation_share), _MAX_VALIDATION_ROWS)
    return np.arange(cut), np.arange(cut, count)


@contextmanager
def seeded(seed: int, threads: int, gpu: bool | None = False) -> Iterator[None]:
    """Seed torch and set its threads and its device, leaving the caller's as they were.

    Within this, arrays become tensors by `torch.as_tensor`, which puts them on the device, and come back
    by `numpy(force=True)`.
    """
    # Naming a device slows every call of torch, so the CPU is not named.
    before, device = torch.get_num_threads(), _gpu() if gpu else nullcontext()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]), device:
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(before)


def _gpu() -> torch.device:
    if not torch.cuda.is_available():
        raise ClickwakeError(
            f"The settings ask for a GPU, but torch {torch.__version__} finds none. Install a CUDA build of "
            "torch and NVIDIA's driver, or set training.gpu to false."
        )
    return torch.device("cuda")
