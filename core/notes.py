"""What training leaves in the registry for people to see. The API reads it without importing training."""

from typing import Literal

from msgspec import Struct

from core.folder import Document

REPORT = "report.html"
"""Beside a bundle's files."""
RESULTS = "trainer/results.json"
"""In the click model's registry."""
STUDY = "study.json"
"""In each task's registry."""

MAX_CAMPAIGNS = 200


class Tally(Struct, frozen=True):
    """Impressions whose labels are final."""

    impressions: int
    predicted: float
    """The sum of their `p_click`."""
    clicks: int
    dwell: dict[str, int]
    """The clicks, by dwell class."""


class CalibrationBin(Struct, frozen=True):
    """A tenth of the impressions, by `p_click`. Both figures are click rates."""

    predicted: float
    observed: float


class VersionResult(Struct, frozen=True):
    version: str
    tally: Tally
    auc: float | None
    """Null until it has both clicked and unclicked impressions."""
    log_loss: float | None
    calibration: list[CalibrationBin]


class CampaignResult(Struct, frozen=True):
    campaign: str
    tally: Tally
    versions: dict[str, Tally]


class Results(Document, frozen=True, kw_only=True):
    """What the workers predicted over the last `trainer.watch_hours`, against what happened."""

    measured_ms: int = 0
    """By the clock, or 0 if no trainer has looked yet. The other times are the events' own."""
    from_ms: int = 0
    through_ms: int = 0
    versions: tuple[VersionResult, ...] = ()
    """Oldest first."""
    campaigns: tuple[CampaignResult, ...] = ()
    """The 200 most shown, in that order."""
    other_campaigns: int = 0


TrialState = Literal["complete", "pruned", "failed"]


class Trial(Struct, frozen=True):
    parameters: dict[str, int | float | str]
    value: float | None
    """The validation loss of a complete trial."""
    state: TrialState


class Study(Document, frozen=True, kw_only=True):
    """A task's latest search for a recipe, rewritten after each trial."""

    updated_ms: int
    optimizer: str
    loss_name: str
    wanted: int
    trials: list[Trial]
    """In the order they began."""
