"""The simulated products, and how users rate them."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from clickwake.simulator.catalogue import SHOPPING, TOPICS
from clickwake.simulator.phrases import GOODS, RANGES
from clickwake.simulator.traffic import Traffic
from core.ads import Product
from core.distinct import distinct
from core.times import DAY_MS

_MEAN_STARS = 3.6
_QUALITY_DEVIATION = 0.5
_GENEROSITY_DEVIATION = 0.4
_TASTE_DEVIATION = 0.7
_NOISE_DEVIATION = 0.4
_GOODS = GOODS["en"]

Number = TypeVar("Number", int, NDArray[np.int64])


class Ratings(NamedTuple):
    ts: NDArray[np.int64]
    user: NDArray[np.int64]
    product: NDArray[np.int64]
    stars: NDArray[np.float64]


def catalogue_products(traffic: Traffic) -> list[Product]:
    topics, products = list(TOPICS), []
    for product in range(traffic.products):
        named, goods = divmod(product, len(_GOODS))
        series, own_range = divmod(named, len(RANGES))
        title = f"{RANGES[own_range]} {_GOODS[goods]}{f', series {series + 1}' if series else ''}"
        products.append(Product(id=f"p{product}", title=title, categories=(topics[_topic(product)],)))
    return products


def draw_ratings(traffic: Traffic) -> Ratings:
    """Nobody rates a product twice, so there may be fewer than were asked for."""
    rng, count = np.random.default_rng([traffic.seed, 2]), traffic.ratings
    popularity = (np.arange(traffic.products) + 20.0) ** -0.7
    drawn = rng.choice(traffic.products, count, p=popularity / popularity.sum())
    pairs = distinct(rng.integers(traffic.users, size=count) * traffic.products + drawn)
    user, product = np.divmod(pairs, traffic.products)
    raters, rater = np.unique(user, return_inverse=True)
    # A product's quality ignores the traffic's seed, as an ad's does.
    quality = np.random.default_rng([0, 3]).normal(0, _QUALITY_DEVIATION, traffic.products)
    liking = (
        _MEAN_STARS
        + quality[product]
        + rng.normal(0, _GENEROSITY_DEVIATION, len(raters))[rater]
        + rng.normal(0, _TASTE_DEVIATION, (len(raters), SHOPPING))[rater, _topic(product)]
        + rng.normal(0, _NOISE_DEVIATION, len(pairs))
    )
    ts = traffic.start_ms + rng.integers(int(traffic.days * DAY_MS), size=len(pairs))
    return Ratings(ts, user, product, liking.round().clip(1, 5))


def _topic(product: Number) -> Number:
    return product % len(_GOODS) // (len(_GOODS) // SHOPPING)
