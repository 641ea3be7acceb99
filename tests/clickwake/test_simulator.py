import re
import tracemalloc
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import islice, pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from clickwake.simulator import Traffic, simulate
from clickwake.simulator.catalogue import SHOPPING, TOPICS
from core.codec import Codec, encode
from core.errors import ClickwakeError
from core.events import Browse, Click, Impression, Rating

SMALL = Traffic(users=100, events=5_000)
MINUTE_MS = 60_000
DAY_MS = 86_400_000
WINDOW = 64


@pytest.fixture(scope="module")
def simulation():
    return simulate(Traffic())


@pytest.fixture(scope="module")
def events(simulation):
    return list(simulation)


@pytest.fixture(scope="module")
def histories(events):
    views = defaultdict(list)
    for event in events:
        if event.user and not isinstance(event, Click):
            views[event.user].append(event)
    return list(views.values())


def of_type(events, kind):
    return [event for event in events if isinstance(event, kind)]


def topic_of(view):
    return list(TOPICS).index(view.categories[0])


def one_hot(values):
    return np.equal.outer(values, np.unique(values))


@pytest.fixture(scope="module")
def table(simulation, events):
    """One row per impression, with the topics of the user's earlier pages, newest first."""
    clicked = {click.impression for click in of_type(events, Click)}
    seen = defaultdict(list)
    impressions = of_type(events, Impression)
    earlier = np.full((len(impressions), WINDOW), -1)
    rows = iter(earlier)
    for event in events:
        if isinstance(event, Impression):
            topics = seen[event.user][-WINDOW:][::-1]
            next(rows)[: len(topics)] = topics
        if event.user and not isinstance(event, Click):
            seen[event.user].append(topic_of(event))
    return SimpleNamespace(
        impressions=impressions,
        earlier=earlier,
        clicked=np.array([shown.id in clicked for shown in impressions]),
        truth=np.array([simulation.truth[shown.id] for shown in impressions]),
        campaign=np.array([int(shown.campaign[1:]) for shown in impressions]),
        page=one_hot([topic_of(shown) for shown in impressions]),
        context=np.hstack(
            [one_hot([shown.context[key] for shown in impressions]) for key in ("slot", "device")]
        ),
    )


def topic_shares(earlier, kept):
    """Each topic's share of the earlier pages, where a page counts `kept` times the one after it."""
    weights = (earlier >= 0) * kept ** np.arange(WINDOW)
    totals = np.column_stack([(weights * (earlier == topic)).sum(1) for topic in range(len(TOPICS))])
    return totals / np.maximum(weights.sum(1, keepdims=True), 1)


def shuffled(earlier):
    keys = np.random.default_rng(0).random(earlier.shape) + (earlier < 0)
    return np.take_along_axis(earlier, keys.argsort(1), 1)


def fit_then_predict(features, labels):
    """Learn from the first 70% and return the labels and predictions of the rest."""
    cut = int(0.7 * len(labels))
    model = LogisticRegression(max_iter=500).fit(features[:cut], labels[:cut])
    return labels[cut:], model.predict_proba(features[cut:])


def click_auc(table, *history):
    """The AUC of a model that is told each campaign's topic, and sees the impression's own page."""
    rows, target = np.arange(len(table.campaign)), table.campaign % SHOPPING
    features = [table.context, one_hot(table.campaign)]
    for shares in (table.page, *history):
        features += [shares, shares[rows, target]]
    labels, predicted = fit_then_predict(np.column_stack(features), table.clicked)
    return roc_auc_score(labels, predicted[:, 1])


def interest_loss(table, shares):
    return log_loss(*fit_then_predict(shares[table.clicked], table.campaign[table.clicked]))


def test_the_seed_fixes_the_events_and_the_truth():
    first, second = simulate(SMALL), simulate(replace(SMALL, days=7.0))
    assert list(first) == list(first) == list(second)
    assert first.truth == second.truth


@pytest.mark.parametrize("change", [{"seed": 1}, {"start_ms": SMALL.start_ms + 1}])
def test_different_traffic_shares_no_ids_or_times(change):
    first, second = simulate(SMALL), simulate(replace(SMALL, **change))
    assert not {event.id for event in first} & {event.id for event in second}
    assert [event.ts for event in first] != [event.ts for event in second]


@pytest.mark.parametrize(
    "traffic",
    [
        SMALL,
        Traffic(events=1),
        Traffic(events=500),
        Traffic(users=1, events=20_000, days=1, campaigns=1, ads_per_campaign=1),
        replace(SMALL, click_rate=0.99, start_ms=10**11),
        replace(SMALL, days=3_650, start_ms=9 * 10**12, campaigns=10_000),
    ],
)
def test_events_are_valid_unique_and_in_time_order(traffic):
    simulation, codec = simulate(traffic), Codec()
    events = list(simulation)
    times = [event.ts for event in events]
    assert len({event.id for event in events}) == len(events) == len(simulation)
    assert len(events) == pytest.approx(traffic.events, rel=0.02)
    assert times == sorted(times)
    assert traffic.start_ms <= times[0] <= times[-1] < traffic.start_ms + traffic.days * DAY_MS
    assert [decoded for event in events for decoded in codec.decode(encode(event))] == events


def test_no_two_views_of_a_user_share_a_time():
    times = [event.ts for event in simulate(Traffic(users=1, days=1)) if not isinstance(event, Click)]
    assert len(set(times)) == len(times)


def test_truth_holds_the_impressions_and_nothing_else(simulation, events, table):
    assert sorted(simulation.truth) == sorted(shown.id for shown in table.impressions)
    assert len(simulation.truth) == len(table.impressions)
    strangers = [of_type(events, Browse)[0].id, next(iter(simulate(SMALL).truth)), "", "i" + "9" * 30, None]
    assert [stranger for stranger in strangers if stranger in simulation.truth] == []


@pytest.mark.parametrize("click_rate", [1e-6, 0.005, 0.03, 0.9])
def test_the_mean_true_probability_is_the_click_rate(click_rate):
    truth = simulate(replace(SMALL, click_rate=click_rate)).truth
    assert np.mean(list(truth.values())) == pytest.approx(click_rate)


def test_clicks_are_drawn_at_their_true_probabilities(table):
    for rows in np.array_split(table.truth.argsort(), 10):
        truth = table.truth[rows]
        assert abs(table.clicked[rows].sum() - truth.sum()) < 4 * np.sqrt(truth @ (1 - truth))


def test_clicks_follow_their_impression_within_half_an_hour(events, table):
    impressions = {shown.id: shown for shown in table.impressions}
    clicks = of_type(events, Click)
    delays_ms = [click.ts - impressions[click.impression].ts for click in clicks]
    assert 0 < min(delays_ms) < np.median(delays_ms) < MINUTE_MS < max(delays_ms) < 30 * MINUTE_MS
    assert all(click.user == impressions[click.impression].user for click in clicks)
    assert all(click.dwell_ms > 0 for click in clicks)
    assert 0.02 < np.mean([click.converted for click in clicks]) < 0.1


def test_impressions_are_a_large_minority_and_a_few_are_anonymous(events, table):
    assert 0.35 < len(table.impressions) / len(events) < 0.45
    assert 0.01 < np.mean([shown.user is None for shown in table.impressions]) < 0.03


def test_pages_have_one_to_three_iab_categories(histories):
    pages = {view.categories for views in histories for view in views}
    assert {len(page) for page in pages} == {1, 2, 3}
    assert all(re.fullmatch(r"IAB\d+(-\d+)?", category) for page in pages for category in page)


def test_most_histories_are_short_and_a_few_are_long(histories):
    lengths = np.array([len(views) for views in histories])
    assert np.mean(lengths < 100) > 0.8
    assert lengths.max() > 20 * np.median(lengths)


def test_views_come_in_sessions(histories):
    gaps_ms = np.array([after.ts - before.ts for views in histories for before, after in pairwise(views)])
    assert np.mean(gaps_ms < 5 * MINUTE_MS) > 0.8
    assert np.mean(gaps_ms > 30 * MINUTE_MS) > 0.05


def test_interests_drift():
    topics = np.array([topic_of(event) for event in of_type(simulate(Traffic(users=1)), Browse)])

    def agreement(lags):
        return np.mean([np.mean(topics[lag:] == topics[:-lag]) for lag in lags])

    assert agreement(range(10, 20)) > agreement(range(200, 210)) + 0.01


def test_ads_differ_in_popularity_and_quality(table):
    ads = np.array([shown.ad for shown in table.impressions])
    showings = Counter(ads.tolist())
    rates = [table.truth[ads == ad].mean() for ad in showings]
    assert len(showings) == 100
    assert max(showings.values()) > 5 * min(showings.values())
    assert max(rates) > 3 * min(rates)


@pytest.mark.parametrize(
    ("key", "better", "worse"), [("slot", "top", "footer"), ("device", "phone", "desktop")]
)
def test_context_matters(table, key, better, worse):
    values = np.array([shown.context[key] for shown in table.impressions])
    assert table.truth[values == better].mean() > 1.3 * table.truth[values == worse].mean()


def test_a_campaign_just_seen_is_clicked_less(simulation, histories):
    repeated, fresh = [], []
    for views in histories:
        for before, after in pairwise(of_type(views, Impression)):
            if after.campaign == "c0":
                (repeated if before.campaign == "c0" else fresh).append(simulation.truth[after.id])
    assert np.median(repeated) < 0.85 * np.median(fresh)


def test_an_anonymous_impression_owes_nothing_to_history(table):
    truths = defaultdict(list)
    for shown, truth in zip(table.impressions, table.truth, strict=True):
        if shown.user is None:
            truths[shown.ad, *shown.context.values()].append(truth)
    assert max(map(len, truths.values())) > 1
    assert all(len(set(alike)) == 1 for alike in truths.values())


def test_reading_the_order_nearly_reaches_the_best_auc_and_ignoring_it_does_not(table):
    counts = topic_shares(table.earlier, 1)
    ordered = click_auc(table, topic_shares(table.earlier, 0.5))
    assert 0.82 < roc_auc_score(table.clicked, table.truth) < 0.88
    assert ordered > 0.81
    assert ordered > click_auc(table, counts) + 0.03
    assert ordered > click_auc(table, counts, topic_shares(shuffled(table.earlier), 0.5)) + 0.03


def test_order_predicts_the_clicked_campaign_better_than_counts_or_popularity(table):
    ordered = interest_loss(table, topic_shares(table.earlier, 0.5))
    assert ordered < interest_loss(table, topic_shares(table.earlier, 1)) - 0.2
    assert ordered < interest_loss(table, np.zeros((len(table.earlier), 1))) - 0.2


def test_events_are_made_only_as_they_are_read():
    simulate(SMALL)  # so that compiling is not counted
    tracemalloc.start()
    try:
        simulation = simulate(Traffic(users=50_000, events=500_000))
        assert len(list(islice(simulation, 10))) == 10
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 100 * len(simulation)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("users", 0),
        ("users", 2.5),
        ("events", 10**12),
        ("campaigns", -1),
        ("ads_per_campaign", 0),
        ("click_rate", 0),
        ("click_rate", 3),
        ("click_rate", "3%"),
        ("click_rate", float("nan")),
        ("days", 0),
        ("days", float("inf")),
        ("start_ms", 1_767_225_600),
        ("seed", -1),
    ],
)
def test_impossible_traffic_is_refused_by_name(name, value):
    with pytest.raises(ClickwakeError, match=re.escape(f"{name}={value!r}: give")):
        Traffic(**{name: value})


def test_a_shift_changes_who_clicks_from_its_day_on_and_nothing_else():
    steady, shifted = (simulate(replace(SMALL, shift_day=day)) for day in (None, 4))
    shown = [[e for e in simulation if isinstance(e, Impression)] for simulation in (steady, shifted)]
    assert [(e.ts, e.user, e.ad) for e in shown[0]] == [(e.ts, e.user, e.ad) for e in shown[1]]
    late = np.array([e.ts for e in shown[0]]) >= SMALL.start_ms + 4 * DAY_MS
    p = np.array([[s.truth[e.id] for e in own] for s, own in zip((steady, shifted), shown, strict=True)])
    assert np.corrcoef(p[:, ~late])[0, 1] > 0.99
    assert np.corrcoef(p[:, late])[0, 1] < 0.5
    with pytest.raises(ClickwakeError, match="shift_day"):
        replace(SMALL, shift_day=8)


def test_wording_and_ratings_leave_the_other_draws_as_they_were():
    def views(simulation):
        return [
            (e.ts, e.user, e.categories, getattr(e, "ad", None))
            for e in simulation
            if hasattr(e, "categories")
        ]

    plain = Traffic(users=100, events=3000)
    assert views(simulate(replace(plain, keyword_share=0.5, ratings=500))) == views(simulate(plain))


def test_shown_keywords_are_the_ads_own_and_move_its_true_probability():
    simulation = simulate(Traffic(users=100, events=5000, click_rate=0.1, keyword_share=0.5))
    plain = simulate(replace(simulation.traffic, keyword_share=0))
    ads, offsets = {ad.id: ad for ad in simulation.ads}, []
    impressions = [event for event in simulation if isinstance(event, Impression)]
    for event, before in zip(impressions, (e for e in plain if isinstance(e, Impression)), strict=True):
        ad, attraction = ads[event.ad], simulation.attraction(event.id)
        said = event.keywords or [keyword for keyword in ad.keywords if keyword in ad.text]
        new, old = (np.log(p / (1 - p)) for p in (simulation.truth[event.id], plain.truth[before.id]))
        offsets.append(new - old - sum(attraction[keyword] for keyword in said))
    assert np.ptp(offsets) < 1e-5
    assert np.mean([len(event.keywords) for event in impressions]) == pytest.approx(1, abs=0.1)
    assert {ad.text.isascii() for ad in ads.values()} == {True, False}


def test_ratings_come_in_order_once_a_product_and_follow_a_users_taste_for_a_topic():
    simulation = simulate(Traffic(users=100, events=500, ratings=3000))
    topics = {product.id: product.categories for product in simulation.products}
    assert [event.ts for event in simulation] == sorted(event.ts for event in simulation)
    ratings = [event for event in simulation if isinstance(event, Rating)]
    assert 2500 < len({(event.user, event.item) for event in ratings}) == len(ratings)
    assert {event.rating for event in ratings} == {1, 2, 3, 4, 5}
    gaps = {True: [], False: []}
    for one, other in pairwise(sorted(ratings, key=lambda event: event.user)):
        gaps[topics[one.item] == topics[other.item]].append(abs(one.rating - other.rating))
    assert np.mean(gaps[True]) < 0.85 * np.mean(gaps[False])
