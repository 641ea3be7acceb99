from dataclasses import replace

import msgspec
import numpy as np
import pytest

from core.events import Rating
from core.settings.trainer import Trainer
from tests.training.trainer.traffic import RECIPE, before, day
from training.rating.examples import label
from training.rating.task import RATING
from training.train import fit
from training.trainer.evidence import ratio
from training.trainer.gate import examine, split


@pytest.fixture(scope="module")
def held_out(examples):
    return before(examples, day(6), day(4))


def failures(*args, **options):
    return [check.name for check in examine(*args, Trainer(), **options) if not check.passed]


def recalibrated(bundle, slope=1.0, shift=0.0):
    old = bundle.calibration
    new = msgspec.structs.replace(old, slope=old.slope * slope, intercept=old.intercept * slope + shift)
    return replace(bundle, calibration=new)


def test_a_model_of_the_shifted_interests_replaces_the_stale_one_only_after_the_shift(
    examples, early, held_out
):
    late = fit(before(examples, day(10), day(6)), RECIPE)
    after = before(examples, day(12), day(10))
    assert failures(late, early, after, strict=True) == []
    assert {"Clicks", "Interest"} <= set(failures(early, late, after))
    assert {"Clicks", "Interest"} <= set(failures(late, early, held_out))


def test_an_equal_model_passes_unless_one_was_withdrawn(early, held_out):
    assert failures(early, early, held_out) == []
    assert failures(early, early, held_out, strict=True) == ["Clicks"]


@pytest.mark.parametrize("shift", [-0.5, 0.5])
def test_a_miscalibrated_model_is_refused_even_with_no_rival(early, held_out, shift):
    assert failures(recalibrated(early, shift=shift), None, held_out) == ["Calibration"]


def test_a_model_that_knows_nothing_is_refused_even_with_no_rival(early, held_out):
    assert failures(recalibrated(early, slope=0, shift=-2.2), None, held_out) == ["Skill"]


def test_a_corrupt_bundle_is_refused(early, held_out):
    for arrays in (
        early.arrays | {"bias": early.arrays["bias"] * np.nan},
        {name: array for name, array in early.arrays.items() if name != "bias"},
    ):
        assert failures(replace(early, arrays=arrays), early, held_out) == ["Bundle"]


def test_what_is_held_out_is_new_and_later_than_all_that_is_learned(examples):
    learned, held_out = split(examples, day(10.5), 200)
    assert day(10.5) < learned.times_ms[-1] < held_out.times_ms[0]
    assert len(learned) + len(held_out) == len(examples)
    assert held_out.clicked.sum() >= 200


def test_too_few_new_clicks_are_refused(examples):
    check = split(examples, day(11.5), 200)
    assert not check.passed
    assert "more clicks" in check.finding


def test_ratings_imported_at_one_time_are_not_enough_data():
    ratings = (Rating(id=f"r{n}", user=f"u{n}", item="i", rating=3, ts=day(n // 490)) for n in range(500))
    assert "one time" in split(label(ratings), 0, 200, RATING).finding


def test_the_standard_error_holds_when_a_users_impressions_are_alike():
    random, users = np.random.default_rng(0), np.repeat(np.arange(200, dtype=np.uint64), 20)
    draws = (random.normal(size=200)[users] + random.normal(size=len(users)) for _ in range(400))
    values, errors = np.transpose([ratio(draw, np.ones(len(users)), users) for draw in draws])
    assert errors.mean() == pytest.approx(values.std(), rel=0.1)
