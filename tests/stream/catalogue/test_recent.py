import gc
import tempfile
import time
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.catalogue.activity import Place
from core.errors import ClickwakeError
from core.events import Browse, Click, Impression
from core.metrics import REGISTRY
from core.settings import Settings
from core.times import HOUR_MS
from stream.catalogue.recent import NO_OWNER, Recent
from tests.live import T

ANN, BOB = b"a" * 15 + b"\0", b"b" * 16


def shown(id, at=0):
    return Impression(id=id, ts=T + at, ad=f"ad of {id}", campaign="c")


def click(impression, at, **fields):
    return Click(id=f"{impression}@{at}", ts=T + at, impression=impression, **fields)


def page(at):
    return Browse(id=str(at), ts=T + at, user="u")


def recent(max_remembered):
    given = {"catalogue.max_remembered": max_remembered, "privacy.secret": "s" * 32}
    return Recent(Settings.model_construct().replace(given))


def counted(name):
    return REGISTRY.get_sample_value(f"clickwake_catalogue_{name}_total")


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
    memory, written, counts = recent(max_remembered=10_000), {}, 0
    for start in range(0, len(events), size):
        # Enough of others' pages to close a generation.
        crowd = [(BOB, page(0))] * 1000 * (spread and start // size in (1, 3, 8))
        joined = memory.add(events[start : start + size] + crowd, Place())
        written |= {visit.shown.ad: (visit.owner, visit.next_page_ms) for visit in joined.visits}
        counts += len(joined.impressions)
    assert written == {
        "ad of 1": (ANN, T + 700),
        "ad of 2": (ANN, T + 700),
        "ad of stated": (ANN, None),
        "ad of undated": (ANN, None),
        "ad of nameless": (ANN, T + 5000),
        "ad of anonymous": (NO_OWNER, None),
    }
    assert counts == 7


def test_it_forgets_the_oldest_when_full_and_by_age_only_once_caught_up():
    memory, crowded_out = recent(max_remembered=1000), counted("crowded_out_messages")
    for batch in range(12):
        memory.add([(ANN, shown(f"{batch}.{n}")) for n in range(100)], Place({"events/0": 100 * batch}))
    assert memory.start(Place()) == Place({"events/0": 200})
    assert counted("crowded_out_messages") == crowded_out + 200
    memory.caught_up(time.monotonic() + 3600)
    visits = memory.add([(ANN, click("0.0", 1)), (ANN, click("3.0", 1))], Place()).visits
    assert [visit.shown.ad for visit in visits] == ["ad of 3.0"]
    unmatched = counted("unmatched_clicks")
    memory.caught_up(time.monotonic() + 7200)
    assert memory.start(end := Place({"events/0": 1202})) == end
    assert counted("unmatched_clicks") == unmatched + 1


def test_a_backlog_that_fills_it_is_no_trouble_while_it_holds_a_window():
    memory, crowded_out = recent(max_remembered=1000), counted("crowded_out_messages")
    for hour in range(12):
        memory.add([(ANN, page(hour * HOUR_MS))] * 100, Place())
    assert counted("crowded_out_messages") == crowded_out


def test_by_default_it_holds_a_window_of_twice_a_workers_events():
    settings = Settings.model_construct()
    assert settings.catalogue.max_remembered >= 50_000 * (settings.training.attribution_ms / 1000 + 900)


def test_all_but_the_newest_take_a_few_bytes_of_memory_each():
    memory, impressions = recent(max_remembered=100_000), [(ANN, shown(str(n))) for n in range(10_000)]
    memory.add([(ANN, page(0))] * 10_000, Place())
    memory.add([(ANN, page(0))], Place())  # Whatever is set up on first use now has been.
    tracemalloc.start()
    memory.add(impressions, Place())
    (visit,) = memory.add([(ANN, click("7", 1))], Place()).visits
    gc.collect()
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert visit.shown.ad == "ad of 7"
    assert held_bytes < 5 * len(impressions)


def test_a_disk_that_cannot_be_written_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    memory = recent(max_remembered=1000)
    memory.add([(ANN, page(0))] * 100, Place())
    with pytest.raises(ClickwakeError, match="TMPDIR"):
        memory.add([(ANN, page(0))], Place())
