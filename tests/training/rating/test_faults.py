import pytest
from msgspec.structs import replace

from core.archive import write_archive
from core.events import Rating
from core.settings import Settings
from core.settings.trainer import Trainer
from training.rating.examples import label
from training.rating.faults import survey
from training.trainer.run import run


def flood(from_ms, stars, users=1000):
    return [
        Rating(id=f"f{n}", user=f"bot{n % users}", ts=from_ms + n, item=f"p{n}", rating=stars)
        for n in range(1000)
    ]


@pytest.mark.parametrize("count", [1, 2, 50, 1500, 5000])
def test_sound_ratings_pass_whole(ratings, count):
    sound, check = survey(label(ratings[:count]), Trainer())
    assert check.passed, check
    assert sound.all()


@pytest.mark.parametrize("stars", [1, 3, 5, 80])
def test_a_flood_fails_while_it_lasts_and_is_left_out_afterwards(ratings, stars):
    check = survey(label(ratings + flood(ratings[-1].ts, stars)), Trainer()).check
    assert not check.passed
    assert "look wrong since 2026-01-" in check.finding
    examples = label(ratings + flood(from_ms := ratings[2500].ts + 1, stars))
    sound, check = survey(examples, Trainer())
    false = (examples.times_ms >= from_ms) & (examples.times_ms < from_ms + 1000)
    assert check.passed, check
    assert sound[false].mean() < 0.25
    assert sound[~false].mean() > 0.7  # The stretches at its two ends go with it.


def test_a_few_harsh_users_who_rate_in_a_burst_are_no_fault(ratings):
    assert survey(label(ratings + flood(ratings[-1].ts, 1, users=3)), Trainer()).check.passed


def test_the_trainer_learns_nothing_from_a_change_of_scale(ratings, tmp_path):
    places = {"registry": str(tmp_path / "registry"), "archive.location": str(tmp_path / "archive")}
    settings = Settings.load().replace(places | {"privacy.secret": "s" * 32})
    write_archive(
        settings, ratings[:-800] + [replace(each, rating=20 * each.rating) for each in ratings[-800:]]
    )
    outcome = run(settings, task="rating")
    assert outcome.result == "refused"
    assert "No model was trained. The ratings look wrong" in outcome.reason
