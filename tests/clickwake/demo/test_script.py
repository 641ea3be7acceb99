import random
import time
from collections import Counter
from itertools import islice

import pytest

from clickwake.demo.script import Script, simulated_round
from core.ads import Ad, Product
from core.codec import Codec
from core.errors import ClickwakeError
from core.events import Browse, Click, Erase, Impression, Rating
from core.files import read_events

T = 1_767_225_600_000


def log():
    browses = [Browse(id=f"b{n}", ts=T + n, user=f"u{n % 3}") for n in range(90)]
    shown = [Impression(id=f"i{n}", ts=T + 100 + n, user="u0", ad="a", campaign="c") for n in range(10)]
    events = [
        Erase(id="e1", ts=T, user="u0"),
        *browses,
        *shown,
        Click(id="k", ts=T + 109, user="u0", impression="i9"),
        Erase(id="e2", ts=T + 200, user="u1"),
    ]
    return random.Random(0).sample(events, len(events))


def test_a_log_gives_the_catalogue_the_ads_and_products_that_it_names():
    worded = Impression(id="w", ts=T, ad="b", campaign="d", keywords=("dry", "light"))
    script = Script([*log(), worded, Rating(id="r", ts=T, user="u0", item="boots", rating=4)])
    assert script.ads == [Ad(id="a", campaign="c"), Ad(id="b", campaign="d", keywords=("dry", "light"))]
    assert (script.products, script.first_live_user, script.mistakes) == ([Product(id="boots")], "u0", ())


def test_a_shuffled_log_is_split_by_impressions_and_played_in_time_order():
    assert [cue.event.id for cue in Script(log()).live()] == ["i6", "i7", "i8", "i9", "k", "e2"]


def test_training_sees_no_later_event_but_a_choice(tmp_path):
    Script(log()).write_lessons(tmp_path / "earlier.jsonl")
    events = list(read_events([tmp_path / "earlier.jsonl"], Codec()))
    assert len(events) == 98
    assert [event.id for event in events if event.ts >= T + 106] == ["e2"]


def test_only_live_users_get_a_history_and_it_keeps_their_choices():
    script = Script(log())
    assert [event.id for event in script.histories(2, steps=3)] == ["e1", "i3", "i4", "i5"]
    assert Counter(event.user for event in script.histories(None, steps=3)) == {"u0": 4, "u1": 3}


def test_a_log_without_impressions_is_refused():
    with pytest.raises(ClickwakeError, match="no impressions"):
        Script([Browse(id="b", ts=T, user="u")])


@pytest.mark.parametrize("number", [1, 450, 500, 10**6])
def test_simulated_traffic_never_passes_the_clock(number):
    cues = list(islice(simulated_round(number), 100))
    assert cues[-1].event.ts < (time.time() - 7 * 86_400) * 1000
    assert all((cue.truth is not None) == (type(cue.event) is Impression) for cue in cues)
