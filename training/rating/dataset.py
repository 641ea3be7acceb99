"""Training's view of the examples, in which no item's figures have seen the rating to predict."""

import numpy as np
import torch
from msgspec import convert
from torch import Tensor

from core.rating.bundle import RatingDesign
from core.rating.features import Features, Inputs, Items
from core.settings.rating import RatingRecipe
from core.steps import Indices
from training.rating.examples import RatingExamples
from training.rating.first_stage import (
    FIRST_GAINS,
    aligned,
    fit_items,
    most_rated,
    scale_of,
    with_best_gains,
)

_FOLDS = 4


class Dataset:
    """The earlier rows fall into periods, and each period reads a table made from the others.

    The later rows read the table of all the earlier ones, as ratings that come after training will.
    """

    def __init__(
        self, examples: RatingExamples, earlier: Indices, later: Indices, recipe: RatingRecipe, seed: int
    ) -> None:
        self.examples, self.recipe, self._seed = examples, recipe, seed
        self._keys, self.scale = most_rated(examples.items, recipe.max_items), scale_of(examples.stars)
        self._shares = torch.as_tensor(self.scale.shares(examples.stars))
        self.items = fit_items(examples.take(earlier), self._keys, self.scale, recipe, seed)
        design = convert(recipe.model_dump() | {"scale": self.scale, "gains": FIRST_GAINS}, RatingDesign)
        self.design = with_best_gains(design, self.items, examples.take(later))

        self._folds = np.append(earlier * _FOLDS // len(earlier), np.full(len(later), _FOLDS))
        tables = [self.items_from(earlier[self._folds[earlier] != fold]) for fold in range(_FOLDS)]
        self._features = [Features(self.design, table) for table in (*tables, self.items)]

    def items_from(self, rows: Indices) -> Items:
        items = fit_items(self.examples.take(rows), self._keys, self.scale, self.recipe, self._seed)
        return aligned(items, self.items, self.recipe.audience_factors)

    def inputs(self, rows: Indices) -> Inputs:
        """The rows must be sorted."""
        parts = []
        for fold in np.unique(self._folds[rows]).tolist():
            own, features = self.examples.take(rows[self._folds[rows] == fold]), self._features[fold]
            parts.append(features.inputs(features.users(own.histories), own.items))
        return Inputs(*map(np.concatenate, zip(*parts, strict=True)))

    def errors(self, shares: Tensor, rows: Indices) -> Tensor:
        """Of predicted places on the scale, in standard deviations, so that settings suit any scale."""
        scale = self.scale
        return (shares - self._shares[rows]) * ((scale.high - scale.low) / scale.deviation)
