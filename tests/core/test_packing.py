import struct

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from xxhash import xxh3_64_intdigest, xxh32_digest

from core.events import MAX_LONG_TEXT, MAX_TAGS, MIN_TS, Browse, Click, Impression
from core.packing import pack
from tests.core.strategies import events

texts = st.text(min_size=1, max_size=40) | st.sampled_from(["a", "b"])
many = [f"tag {number}" for number in range(MAX_TAGS)]


def as_documented(event):
    """The layout in `core.steps`, with the hashes of their own library."""

    def head(kind, letter, categories=(), context=(), converted=False):
        identity = xxh3_64_intdigest((letter + event.id).encode())
        return struct.pack("<4BqQ", kind, len(categories), len(context), converted, event.ts, identity)

    def tags(*texts):
        return b"".join(xxh32_digest(text.encode()) for text in texts)

    if type(event) is Click:
        dwell_ms = 2**32 - 1 if event.dwell_ms is None else event.dwell_ms
        rest = struct.pack("<QI", xxh3_64_intdigest(f"i{event.impression}".encode()), dwell_ms)
        return head(2, "c", converted=event.converted) + rest
    categories = list(dict.fromkeys(getattr(event, "categories", ())))
    if type(event) is Impression:
        context = [f"{key}\0{value}" for key, value in event.context.items()]
        return head(1, "i", categories, context) + tags(event.ad, event.campaign, *categories, *context)
    return head(0, "b", categories) + tags(*categories) if type(event) is Browse else b""


@given(st.lists(events(texts), max_size=6))
@example([Browse(id="1", ts=MIN_TS, user="u", categories=tuple("x" * size for size in range(1, 256)))])
@example(
    [Impression(id="1", ts=MIN_TS, ad="a", campaign="c", context=dict.fromkeys(many, "😀" * MAX_LONG_TEXT))]
)
def test_steps_have_the_layout_that_is_stored(log):
    assert pack(log) == b"".join(map(as_documented, log))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"ts": -1}, "negative"),
        ({"ts": str(MIN_TS)}, "declared type"),
        ({"ad": 10**12}, "declared type"),
        ({"categories": "IAB1"}, "declared type"),
        ({"context": {"position": 10**12}}, "declared type"),
        ({"categories": (*many, "one more")}, "too many"),
        ({"context": dict.fromkeys([*many, "one more"], "x")}, "too many"),
    ],
)
def test_a_value_that_no_event_can_hold_is_refused(fields, reason):
    with pytest.raises(ValueError, match=reason):
        pack([Impression(**{"id": "1", "ts": MIN_TS, "ad": "a", "campaign": "c"} | fields)])
