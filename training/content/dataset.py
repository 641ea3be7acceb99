"""Worded examples as the network meets them: a vocabulary, and batches of either task."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from core.content.bundle import ContentDesign
from core.content.terms import UNKNOWN_WORD, Lists, Means, Terms, interests, words_in
from core.distinct import distinct
from core.labels import Flags
from core.predictor import chunks
from core.settings.content import ContentRecipe
from core.steps import Indices
from core.vocabulary import UNKNOWN, Keys
from training.content.examples import WordedExamples

# How often training hides a word, so that the unknown is ordinary.
_HIDDEN_SHARE = 0.02
_CHUNK_ROWS = 8192


class Batch(NamedTuple):
    users: Means
    queries: Lists
    offered: Lists
    """The words of a keyword, or of an ad."""
    clicked: Flags


class Dataset:
    """A row of the main task is a place in `examples.keywords`. One of the auxiliary task is an example."""

    def __init__(self, examples: WordedExamples, recipe: ContentRecipe, design: ContentDesign) -> None:
        self.examples = examples
        self.words, sources = _vocabulary(examples, recipe, design)
        meanings = Terms(design, self.words, sources, Lists.of([])).of_texts(
            examples.meanings[key] for key in sources.tolist()
        )
        self.terms = Terms(design, self.words, sources, meanings)
        self._texts = self.terms.of_texts(examples.texts)
        self.shown_in = examples.keywords.owners
        """The example of each row of the main task."""
        self._ads = self.terms.sources.find(examples.advertised()[:, 1])
        known = np.flatnonzero(self._ads != UNKNOWN)
        self.with_text = known[np.diff(meanings.offsets)[self._ads[known]] > 0]
        """The rows of the auxiliary task."""

    def batch(self, rows: Indices, *, main: bool, hiding: np.random.Generator | None = None) -> Batch:
        examples = self.examples
        if main:
            offered, rows = self._texts.take(examples.keywords.values[rows]), self.shown_in[rows]
        else:
            offered = self.terms.meanings.take(self._ads[rows])
        queries = self._texts.take(examples.queries[rows])
        if hiding:
            for words, _ in (queries, offered):
                words[hiding.random(len(words)) < _HIDDEN_SHARE] = UNKNOWN_WORD
        users = self.terms.of_users(examples.impressions.histories.take(rows), examples.times_ms[rows])
        return Batch(users, queries, offered, examples.clicked[rows])


def _vocabulary(
    examples: WordedExamples, recipe: ContentRecipe, design: ContentDesign
) -> tuple[list[str], Keys]:
    """The words that enough users met, and the categories and ads that anybody did.

    Users are counted, not uses, so that what only one person searches for stays out of the bundle.
    """
    users = np.unique(examples.users, return_inverse=True)[1]
    # Numbers of texts and keys never coincide, since the lowest key is above 2 ** 32.
    met = distinct(np.concatenate([distinct(part) for part in _meetings(examples, users, design)]))
    things, firsts = np.unique(met // len(users), return_index=True)
    sources, met_by = [], defaultdict(list)
    for thing, own in zip(things.tolist(), np.split(met % len(users), firsts[1:]), strict=True):
        if thing in examples.meanings:
            sources.append(thing)
        text = examples.texts[thing] if thing < len(examples.texts) else examples.meanings.get(thing)
        for word in words_in(text):
            met_by[word.term].append(own)
    counts = {term: len(distinct(np.concatenate(parts))) for term, parts in met_by.items()}
    frequent = sorted(
        (term for term in counts if counts[term] >= recipe.min_word_count),
        key=lambda term: (-counts[term], term),
    )
    return frequent[: recipe.max_vocabulary], np.array(sources, np.int64)


def _meetings(examples: WordedExamples, users: Indices, design: ContentDesign) -> Iterator[Indices]:
    """Each text, ad and category with each user who met it, the pair as one number."""
    yield examples.queries * len(users) + users
    yield examples.keywords.values * len(users) + users[examples.keywords.owners]
    yield examples.advertised()[:, 1] * len(users) + users
    for rows in chunks(len(examples), _CHUNK_ROWS):
        owners, keys, _ = interests(
            examples.impressions.histories.take(rows), examples.times_ms[rows], design
        )
        yield keys * len(users) + users[rows][owners]
