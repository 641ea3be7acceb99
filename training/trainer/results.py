"""Labelled predictions summed up by model version and by campaign, for people to see."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from core.notes import MAX_CAMPAIGNS, CalibrationBin, CampaignResult, Results, Tally, VersionResult
from core.times import now_ms
from training.metrics import ProbabilityMetrics

_BINS = 10


def summed_up(live: pl.DataFrame, figures: Mapping[str, ProbabilityMetrics]) -> Results:
    """`live` has `versions`, `campaign`, `times_ms`, `p_click`, `clicked` and `dwell`."""
    shown = live["campaign"].value_counts().sort("count", "campaign", descending=[True, False])["campaign"]
    leading = live.filter(pl.col("campaign").is_in(shown[:MAX_CAMPAIGNS].implode()))
    campaigns = leading.partition_by("campaign", as_dict=True)
    return Results(
        measured_ms=now_ms(),
        from_ms=live["times_ms"][0],
        through_ms=live["times_ms"][-1],
        versions=tuple(_version(name, own, figures.get(name)) for name, own in _by_version(live).items()),
        campaigns=tuple(_campaign(name, campaigns[name,]) for name in shown[:MAX_CAMPAIGNS]),
        other_campaigns=len(shown[MAX_CAMPAIGNS:]),
    )


def _by_version(live: pl.DataFrame) -> dict[str, pl.DataFrame]:
    parts = live.partition_by("versions", as_dict=True)
    return {str(key[0]): parts[key] for key in sorted(parts)}


def _version(version: str, live: pl.DataFrame, figures: ProbabilityMetrics | None) -> VersionResult:
    ranked = live.select("p_click", "clicked").sort("p_click", maintain_order=True).to_numpy()
    bins = [
        CalibrationBin(*part.mean(axis=0).tolist()) for part in np.array_split(ranked, _BINS) if len(part)
    ]
    auc, log_loss = (figures.auc, figures.log_loss) if figures else (None, None)
    return VersionResult(version, _tally(live), auc, log_loss, bins)


def _campaign(campaign: str, live: pl.DataFrame) -> CampaignResult:
    versions = {version: _tally(own) for version, own in _by_version(live).items()}
    return CampaignResult(campaign, _tally(live), versions)


def _tally(live: pl.DataFrame) -> Tally:
    classes = live["dwell"].filter(live["clicked"]).fill_null("unknown")
    dwell = dict(sorted(classes.value_counts().iter_rows()))
    return Tally(len(live), float(live["p_click"].sum()), len(classes), dwell)
