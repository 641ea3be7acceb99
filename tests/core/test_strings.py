import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.strings import Strings, join, stack

strings = st.none() | st.binary(max_size=70)
columns = st.lists(strings, max_size=5)


@given(st.lists(columns, max_size=4))
def test_stacked_columns_keep_every_string_and_every_none(given_columns):
    stacked = stack(Strings.of(column).take(slice(None, None, -1)) for column in given_columns)
    assert list(stacked) == [own for column in given_columns for own in reversed(column)]


@given(st.lists(st.tuples(strings, strings), max_size=5), st.binary(max_size=3))
def test_joining_goes_row_by_row(rows, between):
    joined = join(Strings.of([row[0] for row in rows]), between, Strings.of([row[1] for row in rows]))
    expected = [(first or b"") + between + (second or b"") for first, second in rows]
    assert list(joined) == expected
    middle = len(rows) // 2
    halves = joined.runs(np.array([0, middle, len(rows)]))
    assert list(halves) == [b"".join(expected[:middle]), b"".join(expected[middle:])]


def test_a_string_too_short_to_cut_becomes_empty():
    assert list(Strings.of([b"abcd", b"a", None]).without(first=1, last=1)) == [b"bc", b"", b""]


def test_a_column_of_one_is_not_stretched_to_fit():
    with pytest.raises(ValueError, match="one length"):
        join(Strings.of([b"a", b"b"]), Strings.of([b"c"]))
