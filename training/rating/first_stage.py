"""What the first stage learns: the scale, a table of items, and how fast to follow a user."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from msgspec.structs import replace
from scipy.linalg import orthogonal_procrustes
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from core.errors import ClickwakeError
from core.rating.bundle import Gains, RatingDesign, Scale, Stars
from core.rating.features import Features, Items
from core.rating.history import Keys
from core.settings.rating import RatingRecipe
from training.metrics import Reals
from training.rating.examples import RatingExamples

# A rating further from the usual ones than this many times their range is a mistake, such as 999 for none.
_FENCE = 5
# ... and so is whatever one rating in this many has at either end.
_STRAYS = 2000
# Each estimate is pulled towards 0 as if by this many more ratings.
_ITEM_PRIOR, _USER_PRIOR, _AUDIENCE_PRIOR, _TASTE_PRIOR = 10, 4, 1, 15
_BIAS_ROUNDS, _TASTE_ROUNDS = 6, 5
# The variance of a standardized rating that nothing explains.
_NOISE = 0.6
_GAINS = {
    "taste": (0.0, 0.05, 0.3, 1.0, 3.0),
    "audience": (0.0, 0.03, 0.08, 0.15, 0.3),
    "level": (0.0, 0.02, 0.05, 0.08, 0.15),
}
_MAX_GAIN_ROWS = 8000
FIRST_GAINS = Gains(level=0.05, audience=0.1, taste=0.3)


def scale_of(stars: Stars) -> Scale:
    ordered = np.sort(stars)
    # The usual ratings are the middle nine tenths, or more where those are all the same.
    for tail in (len(stars) // 20, len(stars) // 200, 0):
        if reach := _FENCE * (ordered[-1 - tail] - ordered[tail]):
            break
    else:
        raise ClickwakeError(
            f"All {len(stars):,} ratings are {ordered[0]:g}, so there is nothing to predict. "
            "Give a log with both better and worse ones."
        )
    strays = min(len(stars) // _STRAYS, tail)
    sane = ordered[strays : len(stars) - strays]
    sane = sane[(sane >= ordered[tail] - reach) & (sane <= ordered[-1 - tail] + reach)]
    clipped = ordered.clip(sane[0], sane[-1])
    return Scale(float(sane[0]), float(sane[-1]), float(clipped.mean()), float(clipped.std()))


def most_rated(items: Keys, limit: int) -> Keys:
    keys, counts = np.unique(items, return_counts=True)
    return np.sort(keys[np.argsort(-counts, kind="stable")[:limit]])


def fit_items(examples: RatingExamples, keys: Keys, scale: Scale, recipe: RatingRecipe, seed: int) -> Items:
    """An item that these examples lack is left as an unknown one is."""
    known = np.isin(examples.items, keys)
    items, ratings = keys.searchsorted(examples.items[known]), scale.standardized(examples.stars[known])
    names, users = np.unique(examples.users[known], return_inverse=True)
    shape = max(len(names), 1), len(keys) + 1
    rated = csr_array((np.ones(len(items), np.float32), (users, items)), shape)
    by_user, counts = rated.sum(axis=1), rated.sum(axis=0)

    levels = np.zeros(shape[0])
    for _ in range(_BIAS_ROUNDS):
        biases = np.bincount(items, ratings - levels[users], shape[1]) / (counts + _ITEM_PRIOR)
        levels = np.bincount(users, ratings - biases[items], shape[0]) / (by_user + _USER_PRIOR)
    residuals = csr_array((ratings - levels[users] - biases[items], (users, items)), shape, np.float32)
    audiences = _audiences(rated, recipe.audience_factors, seed)
    tastes = _tastes(rated, residuals, recipe.taste_factors, seed)
    return Items(keys, counts, biases.astype(np.float32), np.hstack([audiences, tastes], dtype=np.float32))


def aligned(items: Items, reference: Items, audience_factors: int) -> Items:
    """Factors are found only up to a rotation. Turn them, so that a network reads both tables alike."""
    turned = []
    for first, last in pairwise((0, audience_factors, None)):
        own, wanted = items.vectors[:, first:last], reference.vectors[:, first:last]
        turned.append(own @ orthogonal_procrustes(own, wanted)[0])
    return items._replace(vectors=np.hstack(turned, dtype=np.float32))


def with_best_gains(
    design: RatingDesign, items: Items, unseen: RatingExamples, names: Iterable[str] = _GAINS
) -> RatingDesign:
    """Choose each gain in turn, on examples that the table has not seen."""
    unseen = unseen.take(slice(None, None, len(unseen) // _MAX_GAIN_ROWS + 1))
    rows, ratings = items.find(unseen.items), design.scale.clipped(unseen.stars)

    def error(tried: RatingDesign) -> float:
        features = Features(tried, items)
        predicted = tried.scale.restored(features.first_stage(features.users(unseen.histories), rows))
        return float(np.square(predicted - ratings).sum())

    for name in names:
        designs = (replace(design, gains=replace(design.gains, **{name: gain})) for gain in _GAINS[name])
        design = min(designs, key=error)
    return design


def _audiences(rated: csr_array, size: int, seed: int) -> Reals:
    """Items that the same users rate point the same way. A vector is as long as its item is well known."""
    by_user, counts = rated.sum(axis=1), rated.sum(axis=0)
    balanced = rated * (1 / np.sqrt(by_user + _USER_PRIOR))[:, None] * (1 / np.sqrt(counts + 1))
    # The leading factor is only popularity.
    vectors = _factors(balanced, size + 1, seed)[:, 1:]
    lengths = np.linalg.norm(vectors, axis=1) + 1e-6
    scaled: Reals = vectors * (np.sqrt(counts / (counts + _AUDIENCE_PRIOR)) / lengths)[:, None]
    return scaled


def _tastes(rated: csr_array, residuals: csr_array, size: int, seed: int) -> Reals:
    """Items that the same users like point the same way: probabilistic PCA of what biases leave."""
    vectors: Reals = _factors(residuals, size, seed) / np.sqrt(rated.sum(axis=0) + _TASTE_PRIOR)[:, None]
    identity = np.eye(size, dtype=np.float32)

    def summed(by: csr_array, squares: Reals) -> Reals:
        sums: Reals = (by @ squares.reshape(len(squares), -1)).reshape(-1, size, size)
        return sums

    for _ in range(_TASTE_ROUNDS):
        doubts = np.linalg.inv(summed(rated, vectors[:, :, None] * vectors[:, None]) / _NOISE + identity)
        users = np.einsum("uij,uj->ui", doubts, residuals @ vectors) / _NOISE
        evidence = summed(rated.T, users[:, :, None] * users[:, None] + doubts) + _TASTE_PRIOR * identity
        vectors = np.linalg.solve(evidence, (residuals.T @ users)[..., None])[..., 0]
    return vectors


def _factors(matrix: csr_array, size: int, seed: int) -> Reals:
    """Each column's leading singular factors, padded with zeros where a small matrix has fewer."""
    random = np.random.RandomState(seed % 2**32)
    _, strengths, columns = randomized_svd(matrix.tocsr(), size, n_iter=4, random_state=random)
    factors: Reals = np.pad(columns.T * strengths, [(0, 0), (0, size - len(strengths))])
    return factors
