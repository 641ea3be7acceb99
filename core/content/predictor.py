"""A content bundle at work: the network of `training.content.network`, in numpy."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from core.ads import Ad
from core.content.bundle import ContentBundle
from core.content.terms import Lists, Means, Terms, words_in
from core.dense import Floats
from core.history import Histories
from core.steps import Times
from core.words import keywords_of

SHOWN_KEYWORDS = 2
_CACHED_ADS = 4096
# A probability is never 0 or 1.
_MAX_LOG_ODDS = 15.0


class Keyword(Struct, gc=False):
    keyword: str
    p: float | None = None
    """Of a click, if the ad shows it. Null where no content model chose it."""


class AttendedWord(Struct, gc=False):
    """`text[start:end]` of the ad, counted in Unicode code points, and its share of the attention.

    In scripts without spaces, neighbours overlap by a letter.
    """

    word: str
    start: int
    end: int
    weight: float


class Wording(Struct, gc=False):
    keywords: list[Keyword]
    """The best first."""
    words: list[AttendedWord]
    """In the text's order."""


class _Prepared(NamedTuple):
    """What is the same about an ad for every user."""

    keywords: tuple[str, ...]
    keyword_words: list[list[int]]
    places: list[tuple[str, int, int]]
    words: list[int]


class ContentPredictor:
    def __init__(self, bundle: ContentBundle) -> None:
        self.bundle, self._weights = bundle, bundle.arrays
        meanings = Lists(bundle.arrays["meanings.values"], bundle.arrays["meanings.offsets"])
        self.terms = Terms(bundle.design, bundle.words, bundle.arrays["sources"], meanings)
        self._prepared = lru_cache(_CACHED_ADS)(self._prepare)

    def wordings(
        self,
        ads: Sequence[Ad],
        query: str | None = None,
        history: Histories | None = None,
        now_ms: int = 0,
    ) -> list[Wording]:
        """For each ad. `history` holds one user's steps, of which those strictly before `now_ms` are read."""
        prepared = [self._prepared(ad) for ad in ads]
        asking = self.asking(history, np.array([now_ms]), self.terms.of_texts([query]))
        keywords = Lists.of(words for ad in prepared for words in ad.keyword_words)
        p_click = iter(self.calibrated(self.log_odds(asking, keywords)).tolist())
        weights = iter(self.attention(asking, Lists.of(ad.words for ad in prepared)).tolist())
        wordings = []
        for ad in prepared:
            best = sorted(zip(ad.keywords, p_click, strict=False), key=lambda pair: -pair[1])[:SHOWN_KEYWORDS]
            words = [AttendedWord(*place, next(weights)) for place in ad.places]
            wordings.append(Wording([Keyword(*pair) for pair in best], words))
        return wordings

    def asking(self, histories: Histories | None, now_ms: Times, queries: Lists) -> Floats:
        """A row for each query: its user's vector, and then its own."""
        query = self._mean(queries.evenly())
        user = (
            np.zeros_like(query) if histories is None else self._mean(self.terms.of_users(histories, now_ms))
        )
        return np.concatenate([user, query], axis=1)

    def log_odds(self, asking: Floats, keywords: Lists) -> Floats:
        """Of each keyword, before calibration. One row of `asking` may serve them all."""
        hidden = (
            self._layer("asked", asking) + self._mean(keywords.evenly()) @ self._weights["offered.weight"].T
        )
        hidden = self._layer("shared", np.maximum(hidden, 0))
        return self._layer("main", np.maximum(hidden, 0))[:, 0]

    def calibrated(self, log_odds: Floats) -> Floats:
        calibration = self.bundle.calibration
        scaled = (calibration.slope * log_odds + calibration.intercept).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        return 1 / (1 + np.exp(-scaled))  # type: ignore[no-any-return]

    def attention(self, asking: Floats, ads: Lists) -> Floats:
        """On each word of each ad, for one row of `asking`."""
        weights, owners = self._weights, ads.owners
        words = weights["embedding"][ads.values] @ weights["attend_word.weight"].T
        scores = np.tanh(asking @ weights["attend_asked.weight"].T + words) @ weights["attention"]
        highest = np.full(len(ads.offsets), -np.inf, np.float32)
        np.maximum.at(highest, owners, scores)
        odds = np.exp(scores - highest[owners])
        return (odds / np.bincount(owners, odds)[owners]).astype(np.float32)  # type: ignore[no-any-return]

    def _layer(self, name: str, inputs: Floats) -> Floats:
        return inputs @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _mean(self, means: Means) -> Floats:
        (words, offsets), embedding = means.words, self._weights["embedding"]
        vectors = np.zeros((len(offsets) - 1, embedding.shape[1]), np.float32)
        filled = offsets[1:] > offsets[:-1]
        vectors[filled] = np.add.reduceat(embedding[words] * means.weights[:, None], offsets[:-1][filled])
        return vectors

    def _prepare(self, ad: Ad) -> _Prepared:
        keywords, text, words = keywords_of(ad), ad.text or "", words_in(ad.text)
        return _Prepared(
            keywords,
            [self.terms.numbered(words_in(keyword)) for keyword in keywords],
            [(text[start:end], start, end) for _, start, end in words],
            self.terms.numbered(words),
        )
