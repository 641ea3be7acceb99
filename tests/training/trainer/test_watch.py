import time

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from core import metrics
from core.archive import write_archive
from core.events import Browse, Click, Impression
from core.notes import RESULTS, Results
from core.registry import Canary
from core.settings.trainer import Trainer
from tests.live import T
from tests.training.trainer.traffic import RECIPE, between
from training.score import score
from training.trainer.dwell import dwell_classes
from training.trainer.watch import Labelled, rule_on, watch

HOUR_MS = 3_600_000


def trial(skill=1.0, shift=0.0, count=300_000, hours=24, clicks_kept=1.0, seed=0):
    """A fifth of the users on canary 2, beside a perfect model 1."""
    random = np.random.default_rng(seed)
    users = random.integers(count // 10, size=count).astype(np.uint64)
    known, other = random.normal(size=(2, count))
    tried = users % 5 == 0
    guess = np.where(tried, skill * known + np.sqrt(1 - skill**2) * other + shift, known)
    clicked = random.random(count) < clicks_kept * expit(known - 3)
    times_ms = np.linspace(0, hours * HOUR_MS, count).astype(np.int64)
    return Labelled(1 + tried, expit(guess - 3), clicked, np.ones(count, bool), users, times_ms)


def ruling(live, age_hours=1):
    return rule_on(Canary("2", 0.2, int(time.time() * 1000) - age_hours * HOUR_MS), live, Trainer()).keep


@pytest.mark.parametrize(
    ("changes", "keep"),
    [
        ({}, True),
        ({"skill": 0.6}, False),
        ({"shift": 1.0}, False),
        ({"hours": 2}, None),
        ({"hours": 2, "skill": 0.6}, False),
        ({"count": 5000, "skill": 0.6}, None),
        ({"clicks_kept": 0.3, "shift": -0.4}, None),
        ({"clicks_kept": 0.3, "shift": 0.4}, None),
    ],
)
def test_a_canary_is_settled_only_on_clear_and_sound_evidence(changes, keep):
    assert ruling(trial(**changes)) is keep


def test_chance_does_not_withdraw_an_equal_canary():
    assert False not in [ruling(trial(count=30_000, seed=seed)) for seed in range(40)]


def test_a_canary_that_proves_nothing_is_withdrawn_in_the_end():
    unseen = trial(count=100)._replace(versions=np.ones(100, np.int64))
    assert (ruling(unseen), ruling(unseen, age_hours=73)) == (None, False)


@pytest.mark.parametrize(("factor", "current"), [(1, "2"), (0.2, "1")])
def test_archived_predictions_give_each_versions_figures_and_settle_the_canary(
    settings, registry, events, early, factor, current
):
    settings = settings.replace({"trainer.watch_hours": "100", "trainer.canary_tolerance": "0.2"})
    registry.publish(early)
    registry.start_canary(registry.add(early), 0.5)
    assert watch(settings) == {}

    log = between(events, 4, 6)
    made = [
        replace(p, model="2", p_click=p.p_click * factor) if p.user and int(p.user[1:]) % 2 else p
        for p in score(log, early, "1")
    ]
    write_archive(settings, log, made)
    watch(settings)
    assert (registry.current(), registry.pointer().canary) == (current, None)

    clicks = {event.impression for event in log if isinstance(event, Click)}
    for version in "12":
        own = [p for p in made if p.model == version and p.ts + RECIPE.attribution_ms <= log[-1].ts]
        clicked, p_click = [p.impression in clicks for p in own], [p.p_click for p in own]
        expected = {
            "impressions": len(own),
            "auc": roc_auc_score(clicked, p_click),
            "log_loss": log_loss(clicked, p_click),
            "calibration": sum(p_click) / sum(clicked),
        }
        exported = metrics.REGISTRY.get_sample_value
        assert {name: exported(f"clickwake_live_{name}", {"version": version}) for name in expected} == (
            pytest.approx(expected)
        )

    results = registry.folder.read(RESULTS, Results)
    final = [p for p in made if p.ts + RECIPE.attribution_ms <= log[-1].ts]
    assert [each.version for each in results.versions] == ["1", "2"]
    assert results.versions[1].auc == pytest.approx(expected["auc"])
    assert np.mean([each.predicted for each in results.versions[1].calibration]) == (
        pytest.approx(np.mean(p_click), rel=0.01)
    )
    assert sum(each.tally.impressions for each in results.campaigns) == len(final)
    for each in results.campaigns:
        own = [p for p in final if (p.campaign, p.model) == (each.campaign, "2")]
        tally = each.versions["2"]
        assert tally.predicted == pytest.approx(sum(p.p_click for p in own))
        assert tally.clicks == sum(tally.dwell.values()) == sum(p.impression in clicks for p in own)


def test_a_click_without_a_dwell_takes_it_from_its_users_next_page(settings):
    def click(impression, user=None, at_s=0, **given):
        return Click(id=f"{impression}{at_s}", impression=impression, user=user, ts=T + 1000 * at_s, **given)

    window_s = settings.training.attribution_ms // 1000
    pages = [("ann", -1), ("ann", 2), ("ann", 60), ("bob", 301), ("cy", 1), ("dee", window_s + 9)]
    events = [
        *(Browse(id=f"{user}{at_s}", user=user, ts=T + 1000 * at_s) for user, at_s in pages),
        click("left at once", "ann"),
        click("read", "ann", at_s=10),
        click("forgot the page", "bob"),
        click("stated", "cy", dwell_ms=3000),
        click("anonymous"),
        click("by its impression"),
        click("bought", dwell_ms=5),
        click("bought", at_s=9, converted=True),
        click("undated", "dee", at_s=window_s),
        click("too late", "dee", at_s=window_s + 1),
    ]
    shown = pl.DataFrame({"impression": list({e.impression for e in events[len(pages) :]}), "times_ms": T})
    events.append(Impression(id="by its impression", user="cy", ts=T, ad="a", campaign="c"))
    assert dict(dwell_classes(shown, events[::-1], settings).iter_rows()) == {
        "left at once": "accidental",
        "read": "browsed",
        "forgot the page": "unknown",
        "stated": "browsed",
        "anonymous": "unknown",
        "by its impression": "accidental",
        "bought": "converted",
        "undated": "unknown",
    }
    assert dwell_classes(shown, [], settings).is_empty()
