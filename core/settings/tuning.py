"""The settings of the search for a recipe."""

from typing import Literal

from pydantic import Field, SecretStr

from core.settings.sections import Section


class Tuning(Section, frozen=True):
    optimizer: Literal["upo", "hmwso", "qso"] | None = None
    """By default, each task's own: HMWSO for ratings, and UPO for the others."""
    max_cost_ratio: float = Field(default=4.0, ge=1, allow_inf_nan=False)
    """The most that a tuned encoder may cost to serve, as a multiple of the one in `training`."""
    prune: bool = True
    storage: SecretStr | None = None
    """A `mysql://` URL, through which processes share a study. Without one it is kept in a local registry."""
    lost_after_s: int = Field(default=30, ge=2, le=3600)
    """A running trial whose process has been silent this long is failed."""
