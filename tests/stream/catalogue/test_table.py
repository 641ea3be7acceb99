import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stream.catalogue.table import Table, spill

ROW = np.dtype([("key", "u8"), ("value", "u2")])
# Many share their leading bits, which are all that a sealed table keeps in memory.
KEYS = st.builds(
    lambda high, middle, low: high << 62 | middle << 47 | low, *[st.integers(0, 3)] * 3
) | st.integers(0, 2**64 - 1)


@given(st.lists(st.lists(KEYS, max_size=30), max_size=3), st.lists(KEYS), st.booleans())
def test_it_finds_every_row_of_a_key_and_no_other(batches, asked, sealed):
    table, rows = Table(ROW), []
    for batch in batches:
        rows += (new := [(key, len(rows) + n) for n, key in enumerate(batch)])
        table.add(np.array(new, ROW))
    if sealed:
        table.seal(*spill([table.rows]))
    which, places = table.find(np.array(asked, np.uint64))
    found = zip(which.tolist(), table.rows["value"][places].tolist(), strict=True)
    assert sorted(found) == [(n, value) for n, key in enumerate(asked) for own, value in rows if own == key]
