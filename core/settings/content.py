"""Every choice that training the content model makes, with its default."""

from typing import Literal

from pydantic import Field

from core.recipe import MAX_WINDOW
from core.settings.sections import Section
from core.times import DAY_MS


class ContentRecipe(Section, frozen=True, allow_inf_nan=False):
    schedule: Literal["alternate", "pretrain", "main-only"] = "alternate"
    """How the clicks on whole ads help to learn those on keywords."""
    auxiliary_steps: float | None = Field(default=None, ge=0.1, le=1000)
    """The k of alternating 1:k. By default, both tasks make equally many passes."""

    window: int = Field(default=32, ge=1, le=MAX_WINDOW)
    """How many of a user's latest steps give their interests."""
    half_life_steps: float = Field(default=8, ge=1)
    """A step counts half as much after this many more."""
    max_age_ms: int = Field(default=30 * DAY_MS, gt=0, le=10**13)
    min_word_count: int = Field(default=3, ge=1)
    """Words met by fewer users are unknown to the model."""
    max_vocabulary: int = Field(default=50_000, ge=1, le=1_000_000)
    embedding: int = Field(default=64, ge=1, le=1024)
    hidden: int = Field(default=256, ge=1, le=2048)
    """The size of the two shared layers."""

    dropout: float = Field(default=0.1, ge=0, le=0.9)
    learning_rate: float = Field(default=0.003, gt=0, le=1)
    weight_decay: float = Field(default=0.1, ge=0, le=1)
    batch_size: int = Field(default=256, ge=1, le=65_536)
    epochs: int = Field(default=20, ge=1)
    patience: int = Field(default=3, ge=1)
    min_click_share: float = Field(default=0.2, ge=0, lt=1)
    """Down-sampling raises rarer clicks to this."""
    validation_share: float = Field(default=0.15, gt=0, le=0.5)
    """Of the impressions that show keywords."""
    threads: int = Field(default=1, ge=1)
    gpu: bool | None = None
    """By default, as `training.gpu`."""
