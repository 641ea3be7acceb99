import pytest

from clickwake.simulator import Traffic, simulate
from core.events import Rating
from core.settings.rating import RatingRecipe
from training.rating.examples import label
from training.rating.train import fit


@pytest.fixture(scope="session")
def ratings():
    """In time order, by users with planted tastes."""
    events = simulate(Traffic(users=120, events=10, ratings=5000, products=80))
    return [event for event in events if type(event) is Rating]


@pytest.fixture(scope="session")
def cut_ms(ratings):
    return ratings[-800].ts


@pytest.fixture(scope="session")
def recipe():
    return RatingRecipe(epochs=2, audience_factors=8, steps=6, units=8)


@pytest.fixture(scope="session")
def bundle(ratings, cut_ms, recipe):
    return fit(label(ratings, cut_ms), recipe)
