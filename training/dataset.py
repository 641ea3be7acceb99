"""Examples as a network meets them: a vocabulary, point-in-time rates, sampling and batches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.counts import AD_BAG, BAGS, CAMPAIGN_BAG, CONTEXT_BAG, HABIT_BAG
from core.features import Features, Inputs
from core.labels import Examples
from core.predictor import chunks
from core.rates import RATES, tally
from core.recipe import Recipe
from core.steps import Indices
from core.vocabulary import AD, CAMPAIGN, CATEGORY, CONTEXT, UNKNOWN, Vocabulary, mentioned

# How often training hides a history, or an impression's values, so that the unknown is ordinary.
_HIDDEN_SHARE = 0.02
# Counting all at once would set training's peak of memory.
_STEPS_COUNTED_AT_ONCE = 1 << 18


class Batch(NamedTuple):
    inputs: Inputs
    clicked: NDArray[np.bool_]
    engaged: NDArray[np.bool_]
    campaigns: Indices
    """The column of each impression's campaign among the campaign scores."""


class Dataset:
    def __init__(self, examples: Examples, recipe: Recipe) -> None:
        self.examples = examples
        keys = examples.advertised()
        frozen, self.rates = tally(keys, examples.times_ms, examples.clicked, recipe.attribution_ms)
        vocabulary = _vocabulary(examples, recipe)
        self.features = Features(
            vocabulary, frozen, max(recipe.windows), recipe.max_age_ms, recipe.categories_only
        )
        self.campaigns = vocabulary.columns(keys[:, 0])
        # Real empty histories say best how such users click, so hidden ones only make up a shortfall.
        self._hidden_histories = _HIDDEN_SHARE - np.mean(examples.impressions.histories.lengths == 0)
        self.campaign_names = [
            examples.campaigns[key - CAMPAIGN] for key in vocabulary.keys[: vocabulary.campaigns].tolist()
        ]

    def inputs(self, rows: Indices) -> Inputs:
        return self.features.of_impressions(self.examples.impressions.take(rows), self.rates[rows])

    def batch(self, rows: Indices, random: np.random.Generator) -> Batch:
        """These rows for training, a few of them with something hidden."""
        impressions = self.examples.impressions.take(rows)
        anonymous = random.random(len(rows)) < self._hidden_histories
        impressions.histories.start[anonymous] = impressions.histories.end[anonymous]
        inputs = self.features.of_impressions(impressions, self.rates[rows])

        hidden = np.zeros((len(rows), BAGS), np.bool_)
        hidden[:, : CONTEXT_BAG + 1] = random.random((len(rows), CONTEXT_BAG + 1)) < _HIDDEN_SHARE
        hidden[random.random(len(rows)) < _HIDDEN_SHARE, : CONTEXT_BAG + 1] = True
        hidden[:, AD_BAG] |= hidden[:, CAMPAIGN_BAG]
        hidden[:, HABIT_BAG] = hidden[:, CONTEXT_BAG]
        inputs.bags.weights[np.repeat(hidden.ravel(), np.diff(inputs.bags.offsets))] = 0
        inputs.numbers[:, :RATES][np.repeat(hidden[:, [CAMPAIGN_BAG, AD_BAG]], RATES // 2, axis=1)] = 0
        inputs.campaigns[hidden[:, CAMPAIGN_BAG]] = UNKNOWN
        return Batch(inputs, self.examples.clicked[rows], self.examples.engaged[rows], self.campaigns[rows])

    def sample(self, rows: Indices, kept_share: float, random: np.random.Generator) -> Indices:
        """Every clicked row and this share of the others, shuffled."""
        return random.permutation(rows[self.examples.clicked[rows] | (random.random(len(rows)) < kept_share)])


def kept_share(click_rate: float, min_click_share: float) -> float:
    """The share of unclicked impressions to keep for clicks to make up `min_click_share`."""
    if click_rate >= min_click_share:
        return 1.0
    return click_rate / (1 - click_rate) * (1 - min_click_share) / min_click_share


def _steps_read(examples: Examples) -> Indices:
    at, (words, steps, start, end) = examples.impressions
    edges = np.bincount(start, minlength=len(steps) + 1)
    edges -= np.bincount(end, minlength=len(steps) + 1)
    seen = np.zeros(len(words), np.bool_)
    seen[at] = seen[steps[np.cumsum(edges, out=edges)[:-1] > 0]] = True
    return np.flatnonzero(seen)


def _vocabulary(examples: Examples, recipe: Recipe) -> Vocabulary:
    """The frequent values among the examples and their histories, with each step counted once."""
    words, steps = examples.impressions.histories.words, _steps_read(examples)
    parts = [
        np.unique(mentioned(words, steps[part]), return_counts=True)
        for part in chunks(len(steps), _STEPS_COUNTED_AT_ONCE)
    ]
    keys, places = np.unique(np.concatenate([keys for keys, _ in parts]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([counts for _, counts in parts]))
    thresholds = {
        CAMPAIGN: recipe.min_campaign_count,
        CATEGORY: recipe.min_category_count,
        CONTEXT: recipe.min_context_count,
        AD: recipe.min_ad_count,
    }
    chosen = []
    for field, threshold in thresholds.items():
        frequent = np.flatnonzero((keys >> 32 == field >> 32) & (counts >= threshold))
        chosen.append(frequent[np.argsort(-counts[frequent], kind="stable")[: recipe.max_vocabulary]])
    return Vocabulary(keys[np.sort(np.concatenate(chosen))])
