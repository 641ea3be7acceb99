import subprocess
import sys

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from core.ads import Product
from core.rating import Rated, RatingBundle, RatingPredictor
from core.rating.network import Network as Served
from core.settings.rating import RatingRecipe
from tests.training.rating.asking import predict
from training.rating.examples import label
from training.rating.network import Network
from training.rating.score import score_ratings
from training.rating.train import fit

PRODUCTS = [Product(id=f"p{n}") for n in range(80)]


def history(ratings, user, before_ms=np.inf):
    return [Rated(e.item, e.rating, e.ts) for e in ratings if e.user == user and e.ts < before_ms]


@pytest.mark.parametrize(("preset", "split"), [("default", True), ("default", False), ("published", True)])
def test_the_served_network_equals_torchs(bundle, ratings, preset, split):
    torch.manual_seed(0)
    features, examples = RatingPredictor(bundle).features, label(ratings).take(slice(None, None, 100))
    inputs = features.inputs(features.users(examples.histories), examples.items)
    network = Network(RatingRecipe(preset=preset, steps=6, audience_factors=8), split=split)
    with torch.no_grad():
        for weight in network.parameters():
            weight.normal_(0, 0.3 if weight.ndim > 1 else 0.1)
        for _ in range(20):
            network(inputs)  # Moves batch normalization's statistics.
        wanted = network.eval()(inputs).numpy()
    assert wanted.std() > 0.005
    assert 4 * np.abs(Served(network.exported())(inputs) - wanted).max() < 1e-5


def test_score_equals_what_is_served_from_the_users_earlier_ratings_alone(bundle, ratings, cut_ms):
    scored = {p.event: p.predicted for p in score_ratings(ratings[::-1] * 2, bundle, from_ms=cut_ms)}
    assert list(scored) == [event.id for event in ratings if event.ts >= cut_ms]
    predictor = RatingPredictor(RatingBundle.from_files(bundle.files()))
    for event in ratings[-800::50]:
        served = predict(predictor, history(ratings, event.user, event.ts)[::-1], ["p0", event.item])
        assert served[1] == pytest.approx(scored[event.id], abs=1e-5)


def test_a_later_rating_replaces_an_earlier_one(bundle, ratings):
    own, predictor = history(ratings, "u1"), RatingPredictor(bundle)
    changed = [*own, Rated(own[0].item, 1, own[0].ts - 5), own[3]]
    assert (
        predict(predictor, changed, ["p1", "p2"]).tolist() == predict(predictor, own, ["p1", "p2"]).tolist()
    )


def test_new_users_and_items_are_ordinary_and_a_wild_rating_counts_as_an_end(bundle, ratings):
    predictor, ts = RatingPredictor(bundle), ratings[0].ts
    (plain,) = predict(predictor, [], ["new"])
    assert plain == pytest.approx(bundle.design.scale.mean, abs=0.3)
    harsh, wild = ([Rated(f"x{n}", stars, ts + n) for n in range(9)] for stars in (1, -1e6))
    assert 1 <= predict(predictor, harsh, ["new"])[0] == predict(predictor, wild, ["new"])[0] < plain - 1
    assert predict(predictor, [], []).shape == (0,)


def test_recommendations_are_the_best_of_what_is_on_offer_and_unrated(bundle, ratings):
    predictor, own = RatingPredictor(bundle), history(ratings, "u1")
    assert predictor.recommend(own, 5) == []
    # The user's real ratings are pushed out of every window.
    long = own + [Rated(f"x{n}", 3, own[-1].ts + n + 1) for n in range(5000)]
    predictor.offer(replace(product, paused=n % 3 == 0) for n, product in enumerate(PRODUCTS))
    left = sorted({f"p{n}" for n in range(80) if n % 3} - {each.item for each in own})
    best = sorted(zip(left, predict(predictor, own, left), strict=True), key=lambda pair: -pair[1])
    assert predictor.recommend(own, 5) == [(id, pytest.approx(stars, abs=1e-5)) for id, stars in best[:5]]
    assert sorted(each.id for each in predictor.recommend(long, 1000)) == left


def test_the_first_stage_shortlists_the_best_of_a_large_catalogue(bundle, ratings):
    short = RatingBundle(
        replace(bundle.design, shortlist=15, min_ratings=0), bundle.arrays, {}, bundle.summary
    )
    own, few, every = history(ratings, "u2"), RatingPredictor(short), RatingPredictor(bundle)
    few.offer([*PRODUCTS, *(Product(id=f"new{n}") for n in range(1000))])
    every.offer(PRODUCTS)
    assert few.recommend(own, 3) == every.recommend(own, 3)


def test_one_five_star_rating_does_not_make_a_product_a_recommendation(ratings, recipe):
    lucky = replace(ratings[0], id="lucky", item="lucky", rating=5)
    dull = [replace(event, rating=min(event.rating, 3)) for event in ratings[:1500]]
    predictor = RatingPredictor(fit(label([lucky, *dull]), recipe.model_copy(update={"ablation": False})))
    predictor.offer([*PRODUCTS, Product(id="lucky")])
    assert predict(predictor, [], ["lucky"])[0] < 3.5
    assert "lucky" not in {each.id for each in predictor.recommend([], 40)}
    assert "lucky" in {each.id for each in predictor.recommend([], 81)}


def test_serving_needs_only_what_triton_has():
    absent = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'pydantic', 'scipy', 'sklearn', 'polars']))"
    )
    subprocess.run([sys.executable, "-c", f"{absent}; import core.rating"], check=True)
