"""Every choice that training makes, with its default."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from core.times import DAY_MS, HOUR_MS

MAX_WINDOW = 256

_PUBLISHED = {"categories_only": True, "shared": False, "min_category_count": 1000}


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    preset: Literal["default", "published"] = "default"
    """`published` reads page categories alone, with independent members. Explicit values still win."""

    attribution_ms: int = Field(default=HOUR_MS, gt=0, le=10**11)
    """How long after an impression a click on it counts."""
    max_age_ms: int = Field(default=30 * DAY_MS, gt=0, le=10**13)
    """Older steps are not read."""
    categories_only: bool = False
    """Read nothing but the categories of past pages: no ad, context, counts or times."""
    min_category_count: int = Field(default=10, ge=1)
    """Rarer categories are unknown to the model."""
    min_campaign_count: int = Field(default=5, ge=1)
    """Rarer campaigns get no embedding and no interest."""
    min_context_count: int = Field(default=20, ge=1)
    """Rarer context values are unknown to the model."""
    min_ad_count: int = Field(default=200, ge=1)
    """Rarer ads get a click rate but no embedding."""
    max_vocabulary: int = Field(default=100_000, ge=1, le=10_000_000)
    """The most categories, campaigns, context values or ads to embed: the most frequent of each."""

    encoder: bool = True
    """Without the Bi-LSTM, only the heads and their counts are left."""
    windows: tuple[Annotated[int, Field(ge=1, le=MAX_WINDOW)], ...] = Field(
        default=(8, 16, 32, 64), min_length=1, max_length=16
    )
    """How many of the latest steps each member reads."""
    shared: bool = True
    """Whether the members share one Bi-LSTM."""
    embedding: int = Field(default=16, ge=1, le=1024)
    """The size of a step's input."""
    units: int = Field(default=16, ge=1, le=256)
    """The size of the LSTM in each direction."""
    layers: int = Field(default=1, ge=1, le=3)
    """How many Bi-LSTMs are stacked."""
    output_steps: int = Field(default=1, ge=1, le=5)
    """How many of each direction's last outputs are averaged."""
    merge: Literal["concat", "sum"] = "concat"
    """How the two directions are joined."""
    hidden: int = Field(default=48, ge=1, le=1024)
    """The size of each member's dense layer."""
    activation: Literal["relu", "tanh", "sigmoid"] = "relu"
    """The dense layer's activation."""

    dropout: float = Field(default=0.1, ge=0, le=0.9)
    """The share of the heads' inputs dropped in training."""
    optimizer: Literal["soap", "adam", "rmsprop", "sgd"] = "soap"
    """The rule that updates the weights. `soap` is Adam, along the axes of each layer's gradients."""
    learning_rate: float = Field(default=0.01, gt=0, le=1)
    """The optimizer's step size."""
    weight_decay: float = Field(default=0.1, ge=0, le=1)
    """Each update shrinks the weights by this times the learning rate."""
    batch_size: int = Field(default=256, ge=1, le=65_536)
    """Impressions in one update."""
    epochs: int = Field(default=20, ge=1)
    """The most passes over the training data."""
    patience: int = Field(default=2, ge=1)
    """Stop after this many checks without a better validation loss."""
    min_click_share: float = Field(default=0.1, ge=0, lt=1)
    """Clicks rarer than this are an imbalance, and down-sampling raises them to it. 0 leaves them be."""
    imbalance: Literal["down-sampling", "sasmote", "smote"] = "down-sampling"
    """Drop unclicked impressions, or keep them all and teach the heads synthetic clicks too."""
    click_weight: float = Field(default=1.0, gt=0)
    """The cost of a missed click in the loss, against 1 for a false one."""
    interest_weight: float = Field(default=0.3, gt=0)
    """The weight of a click's campaign in the loss."""
    engagement_weight: float = Field(default=1.0, ge=0)
    """The weight in the loss of long dwells and conversions, which are learned but not served."""
    validation_share: float = Field(default=0.15, gt=0, le=0.5)
    """The latest impressions, held out for early stopping and calibration."""
    refit: bool = True
    """Finish with a pass that includes the validation data."""
    threads: int = Field(default=1, ge=1)
    """Torch's threads. The same seed gives the same bundle only with the same number."""
    gpu: bool = False
    """Train on an NVIDIA GPU. The other tasks follow this, unless they have a value of their own."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("preset") == "published":
            return _PUBLISHED | values
        return values
