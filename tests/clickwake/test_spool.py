from hypothesis import given
from hypothesis import strategies as st

from clickwake.spool import Spool
from core.codec import Codec
from core.events import MIN_TS, Browse, Erase


def sent(spool):
    assert all(set(records.keys) == {b"a\nb"} for records in spool)
    return [Codec().decode(value)[0] for records in spool for value in records.values]


@given(st.lists(st.tuples(st.sampled_from([MIN_TS, MIN_TS + 1, 10**12]), st.booleans()), max_size=30))
def test_events_come_back_by_time_with_choices_first_and_ties_kept(shapes):
    events = [
        (Erase if choice else Browse)(id=f"{-number}", user="a\nb", ts=ts)
        for number, (ts, choice) in enumerate(shapes)
    ]
    with Spool(run_bytes=300) as spool, Spool(by_time=False, run_bytes=300) as unsorted:
        assert spool.fill(events) == unsorted.fill(events) == len(events)
        assert sent(spool) == sorted(events, key=lambda event: (event.ts, type(event) is Browse))
        assert sent(unsorted) == events
