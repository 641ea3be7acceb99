"""From histories and texts to the network's input: the one piece of code that training and serving share."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from core import steps as step
from core.content.bundle import ContentDesign
from core.dense import Floats
from core.history import Histories
from core.steps import Indices, Times
from core.tokens import NOT_FOUND, link
from core.vocabulary import UNKNOWN, Keys, Vocabulary, advertised, categorised
from core.words import Word, split

MAX_WORDS = 96
"""Of one text. The rest are not read."""
UNKNOWN_WORD = 0


def words_in(text: str | None) -> list[Word]:
    return list(islice(split(text or ""), MAX_WORDS))


class Lists(NamedTuple):
    """List `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Indices
    offsets: Indices

    @classmethod
    def of(cls, lists: Iterable[Sequence[int]]) -> "Lists":
        lists = list(lists)
        return cls(np.fromiter(chain.from_iterable(lists), np.int64), _offsets([len(own) for own in lists]))

    @property
    def owners(self) -> Indices:
        """The list that each value is in."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def take(self, rows: Indices) -> "Lists":
        first = self.offsets[rows]
        lengths = self.offsets[rows + 1] - first
        offsets = _offsets(lengths)
        return Lists(self.values[np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], lengths)], offsets)

    def evenly(self) -> "Means":
        return Means(self, (1 / np.diff(self.offsets)[self.owners]).astype(np.float32))


class Means(NamedTuple):
    """Each list of words stands for the weighted mean of their embeddings, and an empty one for zero."""

    words: Lists
    weights: Floats


class Terms:
    """Numbers words from 1. `meanings` has the words of each category and ad among the `sources`."""

    def __init__(self, design: ContentDesign, words: Sequence[str], sources: Keys, meanings: Lists) -> None:
        self.design, self.sources, self.meanings = design, Vocabulary(sources), meanings
        self._numbers = {term: number for number, term in enumerate(words, UNKNOWN_WORD + 1)}

    def __len__(self) -> int:
        return len(self._numbers) + 1

    def numbered(self, words: Iterable[Word]) -> list[int]:
        return [self._numbers.get(word.term, UNKNOWN_WORD) for word in words]

    def of_texts(self, texts: Iterable[str | None]) -> Lists:
        return Lists.of(self.numbered(words_in(text)) for text in texts)

    def of_users(self, histories: Histories, now_ms: Times) -> Means:
        """The words of the pages seen and the ads clicked strictly before then, the latest weighing most."""
        users, keys, ages = interests(histories, now_ms, self.design)
        sources = self.sources.find(keys)
        known = np.flatnonzero(sources != UNKNOWN)
        words = self.meanings.take(sources[known])
        mentions = known[words.owners]
        # A history repeats a few words many times.
        pairs, which = np.unique(users[mentions] * len(self) + words.values, return_inverse=True)
        owners, distinct = np.divmod(pairs, len(self))
        weights = np.bincount(which, 0.5 ** (ages[mentions] / self.design.half_life_steps))
        shares = weights / np.bincount(owners, weights)[owners]
        return Means(
            Lists(distinct, owners.searchsorted(np.arange(len(now_ms) + 1))), shares.astype(np.float32)
        )


def interests(histories: Histories, now_ms: Times, design: ContentDesign) -> tuple[Indices, Keys, Indices]:
    """For each category seen and ad clicked: its history, its key, and how many steps have followed it."""
    seen = histories.between(np.zeros_like(now_ms), now_ms).recent(now_ms, design.window, design.max_age_ms)
    links, bounds = link(*seen)
    owners = np.repeat(np.arange(len(now_ms)), seen.lengths)
    places = seen.start[owners] + np.arange(len(owners)) - bounds[owners]
    at = seen.steps[places]
    pages, categories = categorised(seen.words, at)
    clicks = np.flatnonzero((step.kinds(seen.words, at) == step.CLICK) & (links != NOT_FOUND))
    ads = advertised(seen.words, seen.steps[seen.start[owners[clicks]] + links[clicks]])[:, 1]
    steps = np.concatenate([pages, clicks])
    return owners[steps], np.concatenate([categories, ads]), (seen.end[owners] - 1 - places)[steps]


def _offsets(lengths: Sequence[int] | Indices) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    offsets[1:] = np.cumsum(lengths)
    return offsets
