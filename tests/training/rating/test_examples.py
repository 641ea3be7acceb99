import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.consent import Rules
from core.errors import NoExamplesError
from core.events import Consent, Erase, Privacy, Rating
from core.rating.loops import standing
from training.rating.examples import label, read

T = 1_767_225_600_000


def rated(at, item=None, user="u", **more):
    """Its rating is its time, so that a history names its members."""
    return Rating(id=f"{user}{at}{item}", user=user, ts=T + at, item=item or f"i{at}", rating=at, **more)


def seen(events, window=100, rules=Rules()):  # noqa: B008
    """Each rating, with the ratings that its prediction reads."""
    examples = read(events, rules).ratings
    pool, start, end = examples.histories
    at, offsets = standing(pool.replaced_at, start, end, window)
    histories = (own.tolist() for own in np.split(pool.stars[at], offsets[1:-1]))
    return list(zip(examples.stars.tolist(), histories, strict=True))


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abcde"), st.sampled_from("uv")), min_size=1))
def test_a_history_is_the_users_latest_earlier_rating_of_each_item_whatever_the_order_and_repeats(drawn):
    events, wanted = [rated(*each) for each in drawn], []
    for at, _, user in set(drawn):
        latest = {item: t for t, item, owner in sorted(drawn) if owner == user and t < at}
        wanted.append((at, sorted(latest.values())[-3:]))
    assert sorted(seen(events, window=3)) == sorted(wanted)
    assert seen(events[::-1] * 2) == seen(events)


def test_only_the_latest_rating_of_an_item_before_the_cut_is_learned_from():
    events = [rated(1, "a"), rated(2, "b"), rated(3, "a"), rated(4, "b")]
    assert label(events, T + 4).stars.tolist() == [2, 3]


def test_a_choice_cuts_the_history_from_its_own_time_and_bars_learning_whenever_it_came():
    events = [rated(at) for at in (1, 2, 4, 5, 7, 9, 10)]
    events += [
        Erase(id="e", user="u", ts=T + 3),
        Consent(id="no", user="u", ts=T + 6, personalised=False),
        Consent(id="yes", user="u", ts=T + 8, personalised=True),
    ]
    assert dict(seen(events)) == {1: [], 2: [1], 4: [], 5: [4], 7: [], 9: [], 10: [9]}
    assert label(events).stars.tolist() == [9, 10]
    with pytest.raises(NoExamplesError, match="All 2 ratings are barred"):
        label(events, T + 3)


def test_a_private_rating_has_no_history_and_joins_none():
    events = [rated(1), rated(2, privacy=Privacy(gpc=True)), rated(3)]
    assert dict(seen(events)) == {1: [], 2: [], 3: [1]}
    assert label(events).stars.tolist() == [1, 3]
    assert dict(seen(events, rules=Rules(opt_in=True))) == {1: [], 2: [], 3: []}


def test_ratings_without_a_real_user_teach_but_share_no_history():
    events = [rated(1, "a", "null"), rated(2, "a", "null")]
    assert dict(seen(events)) == {1: [], 2: []}
    assert len(label(events)) == 2


def test_a_log_without_ratings_says_so():
    with pytest.raises(NoExamplesError, match="hold no ratings before the time given"):
        label([rated(5)], T)
