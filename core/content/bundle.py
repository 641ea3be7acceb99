"""A trained content model."""

from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from core.bundle import Arrays, Calibration, Envelope, Summary


class ContentDesign(Struct, frozen=True):
    """The part of a recipe that serving needs."""

    window: int
    """The most steps of a history that the model reads."""
    half_life_steps: float
    max_age_ms: int
    attribution_ms: int


@dataclass(frozen=True, eq=False)
class ContentBundle(Envelope):
    task = "content"

    design: ContentDesign
    words: list[str]
    """The terms that have an embedding, in its order."""
    arrays: Arrays
    """The weights, and the terms that each known category and ad stands for."""
    recipe: dict[str, Any]
    calibration: Calibration
    summary: Summary

    @property
    def learned_through_ms(self) -> int:
        return self.summary.through_ms - self.design.attribution_ms
