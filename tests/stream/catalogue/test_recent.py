import time
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from core.events import Browse, Click, Impression
from core.settings import Settings
from core.times import DAY_MS, HOUR_MS
from stream.catalogue.recent import NO_OWNER, Recent
from tests.live import T

ANN, BOB = b"a" * 15 + b"\0", b"b" * 16


def shown(id, at=0):
    return Impression(id=id, ts=T + at, ad=f"ad of {id}", campaign="c")


def click(impression, at, **fields):
    return Click(id=f"{impression}@{at}", ts=T + at, impression=impression, **fields)


def page(at):
    return Browse(id=str(at), ts=T + at, user="u")


def recent(**overrides):
    return Recent(Settings.model_construct().replace({f"catalogue.{k}": v for k, v in overrides.items()}))


EVENTS = [
    *((ANN, shown(id)) for id in ("1", "1", "2", "stated", "late", "undated", "nameless")),
    *((ANN, page(at)) for at in (50, 100, 700, 900, 5000, 2 * HOUR_MS)),
    (BOB, page(101)),
    (ANN, click("1", 100)),
    (ANN, click("2", 600)),
    (ANN, click("stated", 10, dwell_ms=7)),
    (ANN, click("late", HOUR_MS + 1)),
    (ANN, click("undated", HOUR_MS)),
    (NO_OWNER, click("nameless", 901)),
    (ANN, click("unseen", 1)),
    (NO_OWNER, shown("anonymous")),
    (NO_OWNER, click("anonymous", 1)),
    (NO_OWNER, page(2)),
]


@given(st.permutations(EVENTS), st.integers(1, len(EVENTS)), st.booleans())
def test_neither_order_nor_batching_changes_what_is_joined(events, size, spread):
    memory, written, counts = recent(max_remembered=10_000), {}, Counter()
    for start in range(0, len(events), size):
        # Enough of others' pages to close a generation.
        crowd = [(BOB, page(0))] * 1000 * (spread and start // size in (1, 3, 8))
        joined = memory.add(events[start : start + size] + crowd, {})
        written |= {visit.shown.ad: (visit.owner, visit.next_page_ms) for visit in joined.visits}
        counts += joined.impressions
    assert written == {
        "ad of 1": (ANN, T + 700),
        "ad of 2": (ANN, T + 700),
        "ad of stated": (ANN, None),
        "ad of undated": (ANN, None),
        "ad of nameless": (ANN, T + 5000),
        "ad of anonymous": (NO_OWNER, None),
    }
    assert counts == {("c", T // DAY_MS): 7}


def test_it_forgets_the_oldest_when_full_and_by_age_only_once_caught_up():
    memory = recent(max_remembered=1000)
    for batch in range(12):
        memory.add([(ANN, shown(f"{batch}.{n}")) for n in range(100)], {"events/0": 100 * batch})
    assert memory.start({}) == {"events/0": 200}
    memory.caught_up(time.monotonic() + 3600)
    visits = memory.add([(ANN, click("0.0", 1)), (ANN, click("3.0", 1))], {}).visits
    assert [visit.shown.ad for visit in visits] == ["ad of 3.0"]
    memory.caught_up(time.monotonic() + 7200)
    assert memory.start({"events/0": 1202}) == {"events/0": 1202}
