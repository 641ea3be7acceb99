"""From histories to a network's input: the one piece of code that training and serving share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from core import counts, tokens
from core import steps as step
from core.counts import BAGS, COUNTS
from core.dense import Floats
from core.history import Histories, Impressions
from core.jit import compiled
from core.kernel import Sequences
from core.rates import RATES, ClickRates
from core.steps import Indices
from core.tokens import Int32s
from core.vocabulary import UNKNOWN, Keys, Vocabulary, advertised

NUMBERS = RATES + COUNTS


class Bags(NamedTuple):
    """Bag `b` stands for the weighted sum of the embeddings of `tokens[offsets[b]:offsets[b + 1]]`."""

    tokens: Int32s
    weights: Floats
    offsets: Int32s


class Inputs(NamedTuple):
    """A batch of impressions."""

    sequences: Sequences
    bags: Bags
    """`BAGS` for each impression."""
    numbers: Floats
    """`[impressions, NUMBERS]`: click rates, then counts."""
    campaigns: Indices
    """The number of each one's campaign, or `UNKNOWN`."""


class Familiar(NamedTuple):
    """History `i` has shown the ads and campaigns `keys[offsets[i]:offsets[i + 1]]`."""

    keys: Keys
    counts: Floats
    """`[keys, 3]`: the same-ad or same-campaign counts that an impression of each would have."""
    offsets: Indices


@dataclass(frozen=True)
class Features:
    vocabulary: Vocabulary
    rates: ClickRates
    window: int
    max_age_ms: int
    categories_only: bool = False

    @property
    def step_tokens(self) -> int:
        return tokens.token_count(self.vocabulary.first_context)

    @property
    def bag_tokens(self) -> int:
        return counts.bag_token_count(len(self.vocabulary), self.vocabulary.first_ad)

    def of_histories(self, histories: Histories) -> Sequences:
        """Each history as of its own last step."""
        recent = histories.recent(histories.latest_ms(), self.window, self.max_age_ms)
        return self._sequences(recent, *tokens.link(*recent))

    def of_impressions(self, impressions: Impressions, rates: Floats | None = None) -> Inputs:
        """Training passes the `rates` that each impression could have known, in place of the frozen ones."""
        at, recent = impressions.at, self.read_by(impressions)
        words, steps, start, _ = recent
        links, bounds = tokens.link(*recent)
        sequences = self._sequences(recent, links, bounds)
        if self.categories_only:
            offsets = np.zeros(len(at) * BAGS + 1, np.int32)
            empty = Bags(np.zeros(0, np.int32), np.zeros(0, np.float32), offsets)
            zeros = np.zeros((len(at), NUMBERS), np.float32)
            return Inputs(sequences, empty, zeros, np.full(len(at), UNKNOWN))

        keys, known = advertised(words, at), self.vocabulary
        counted, related, habits = counts.count(words, steps, start, links, bounds, at)
        bags = counts.fill_bags(words, steps, start, bounds, at, related, habits, known.slots, known.first_ad)
        numbers = np.concatenate([self.rates.of(keys) if rates is None else rates, counted], axis=1)
        return Inputs(sequences, Bags(*bags), numbers, known.find(keys[:, 0]))

    def of_ads(self, keys: Keys) -> tuple[Indices, Floats, Indices]:
        """What of the `Inputs` follows from `[ads, 2]` keys of campaigns and ads alone.

        That is the token for each key, or `UNKNOWN`; the click rates; and the campaigns' numbers.
        """
        numbers, rates = self.vocabulary.find(keys), self.rates.of(keys)
        if self.categories_only:
            numbers[:], rates[:] = UNKNOWN, 0
        first = counts.first_own_token(self.vocabulary.first_ad)
        return np.where(numbers == UNKNOWN, UNKNOWN, first + numbers), rates, numbers[:, 0]

    def familiar_to(self, impressions: Impressions) -> Familiar:
        recent = self.read_by(impressions)
        if self.categories_only:
            recent = recent._replace(start=recent.end)
        return Familiar(*counts.familiar(*recent[:3], *tokens.link(*recent)))

    def read_by(self, impressions: Impressions) -> Histories:
        """The steps that count towards each impression's score."""
        at, histories = impressions
        return histories.recent(step.times(histories.words, at), self.window, self.max_age_ms)

    def _sequences(self, recent: Histories, links: Int32s, bounds: Int32s) -> Sequences:
        known = self.vocabulary
        found, offsets = tokens.tokenize(
            *recent[:3], links, bounds, known.slots, known.first_context, self.categories_only
        )
        return Sequences(found, offsets, bounds)


def whole(sequences: Sequences) -> Bags:
    """Each sequence as one bag, without its order. A short one weighs less."""
    return Bags(sequences.tokens, *_spread(sequences.steps, sequences.bounds))


@compiled
def _spread(steps: Int32s, bounds: Int32s) -> tuple[Floats, Int32s]:
    weights, offsets = np.empty(steps[-1], np.float32), np.zeros(len(bounds), np.int32)
    for row in range(len(bounds) - 1):
        offsets[row + 1] = steps[bounds[row + 1]]
        weights[offsets[row] : offsets[row + 1]] = 4 / (bounds[row + 1] - bounds[row] + 8)
    return weights, offsets
