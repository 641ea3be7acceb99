import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.events import MAX_TS, MIN_TS, Impression
from core.predictions import as_json, click_records, interest_records, openings, rounded
from core.strings import Strings

texts = st.text(min_size=1, max_size=8) | st.sampled_from(['"}\n', "\\", "%b"])
times = st.integers(MIN_TS, MAX_TS)
probabilities = st.floats(0, 1, width=32)
impressions = st.builds(Impression, id=texts, user=st.none() | texts, ts=times, ad=texts, campaign=texts)


def clicks(shown, p, votes, personalised, model):
    scores = np.array(p, np.float32), np.array(votes, bool), np.array(personalised, bool)
    return click_records(Strings.of_lines(openings(shown)), *scores, model)


@given(st.lists(st.tuples(impressions, probabilities, st.booleans(), st.booleans()), min_size=1), texts)
def test_click_records_are_json_whatever_the_texts(rows, model):
    assert list(map(msgspec.json.decode, clicks(*zip(*rows, strict=True), model))) == [
        {
            "impression": shown.id,
            "user": shown.user,
            "ts": shown.ts,
            "ad": shown.ad,
            "campaign": shown.campaign,
        }
        | {"p_click": rounded(np.float32(p)), "vote": vote, "personalised": personalised, "model": model}
        for shown, p, vote, personalised in rows
    ]


@given(st.lists(st.tuples(texts, times), max_size=3), st.lists(texts, max_size=3), texts)
def test_interest_records_are_json_whatever_the_texts(users, campaigns, model):
    p = np.random.default_rng(0).random((len(users), len(campaigns)), np.float32)
    names, latest_ms = as_json(user for user, _ in users), np.array([ts for _, ts in users], np.int64)
    records = interest_records(names, latest_ms, as_json(campaigns * len(users)), p, model)
    ranked = [
        [{"campaign": c, "p": own} for c, own in zip(campaigns, row, strict=True)] for row in rounded(p)
    ]
    assert list(map(msgspec.json.decode, records)) == [
        {"user": user, "ts": ts, "campaigns": own, "model": model}
        for (user, ts), own in zip(users, ranked, strict=True)
    ]


def test_a_score_that_is_no_number_is_never_published():
    with pytest.raises(ValueError, match="no probability"):
        clicks([Impression(id="i", ts=MIN_TS, ad="a", campaign="c")], [np.nan], [True], [True], "1")
