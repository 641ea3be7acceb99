"""The five parameters that HMWSO searches, and what they cost to serve."""

import torch

from core.settings.rating import RatingRecipe
from training.loop import OnCheck
from training.rating import train
from training.rating.examples import RatingExamples
from training.rating.network import Network
from training.tuning.recipes import Ranges, Search

_RANGES: Ranges = {
    "units": (8, 96, True),
    "dropout": (0.0, 0.5, False),
    "learning_rate": (0.0003, 0.03, True),
    "batch_size": (64, 1024, True),
    "l2": (1e-6, 0.01, True),
}


class RatingSearch(Search[RatingExamples, RatingRecipe]):
    section, ranges, loss_name, optimizer = "rating", _RANGES, "RMSE", "hmwso"

    def loss(self, examples: RatingExamples, recipe: RatingRecipe, seed: int, on_check: OnCheck) -> float:
        once = recipe.model_copy(update={"refit": False, "ablation": False})
        return train.fit(examples, once, seed=seed, on_check=on_check).summary.rmse

    def cost(self, recipe: RatingRecipe) -> float:
        """Nearly every weight is one multiply-add at each step."""
        with torch.device("meta"):
            return recipe.steps * sum(weight.numel() for weight in Network(recipe).parameters())
