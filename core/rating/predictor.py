"""A rating bundle at work: the first stage shortlists, and the network rescores."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from core.ads import Product
from core.dense import Floats, add_products, padded
from core.predictor import chunks
from core.rating.bundle import RatingBundle, Stars
from core.rating.features import Features, Items, Users
from core.rating.history import Keys, Rated, RatingHistories, history_of, keys_of
from core.rating.network import Network
from core.steps import Indices

ITEMS, SERVED, WITHOUT_SC = "items", "lstm_sc", "lstm"
"""The parts of a bundle. The last is only for comparison, and may be absent."""

# What one layer writes for this many rows is still in the cache for the next.
_CHUNK_ROWS = 128
# The products' vectors are stored in blocks of this many, so that scoring them reads memory in order.
_BLOCK = 256
# Standard deviations of a rating. This is more than any two products are apart.
_UNPROVEN_PENALTY = 1000


class Recommended(NamedTuple):
    id: str
    predicted: float


class _Offer(NamedTuple):
    """In the order of their keys."""

    ids: list[str]
    keys: Keys
    penalties: Floats
    biases: Floats
    """Less the penalties."""
    blocks: Floats


class RatingPredictor:
    """Predictions depend on the bundle and on each user's own ratings, and on nothing else."""

    def __init__(self, bundle: RatingBundle, network: str = SERVED) -> None:
        self.bundle = bundle
        self.features = Features(bundle.design, Items(**bundle.part(ITEMS)))
        self._network = Network(bundle.part(network))
        self.offer(())

    def predict_each(self, histories: RatingHistories, items: Keys) -> Stars:
        """How the user of each history would rate its item next."""
        predicted = np.empty(len(items))
        for rows, users in self._users(histories):
            predicted[rows] = self._rescored(users, items[rows])
        return predicted

    def first_stage_each(self, histories: RatingHistories, items: Keys) -> Stars:
        """`predict_each`, without the network."""
        standardized = np.empty(len(items), np.float32)
        for rows, users in self._users(histories):
            standardized[rows] = self.features.first_stage(users, self.features.items.find(items[rows]))
        return self.bundle.design.scale.restored(standardized)

    def offer(self, products: Iterable[Product]) -> None:
        """Set what `recommend` chooses from, even while other threads call it. Paused ones are left out."""
        ids = [product.id for product in products if not product.paused]
        keys, order = np.unique(keys_of(ids), return_index=True)
        items = self.features.items
        rows = items.find(keys)
        penalties = np.float32(_UNPROVEN_PENALTY) * (items.counts[rows] < self.bundle.design.min_ratings)
        vectors = items.vectors[np.pad(rows, (0, -len(rows) % _BLOCK))]
        blocks = padded(vectors.reshape(-1, _BLOCK, vectors.shape[1]).transpose(0, 2, 1))
        in_order = [ids[i] for i in order.tolist()]
        self._offer = _Offer(in_order, keys, penalties, items.biases[rows] - penalties, blocks)

    def recommend(self, ratings: Sequence[Rated], top: int) -> list[Recommended]:
        """The best products on offer that are not among all these ratings, best first.

        One that too few users have rated is chosen only where the others do not fill the list.
        """
        offer, history = self._offer, history_of(ratings)
        if not offer.ids:
            return []
        user = self.features.users(history)
        liking = np.zeros((1, len(offer.blocks), _BLOCK), np.float32)
        add_products(user.tastes[None].repeat(len(offer.blocks), axis=1), offer.blocks, liking)
        scores = offer.biases + liking.ravel()[: len(offer.ids)]
        places = offer.keys.searchsorted(history.ratings.items).clip(max=len(offer.ids) - 1)
        scores[places[offer.keys[places] == history.ratings.items]] = -np.inf

        shortlist = _highest(scores, max(top, self.bundle.design.shortlist))
        predicted = self._rescored(user, offer.keys[shortlist])
        best = np.lexsort((-predicted, offer.penalties[shortlist]))[:top]
        best = best[np.argsort(-predicted[best], kind="stable")]
        return [Recommended(offer.ids[shortlist[i]], float(predicted[i])) for i in best.tolist()]

    def _users(self, histories: RatingHistories) -> Iterator[tuple[slice, Users]]:
        for rows in chunks(len(histories.start), _CHUNK_ROWS):
            yield rows, self.features.users(histories.take(rows))

    def _rescored(self, users: Users, items: Keys) -> Stars:
        """There is one user, or else no more than a chunk of them."""
        shares = np.empty(len(items), np.float32)
        for rows in chunks(len(items), _CHUNK_ROWS):
            shares[rows] = self._network(self.features.inputs(users, items[rows]))
        return self.bundle.design.scale.at(shares)


def _highest(scores: Floats, count: int) -> Indices:
    """Where the highest finite scores are, rising by place."""
    places = np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    return np.sort(places[np.isfinite(scores[places])])
