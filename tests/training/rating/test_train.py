import numpy as np
import pytest
from msgspec.structs import astuple, replace

from core.errors import ClickwakeError
from core.rating import RatingPredictor
from core.rating.bundle import Scale
from tests.training.rating.asking import predict
from training.loop import earlier_and_later
from training.rating.dataset import Dataset
from training.rating.evaluate import evaluate
from training.rating.examples import label
from training.rating.first_stage import scale_of
from training.rating.metrics import rating_metrics
from training.rating.train import fit


def test_it_learns_tastes_that_biases_miss(bundle, ratings):
    report = evaluate(ratings, bundle)
    assert report.ratings == 800
    assert report.biases.rmse < 0.85 * report.mean.rmse
    assert max(report.model.rmse, report.without_sc.rmse) < 0.9 * report.biases.rmse
    gain = report.gains["Split convolutions"]
    assert gain.share == pytest.approx(1 - (report.model.rmse / report.without_sc.rmse) ** 2)


def test_a_bundle_depends_on_neither_the_order_of_events_nor_later_ones(bundle, ratings, cut_ms, recipe):
    earlier = [event for event in ratings if event.ts < cut_ms]
    assert fit(label(earlier[::-1] * 2), recipe).files() == bundle.files()


def test_no_training_input_has_seen_its_target(ratings, recipe):
    def inputs(stars):
        examples = label([replace(e, rating=stars) if e is ratings[700] else e for e in ratings[:1000]])
        data = Dataset(examples, *earlier_and_later(len(examples), 0.15), recipe, 0)
        return data.inputs(np.array([700])).numbers[0, -1, -2:]

    # The candidate's bias and count. One rating moves the scale's mean a little, and a bias by 0.15.
    assert inputs(1) == pytest.approx(inputs(5), abs=0.01)


def test_another_scale_with_a_stray_is_learned_as_well(bundle, ratings, cut_ms, recipe):
    percents = [replace(event, rating=25 * (event.rating - 1)) for event in ratings]
    percents[0].rating = 999_999
    other = fit(label(percents, cut_ms), recipe.model_copy(update={"ablation": False}))
    assert astuple(other.design.scale)[:2] == (0, 100)
    wanted = 25 * evaluate(ratings, bundle).model.rmse
    assert evaluate(percents, other).model.rmse == pytest.approx(wanted, rel=0.05)


@pytest.mark.parametrize(
    ("counts", "ends"),
    [
        ({1: 2, 3: 8, 4: 300, 5: 700}, (1, 5)),
        ({0: 2, 1: 998}, (0, 1)),
        ({-99: 5, 0.5: 100, 5: 100, 999: 1}, (0.5, 5)),
        ({1: 1000, 5: 2000, 10: 1}, (1, 5)),
    ],
)
def test_the_scale_keeps_rare_ratings_and_drops_mistakes(counts, ends):
    assert astuple(scale_of(np.repeat(list(counts), list(counts.values()))))[:2] == ends


def test_too_few_ratings_or_equal_ones_are_refused_and_a_tiny_log_trains(ratings, recipe):
    with pytest.raises(ClickwakeError, match="Only 19 ratings"):
        fit(label(ratings[:19]), recipe)
    with pytest.raises(ClickwakeError, match="All 30 ratings are 4"):
        fit(label(replace(event, rating=4) for event in ratings[:30]), recipe)
    for same in ({"user": "u"}, {"item": "p"}):
        tiny = [replace(e, **{"user": e.id, "item": e.id} | same) for e in ratings[:20]]
        assert 1 <= predict(RatingPredictor(fit(label(tiny), recipe)), [], ["p"])[0] <= 5


def test_sasmote_fills_the_rare_classes_and_leaves_the_level_right(bundle, ratings, cut_ms, recipe):
    changes, news = {"imbalance": "sasmote", "ablation": False, "refit": False}, []
    balanced = fit(label(ratings, cut_ms), recipe.model_copy(update=changes), on_progress=news.append)
    assert any("synthetic ratings of class 1," in line and "Made 0" not in line for line in news)
    later = label(ratings).take(slice(-800, None))
    errors = RatingPredictor(balanced).predict_each(later.histories, later.items) - later.stars
    assert abs(errors.mean()) < 0.07
    assert errors.std() < 1.1 * evaluate(ratings, bundle).model.rmse


def test_the_figures_match_ones_worked_by_hand():
    found = rating_metrics(np.array([2.0, 2.0, 3.4, 4.0]), np.array([1.0, 3.0, 3.0, 5.0]), Scale(1, 5, 3, 1))
    assert astuple(found) == pytest.approx(
        (0.79**0.5, 0.85, (1 + 1.4 / 3 + 0.2) / 4, 1 - 0.79 / 2, 0.75, 0.25)
    )
    undefined = rating_metrics(np.ones(2), np.zeros(2), Scale(0, 1, 0.5, 0.5))
    assert (undefined.mape, undefined.r2) == (None, None)
