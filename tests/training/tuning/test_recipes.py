import pytest

from core.recipe import Recipe
from training.tuning.recipes import CLICK_SEARCH, serving_cost


@pytest.mark.parametrize("base", [Recipe(), Recipe(preset="published", units=4, windows=(3, 200), epochs=99)])
def test_the_space_holds_the_base_recipe_exactly(base):
    start = CLICK_SEARCH.parameters_in(base)
    space = CLICK_SEARCH.space_around(base, [start], 1)
    assert len(space) == 10
    assert space.allowed(start)
    assert space.parameters(space.point(start)) == pytest.approx(start)
    assert CLICK_SEARCH.recipe_with(base, start) == base


def test_the_windows_keep_their_proportions():
    base = Recipe(windows=(8, 16, 32, 64))
    assert CLICK_SEARCH.recipe_with(base, {"input_steps": 20}).windows == (3, 5, 10, 20)


@pytest.mark.parametrize("change", [{"units": 32}, {"layers": 2}, {"windows": (8, 64)}, {"shared": False}])
def test_a_larger_encoder_costs_more(change):
    small = {"units": 16, "layers": 1, "windows": (8, 32), "shared": True}
    assert serving_cost(Recipe(**small | change)) > serving_cost(Recipe(**small))
