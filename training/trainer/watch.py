"""Live quality: what the workers predicted, against the labels once they are final. It settles canaries."""

import logging
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from core import steps as step
from core.archive import Archive
from core.events import MIN_TS, Impression
from core.labels import Flags
from core.notes import RESULTS, Results
from core.packing import pack
from core.registry import Canary, Registry
from core.settings import Settings
from core.settings.trainer import Trainer
from core.steps import Indices, Times
from core.times import HOUR_MS, now_ms
from training.click_task import CLICK
from training.metrics import ClickMetrics, Reals, click_metrics
from training.trainer import metrics
from training.trainer.dwell import dwell_classes
from training.trainer.evidence import Estimate, flat_losses, losses, ratio
from training.trainer.matured import matured
from training.trainer.results import summed_up

log = logging.getLogger(__name__)

# More than the gate allows, since a canary is looked at again and again.
_ERRORS = 3.0


class Labelled(NamedTuple):
    """Predictions in time order."""

    versions: NDArray[np.int64]
    p_click: Reals
    clicked: Flags
    personalised: Flags
    users: NDArray[np.uint64]
    times_ms: Times

    @classmethod
    def of(cls, joined: pl.DataFrame) -> Self:
        return cls._make(joined[column].to_numpy() for column in cls._fields)

    def take(self, rows: Flags) -> "Labelled":
        return Labelled._make(column[rows] for column in self)


class Ruling(NamedTuple):
    keep: bool | None
    """True to promote the canary, False to withdraw it, and None to wait."""
    reason: str


def watch(settings: Settings) -> dict[str, ClickMetrics]:
    """Promote or withdraw the canary if it is time to. Export, store and return each version's figures."""
    registry, rules = Registry(settings.registry), settings.trainer
    canary = registry.pointer().canary
    joined = _joined(settings, max(rules.watch_hours, rules.canary_max_hours if canary else 0))
    recent = joined.filter(pl.col("times_ms") >= pl.col("times_ms").max() - rules.watch_hours * HOUR_MS)
    figures = _export(Labelled.of(recent))
    if canary:
        keep, reason = rule_on(canary, Labelled.of(joined), rules)
        # Someone may have settled it while the archive was read.
        if keep is None or registry.pointer().canary != canary:
            log.info("Canary %s stays on trial. %s", canary.version, reason)
        elif keep:
            registry.promote(canary.version)
            log.info("Canary %s is now current. %s", canary.version, reason)
        else:
            registry.withdraw_canary()
            log.warning("Canary %s was withdrawn. %s", canary.version, reason)
    registry.folder.write(RESULTS, _results(recent, figures, settings))
    return figures


def rule_on(canary: Canary, live: Labelled, rules: Trainer) -> Ruling:
    ruling = _compare(int(canary.version), live.take(live.personalised), rules)
    if ruling.keep is None and now_ms() > canary.since_ms + rules.canary_max_hours * HOUR_MS:
        return Ruling(False, f"It has not proved itself in {rules.canary_max_hours:g} hours. {ruling.reason}")
    return ruling


def _compare(version: int, live: Labelled, rules: Trainer) -> Ruling:
    """The canary's users against all others, over the same time."""
    own_ms = live.times_ms[live.versions == version]
    if not len(own_ms):
        return Ruling(None, "None of its predictions has a final label.")
    live = live.take((live.times_ms >= own_ms[0]) & (live.times_ms <= own_ms[-1]))
    arms = live.versions == version, live.versions != version
    predicted, observed = (np.array([of[arm].sum() for arm in arms]) for of in (live.p_click, live.clicked))
    if observed.min() < rules.min_clicks or live.clicked.all():
        return Ruling(None, f"Its users have {observed[0]:,} clicks and the others {observed[1]:,}: too few.")
    # A stalled click stream would favour whichever model predicts less, and a flood the other.
    levels = np.log(predicted / observed) / np.log(rules.max_rate_change)
    if levels.min() > 1 or levels.max() < -1:
        return Ruling(None, "Both models are far from the clicks observed, so the labels are in doubt.")

    # Measured from the loss of one flat rate, most of the luck in how often each side clicks cancels.
    flat = flat_losses(live.clicked)
    excess = losses(live.p_click, live.clicked) - flat
    own, others = (ratio(excess[arm], flat[arm], live.users[arm]) for arm in arms)
    change = Estimate(*(part / (1 + others.value) for part in own.minus(others)))
    reason = f"Its log loss is {change} against the other users'."
    if change.low(_ERRORS) > 0:
        return Ruling(False, reason)
    seasoned = own_ms[-1] - own_ms[0] >= rules.canary_min_hours * HOUR_MS
    return Ruling(True if seasoned and change.high(_ERRORS) <= rules.canary_tolerance else None, reason)


def _joined(settings: Settings, hours: float) -> pl.DataFrame:
    """The columns of `Labelled`, and those of the predictions."""
    archive = Archive(settings)
    examples = matured(CLICK, archive, settings, hours * HOUR_MS)
    if examples is None:
        kinds = np.int64, float, bool, bool, np.uint64, np.int64
        return pl.DataFrame([np.empty(0, kind) for kind in kinds], Labelled._fields)
    shown = pl.DataFrame(
        {
            "id": step.subjects(examples.impressions.histories.words, examples.impressions.at),
            "clicked": examples.clicked,
            "users": examples.users,
            "times_ms": examples.times_ms,
        }
    )
    made = archive.predictions(int(examples.times_ms[0]), int(examples.times_ms[-1]) + 1)
    made = made.with_columns(id=_identities(made["impression"]), versions=pl.col("model").cast(pl.Int64))
    return shown.join(made, on="id", maintain_order="left")


def _results(recent: pl.DataFrame, figures: dict[str, ClickMetrics], settings: Settings) -> Results:
    if recent.is_empty():
        return Results(measured_ms=now_ms())
    classes = dwell_classes(recent, Archive(settings).events(recent["times_ms"][0]), settings)
    return summed_up(recent.join(classes, on="impression", how="left", maintain_order="left"), figures)


def _identities(ids: Iterable[str]) -> Indices:
    """Impressions' ids, as steps hold them."""
    shown = (Impression(id=name, ts=MIN_TS, ad="any", campaign="any") for name in ids)
    words = np.frombuffer(bytearray(pack(shown)), np.uint32)
    return step.subjects(words, step.positions(words))


def _export(live: Labelled) -> dict[str, ClickMetrics]:
    arms = {str(version): live.take(live.versions == version) for version in np.unique(live.versions)}
    figures = {
        version: click_metrics(own.p_click, np.zeros_like(own.clicked), own.clicked)
        for version, own in arms.items()
        if 0 < own.clicked.sum() < len(own.clicked)
    }
    for metric in (metrics.AUC, metrics.LOG_LOSS, metrics.CALIBRATION, metrics.IMPRESSIONS, metrics.CLICKS):
        metric.clear()
    metrics.THROUGH.set(live.times_ms.max(initial=0) / 1000)
    for version, own in arms.items():
        metrics.IMPRESSIONS.labels(version).set(len(own.clicked))
        metrics.CLICKS.labels(version).set(own.clicked.sum())
    for version, quality in figures.items():
        metrics.AUC.labels(version).set(quality.auc)
        metrics.LOG_LOSS.labels(version).set(quality.log_loss)
        metrics.CALIBRATION.labels(version).set(quality.predicted_over_observed)
        log.info(
            "Model %s, live: AUC %.4f, log loss %.4f, predicted over observed %.2f.",
            *(version, quality.auc, quality.log_loss, quality.predicted_over_observed),
        )
    return figures
