import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from core import steps
from core.events import Browse, Click, Consent, Erase, Impression, Privacy
from core.journal import Journal
from core.packing import pack

T = 1_767_225_600_000
users = st.sampled_from("abc")
times = st.integers(T, T + 40)
categories = st.lists(st.sampled_from(["IAB1", "IAB2", "体育"]), max_size=3).map(tuple)
ids = st.integers(0, 200).map(str)
visits = st.one_of(
    st.builds(Browse, id=ids, user=users, ts=times, categories=categories),
    st.builds(
        Impression, id=ids, user=st.none() | users, ts=times, ad=ids, campaign=ids, categories=categories
    ),
    st.builds(
        Click, id=ids, user=users, ts=times, impression=ids, dwell_ms=st.none() | st.integers(0, 2**40)
    ),
)
choices = st.builds(Consent, id=ids, user=users, ts=times, personalised=st.booleans()) | st.builds(
    Erase, id=ids, user=users, ts=times
)


def logs(events, **sizes):
    return st.lists(events, unique_by=lambda event: event.id, **sizes)


def contents(histories):
    words, at, starts, ends = histories
    return [
        [words[step : steps.end(words, step)].tobytes() for step in at[start:end]]
        for start, end in zip(starts, ends, strict=True)
    ]


def seen(timeline, events):
    """What each impression's score may read."""
    shown = [event.id for event in events if isinstance(event, Impression)]
    return dict(
        zip(shown, contents(timeline.impressions(timeline.rows(steps.IMPRESSION)).histories), strict=True)
    )


def offline(events):
    return seen(Journal(events).timeline(), events)


def browse(n, user="u", **more):
    return Browse(id=f"b{n}", user=user, ts=T + n, **more)


def shown(n, user="u", **more):
    return Impression(id=f"i{n}", user=user, ts=T + n, ad="a", campaign="c", **more)


def consent(n, personalised):
    return Consent(id=f"c{n}", user="u", ts=T + n, personalised=personalised)


@given(logs(visits, min_size=10, max_size=80))
def test_an_impression_sees_exactly_its_users_strictly_earlier_steps_in_order(events):
    def order(event):
        return event.ts, steps.identity(np.frombuffer(bytearray(pack([event])), np.uint32), 0)

    assert offline(events) == {
        shown.id: [
            pack([e])
            for e in sorted(events, key=order)
            if e.user and e.user == shown.user and e.ts < shown.ts
        ]
        for shown in events
        if isinstance(shown, Impression)
    }


@given(logs(visits | choices, max_size=40), st.randoms())
def test_neither_the_order_of_a_log_nor_its_repeats_matter(events, random):
    shuffled = events + events[::2]
    random.shuffle(shuffled)
    assert offline(shuffled) == offline(events)


@given(logs(visits | choices, min_size=5, max_size=40), st.integers(1, 10))
def test_batches_onto_stored_steps_see_what_the_whole_log_does(events, size):
    events.sort(key=lambda event: (event.ts, not isinstance(event, Consent | Erase)))
    stored, standings, live = {}, {}, {}
    for first in range(0, len(events), size):
        batch = events[first : first + size]
        journal = Journal(batch)
        known = {index: standings[user] for user, index in journal.users.items() if user in standings}
        timeline = journal.onto([stored.get(user, b"") for user in journal.users], known)
        live |= seen(timeline, batch)
        stored |= zip(journal.users, map(b"".join, contents(timeline.current())), strict=True)
        standings |= {
            user: timeline.standings[i] for user, i in journal.users.items() if i in timeline.standings
        }
    assert live == offline(events)


def test_a_repeat_with_a_later_time_is_the_original():
    events = [
        browse(1),
        shown(2),
        browse(3),
        replace(browse(1), ts=T + 4),
        replace(shown(2), ts=T + 5),
        shown(6),
    ]
    assert {id: len(history) for id, history in offline(events).items()} == {"i2": 1, "i6": 3}


def test_kinds_may_number_their_ids_alike():
    events = [replace(shown(1), id="7"), Click(id="7", user="u", ts=T + 2, impression="7"), shown(3)]
    assert len(offline(events)["i3"]) == 2


@pytest.mark.parametrize("signal", ["gdpr", "coppa", "lmt", "gpc"])
def test_a_private_event_is_neither_kept_nor_scored_with_history(signal):
    private = Privacy(**{signal: True})
    events = [browse(1), browse(2, privacy=private), shown(3, privacy=private), shown(4, privacy=Privacy())]
    assert offline(events) == {"i3": [], "i4": [pack([browse(1)])]}


def test_a_withdrawal_ends_a_history_and_a_new_grant_starts_another():
    events = [
        browse(1),
        shown(2),
        consent(3, False),
        browse(4),
        shown(5),
        consent(6, True),
        browse(7),
        shown(8),
    ]
    assert offline(events) == {"i2": [pack([browse(1)])], "i5": [], "i8": [pack([browse(7)])]}


def test_live_a_refusal_covers_whatever_arrives_after_it_even_if_dated_earlier():
    timeline = Journal([browse(1), shown(2), consent(9, False), shown(3)]).onto([b""], {})
    assert timeline.personalised(timeline.rows(steps.IMPRESSION)).tolist() == [True, False]


def test_a_refusal_wins_a_tie_and_a_grant_from_the_future_counts_for_nothing():
    from_2200 = replace(consent(0, True), ts=7_258_118_400_000)
    for grant in (consent(1, True), from_2200):
        for events in ([grant, consent(1, False)], [consent(1, False), grant]):
            assert not Journal(events).onto([b""], {}).standings[0].personalised


def test_a_refusal_that_a_grant_overtook_still_bars_what_came_between_but_its_repeat_bars_no_more():
    def kept(events):
        return contents(Journal(events).onto([b""], {}).current())

    assert kept([browse(2), consent(3, True), browse(4), consent(1, False)]) == [[pack([browse(4)])]]
    in_order = [consent(1, False), consent(3, True), browse(4), consent(5, True)]
    assert kept([*in_order, consent(1, False)]) == [[pack([browse(4)])]]


def test_placeholder_ids_are_nobody():
    zero = "00000000-0000-0000-0000-000000000000"
    assert offline([browse(1, zero), shown(2, zero), browse(3, "0"), shown(4, "0")]) == {
        "i2": [],
        "i4": [pack([browse(3)])],
    }


def test_a_model_reads_only_the_latest_and_youngest_steps():
    histories, now_ms = Journal(map(browse, range(10))).timeline().current(), np.array([T + 10])
    assert contents(histories.recent(now_ms, 3, 100)) == [[pack([browse(n)]) for n in (7, 8, 9)]]
    assert contents(histories.recent(now_ms, 3, 2)) == [[pack([browse(n)]) for n in (8, 9)]]


def test_bytes_that_are_not_steps_are_refused_rather_than_read():
    with pytest.raises(ValueError, match="not packed steps"):
        Journal([browse(1)]).onto([b"\xff" * 24], {})


def test_an_impression_is_no_repeat_of_a_page_with_the_same_hash():
    shown = Impression(id="1", user="a", ts=T + 1, ad="a", campaign="c")
    page = pack([Browse(id="1", user="a", ts=T)])[:12] + pack([shown])[12:20]
    assert Journal([shown]).onto([page], {}).rows(steps.IMPRESSION).tolist() == [0]
