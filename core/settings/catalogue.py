"""The settings of the catalogue."""

from typing import Self

from pydantic import Field, model_validator

from core.settings.sections import Name, Section


class Catalogue(Section, frozen=True):
    group: Name = "clickwake.catalogue"
    retention_days: int = Field(default=90, ge=1)
    accidental_under_ms: int = Field(default=3_000, ge=0)
    max_dwell_ms: int = Field(default=300_000, ge=1)
    max_remembered: int = Field(default=250_000_000, ge=1000)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.accidental_under_ms > self.max_dwell_ms:
            raise ValueError("accidental_under_ms must not be above max_dwell_ms")
        return self
