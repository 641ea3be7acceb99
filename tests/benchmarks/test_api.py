import pytest

from benchmarks.api import require_all
from benchmarks.api_cases import cases
from benchmarks.api_stores import Sizes
from benchmarks.growth import Cost, Growth, figures
from clickwake.api.app import application
from core.errors import ClickwakeError


def test_every_documented_call_is_timed():
    paths = application(None).openapi()["paths"].values()
    documented = {call["operationId"] for path in paths for call in path.values()}
    timed = cases(None, Sizes(*[2] * len(Sizes._fields)), 1, None)
    assert timed.keys() == documented
    with pytest.raises(ClickwakeError, match="not timed: new_call"):
        require_all({*documented, "new_call"}, timed)


def test_the_ratio_is_that_of_the_job_whose_cost_an_item_grows_most():
    linear = Growth("linear", "rows", Cost(10, 1, 1), Cost(100, 10, 10))
    square = Growth("square", "rows", Cost(10, 1, 1), Cost(100, 50, 100))
    found = figures([linear, square])
    assert (found["ratio"], found["worst"], found["ratio_wall"]) == (0.1, "square", 0.2)
