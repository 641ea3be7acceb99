"""What is searched for a task, and the click model's ten parameters with what they cost to serve."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import BaseModel

from core.kernel import EncoderSpec
from core.labels import Examples
from core.recipe import Recipe
from training import train
from training.loop import OnCheck
from training.tuning.space import Parameters, Space

Ranges = Mapping[str, tuple[float, float, bool]]
"""By parameter: lowest, highest, and whether the scale is logarithmic. Whole bounds mean whole values."""

_RANGES: Ranges = {
    "layers": (1, 3, False),
    "units": (16, 256, True),
    "input_steps": (5, 100, True),
    "output_steps": (1, 5, False),
    "dropout": (0.0, 0.5, False),
    "learning_rate": (0.0001, 0.1, True),
    "batch_size": (32, 512, True),
    "epochs": (2, 30, False),
}
_CHOICES = {"activation": ("relu", "tanh", "sigmoid"), "optimizer": ("soap", "adam", "rmsprop", "sgd")}

# The kernel pads units to whole vectors. The widest is assumed, so that every machine agrees on a cost.
_LANES = 16
# A unit's look-ups, sigmoids and tanhs take as long as this many more inputs to its gates would.
_ACTIVATION_INPUTS = 40


Data = TypeVar("Data")
AnyRecipe = TypeVar("AnyRecipe", bound=BaseModel)


class Search(ABC, Generic[Data, AnyRecipe]):
    """The parameters are fields of the recipe, unless a subclass says how they make one."""

    section: ClassVar[str]
    """Where the settings keep the recipe."""
    ranges: ClassVar[Ranges]
    choices: ClassVar[Mapping[str, Sequence[str]]] = {}
    loss_name: ClassVar[str] = "log loss"
    optimizer: ClassVar[str] = "upo"
    """Unless `tuning.optimizer` names another."""

    @abstractmethod
    def loss(self, examples: Data, recipe: AnyRecipe, seed: int, on_check: OnCheck) -> float:
        """Train a candidate, and judge it on the latest examples, which it did not learn from."""

    def parameters_in(self, recipe: AnyRecipe) -> Parameters:
        return {name: getattr(recipe, name) for name in (*self.ranges, *self.choices)}

    def recipe_with(self, base: AnyRecipe, parameters: Parameters) -> AnyRecipe:
        return base.model_copy(update=parameters)

    def cost(self, recipe: AnyRecipe) -> float:
        """Of serving it, in any unit."""
        return 0

    def space_around(self, base: AnyRecipe, starts: Sequence[Parameters], max_cost_ratio: float) -> Space:
        """Each range is widened to hold the starts."""
        distributions: dict[str, BaseDistribution] = {}
        for name, (low, high, log) in self.ranges.items():
            values: list[Any] = [low, high, *(start[name] for start in starts)]
            kind = IntDistribution if isinstance(low, int) else FloatDistribution
            distributions[name] = kind(min(values), max(values), log=log and min(values) > 0)
        distributions |= {name: CategoricalDistribution(among) for name, among in self.choices.items()}
        budget = max_cost_ratio * self.cost(base)
        return Space(distributions, lambda found: self.cost(self.recipe_with(base, found)) <= budget)


class ClickSearch(Search[Examples, Recipe]):
    section, ranges, choices = "training", _RANGES, _CHOICES

    def loss(self, examples: Examples, recipe: Recipe, seed: int, on_check: OnCheck) -> float:
        once = recipe.model_copy(update={"refit": False})
        return train.fit(examples, once, seed=seed, on_check=on_check).summary.log_loss

    def parameters_in(self, recipe: Recipe) -> Parameters:
        values = recipe.model_dump() | {"input_steps": max(recipe.windows)}
        return {name: values[name] for name in (*self.ranges, *self.choices)}

    def recipe_with(self, base: Recipe, parameters: Parameters) -> Recipe:
        """`input_steps` becomes the longest window, and the others keep their proportions."""
        changes = dict(parameters)
        longest = changes.pop("input_steps")
        windows = tuple(math.ceil(window * longest / max(base.windows)) for window in base.windows)
        return base.model_copy(update=changes | {"windows": windows})

    def cost(self, recipe: Recipe) -> float:
        return serving_cost(recipe)


CLICK_SEARCH = ClickSearch()


def serving_cost(recipe: Recipe) -> int:
    """The kernel's multiply-adds for one history that fills the longest window."""
    if not recipe.encoder:
        return 0
    units, inputs = math.ceil(recipe.units / _LANES) * _LANES, 0
    for windows in map(set, EncoderSpec(recipe.windows, shared=recipe.shared).towers):
        # In the first layer, one backward pass serves every window. Later layers also read the one below.
        inputs += (sum(windows) + max(windows)) * (units + _ACTIVATION_INPUTS)
        inputs += (recipe.layers - 1) * 2 * sum(windows) * (3 * units + _ACTIVATION_INPUTS)
    return 4 * units * inputs
