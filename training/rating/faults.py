"""Find where the stream of ratings was broken: by a flood of false ones, a stuck value or another scale.

The shares of high and of low ratings are each judged as a click rate is.
"""

import numpy as np

from core.labels import Flags
from core.settings.trainer import Trainer
from training.rating.examples import RatingExamples
from training.trainer.evidence import Check
from training.trainer.faults import CHANCE, Stretches, Survey, stretches_of

_NAME = "Rating stream"


def survey(examples: RatingExamples, settings: Trainer) -> Survey:
    mean, sound = examples.stars.mean(), np.ones(len(examples), np.bool_)
    faults, latest = [], []
    for side, flags in (("above", examples.stars > mean), ("at or below", examples.stars <= mean)):
        found = _stretches(examples, flags, settings)
        sound &= np.repeat(~found.odd, found.sizes)
        latest.append(
            f"{found.rates[-1]:.0%} of the latest ratings are {side} {mean:.3g}, "
            f"and {found.usual[-1]:.0%} is usual."
        )
        if found.odd[-1]:
            faults.append(
                f"The ratings look wrong since {found.odd_since}: {latest[-1]} Check their producer."
            )
    if faults:
        return Survey(sound, Check(_NAME, False, faults[0]))
    left_out = f" {(~sound).sum():,} earlier ones, from unusual times, were left out."
    return Survey(sound, Check(_NAME, True, latest[0] + ("" if sound.all() else left_out)))


def _stretches(examples: RatingExamples, flags: Flags, settings: Trainer) -> Stretches:
    """People rate in bursts, and some are harsh, so each user counts as one observation of a stretch."""
    found = stretches_of(flags, examples.times_ms, settings, None)
    ends, odd = found.sizes.cumsum(), found.odd.copy()
    for index in np.flatnonzero(odd):
        rows = slice(ends[index] - found.sizes[index], ends[index])
        _, raters = np.unique(examples.users[rows], return_inverse=True)
        surprises = np.bincount(raters, flags[rows] - found.usual[index])
        odd[index] = abs(surprises.sum()) > CHANCE * np.linalg.norm(surprises)
    return found._replace(odd=odd)
