"""Every choice that training the rating model makes, with its default."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from core.settings.sections import Section

_Width = Annotated[int, Field(ge=1, le=512)]
Filters = tuple[_Width, _Width, _Width, _Width, _Width]
"""Of the path of width 1, of both blocks of the path of width 3, and of both of the path of width 5."""

_PUBLISHED = {
    "steps": 24,
    "units": 48,
    "sc1": (32, 32, 64, 8, 32),
    "sc2": (64, 64, 128, 16, 64),
    "filters": 64,
    "loss": "mae",
    "learning_rate": 0.001,
    "l2": 0.0005,
    "dropout": 0.2,
}


class RatingRecipe(Section, frozen=True, allow_inf_nan=False):
    preset: Literal["default", "published"] = "default"
    """`published` has the paper's widths, steps, loss and learning rate. Explicit values still win."""

    window_days: float = Field(default=90, gt=0, le=100_000)
    """How much of the archive the trainer reads. Ratings are few and slow to go stale."""
    window: int = Field(default=256, ge=1, le=4096)
    """How many of a user's latest ratings the first stage reads."""
    audience_factors: int = Field(default=64, ge=1, le=256)
    """The size of the vector that tells who rates an item."""
    taste_factors: int = Field(default=8, ge=1, le=32)
    """The size of the vector that tells who likes it."""
    max_items: int = Field(default=200_000, ge=1, le=10_000_000)
    """Only this many, the most rated, are known to the model."""
    shortlist: int = Field(default=100, ge=1, le=10_000)
    """How many products the network rescores for a recommendation."""
    min_ratings: int = Field(default=5, ge=0)
    """A product that fewer users have rated is recommended only to fill a list."""

    steps: int = Field(default=8, ge=2, le=256)
    """How many of a user's latest ratings the network reads."""
    embedding: _Width = 4
    """The size to which the network reduces an item's vectors."""
    units: int = Field(default=16, ge=1, le=256)
    """The size of each of the two LSTMs."""
    sc1: Filters = (4, 4, 8, 2, 4)
    sc2: Filters = (8, 8, 16, 4, 8)
    filters: _Width = 8
    """Of each of the two last blocks."""

    loss: Literal["mse", "mae"] = "mse"
    dropout: float = Field(default=0.0, ge=0, le=0.9)
    optimizer: Literal["adam", "rmsprop", "sgd"] = "adam"
    learning_rate: float = Field(default=0.01, gt=0, le=1)
    l2: float = Field(default=0.00001, ge=0, le=1)
    """The penalty on the squares of the convolutions' weights."""
    weight_decay: float = Field(default=0.0, ge=0, le=1)
    batch_size: int = Field(default=256, ge=1, le=65_536)
    epochs: int | None = Field(default=None, ge=1)
    """By default, fewer for a longer log."""
    patience: int = Field(default=3, ge=1)
    imbalance: Literal["none", "sasmote", "smote"] = "none"
    """Teach the last layer synthetic ratings of the rare classes too."""
    validation_share: float = Field(default=0.15, gt=0, le=0.5)
    refit: bool = True
    ablation: bool = True
    """Also train the LSTM without split convolutions, so that reports can show what they add."""
    threads: int = Field(default=1, ge=1)
    gpu: bool | None = None
    """By default, as `training.gpu`."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("preset") == "published":
            return _PUBLISHED | values
        return values
