from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from core.ads import Ad
from core.bundle import Calibration
from core.events import Impression
from core.pool import Pool
from core.ranking import RankingPredictor
from core.recipe import Recipe
from tests.training.logs import DAY, START, browse, click, impressions_of, shown, small_log
from training.train import train

VARIANTS = [
    {"min_ad_count": 8},
    {"encoder": False, "activation": "sigmoid", "hidden": 5},
    {"preset": "published", "min_category_count": 5, "windows": (3, 9), "activation": "tanh"},
]
LOG = small_log()[:1500]
SHOWN = [event for event in LOG if isinstance(event, Impression)]
ADS = [
    *{event.ad: Ad(id=event.ad, campaign=event.campaign) for event in SHOWN[:40]}.values(),
    Ad(id="new", campaign=SHOWN[0].campaign),
    Ad(id="newer", campaign="new"),
]
PAGES = st.sampled_from(
    [{}, *({"categories": event.categories, "context": event.context} for event in SHOWN[:5])]
)


@pytest.fixture(scope="module", params=VARIANTS, ids=["default", "heads", "published"])
def predictor(request):
    bundle = train(LOG, Recipe(epochs=1, **request.param))
    # Weights that so little training leaves near 0 would hide a term that is left out.
    noise = np.random.default_rng(0).normal
    noisy = {
        name: (array + noise(0, 0.05, array.shape)).astype(np.float32)
        for name, array in bundle.arrays.items()
        if array.dtype == np.float32
    }
    return RankingPredictor(replace(bundle, arrays=bundle.arrays | noisy, calibration=Calibration(0.9, 0.3)))


@st.composite
def histories(draw):
    """An ad may have been shown under another campaign, and a click may have no impression."""
    events = []
    for n in range(draw(st.sampled_from([0, 1, 6, 80]))):
        ms, ad, other = draw(st.integers(0, 40 * DAY)), draw(st.sampled_from(ADS)), draw(st.sampled_from(ADS))
        own = shown(f"i{n}", ms, ad=ad.id, campaign=(other if n % 5 else ad).campaign, **draw(PAGES))
        clicked = click(own.id, ms + 9, dwell_ms=1000 * n)
        events += draw(st.sampled_from([[own], [own, clicked], [clicked], [browse(f"b{n}", ms, "IAB1")]]))
    return events


def best(predictor, pool, ads, impression, top=1000):
    rows, p = predictor.best(predictor.users(impression), 0, ads, pool.eligible(START), top)
    return [pool.ads[row].id for row in rows], p


@settings(max_examples=20)
@given(history=histories(), page=PAGES)
def test_each_ad_scores_as_its_impression_would(predictor, history, page):
    each = [shown(f"now-{ad.id}", 41 * DAY, ad=ad.id, campaign=ad.campaign, **page) for ad in ADS]
    impressions = impressions_of([*history, *each]).take(slice(-len(ADS), None))
    expected = predictor.clicks(impressions)[0]

    pool, users = Pool(ADS), predictor.users(impressions)
    for user in (0, len(ADS) - 1):
        rows, p = predictor.best(users, user, predictor.ads(pool.keys), pool.eligible(START), 1000)
        assert sorted(rows) == list(range(len(ADS)))
        assert (np.diff(p) <= 0).all()
        np.testing.assert_allclose(p, expected[rows], atol=1e-5, rtol=0)


def test_a_pool_ranks_alike_however_it_came_to_be(predictor):
    now = impressions_of(LOG).take(slice(-1, None))
    twins = [Ad(id=f"twin{n}", campaign=ADS[0].campaign) for n in range(8)]
    moved = structs.replace(ADS[1], campaign="new")
    pool = Pool([*ADS, *twins[4:]])
    ads = predictor.ads(pool.keys)
    for put, deleted in ([moved, *twins[:4]], [ADS[2].id]), ([], [ad.id for ad in ADS[3:25]]):
        pool = pool.changed(put, deleted)
        ads = predictor.ads(pool.keys, ads)
        fresh = Pool([pool.get(ad) for ad in sorted(pool.rows)])
        ids, p = best(predictor, fresh, predictor.ads(fresh.keys), now)
        for top in (1, 7, 1000):
            found, found_p = best(predictor, pool, ads, now, top)
            assert found == ids[:top]
            np.testing.assert_array_equal(found_p, p[:top])


def test_an_empty_pool_has_no_best(predictor):
    now = impressions_of([shown("i", 0)])
    assert best(predictor, Pool(), predictor.ads(Pool().keys), now)[0] == []
