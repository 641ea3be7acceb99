"""The click model's labelled impressions, with the words that their steps leave out."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from core import steps as step
from core.ads import Ad
from core.consent import DEFAULT_RULES, Rules
from core.content.terms import Lists
from core.errors import NoExamplesError
from core.events import Browse, Event, Impression
from core.labels import Examples, Flags, label
from core.steps import Indices
from core.vocabulary import AD, CATEGORY


@dataclass(frozen=True)
class WordedExamples(Examples):
    texts: list[str]
    """Every query and keyword once, after the empty text."""
    queries: Indices
    """Each one's, among the texts."""
    keywords: Lists
    """Those that each showed, among the texts."""
    meanings: dict[int, str]
    """Each category's name and each ad's text, by its key."""
    attribution_ms: int

    def take(self, rows: Indices | Flags | slice) -> Self:
        rows = np.arange(len(self))[rows]
        return replace(super().take(rows), queries=self.queries[rows], keywords=self.keywords.take(rows))

    @property
    def keyworded(self) -> Flags:
        return np.diff(self.keywords.offsets) > 0


def worded(
    events: Iterable[Event],
    ads: Iterable[Ad],
    attribution_ms: int,
    until_ms: int | None = None,
    rules: Rules = DEFAULT_RULES,
) -> WordedExamples:
    """Labels and consent are `label`'s. The ads are read only if some impression shows keywords."""
    texts, categories = {"": 0}, set[str]()
    queries, keywords, offsets = array("q"), array("q"), array("q", [0])

    def noted() -> Iterator[Event]:
        for event in events:
            if isinstance(event, Browse | Impression) and (until_ms is None or event.ts < until_ms):
                categories.update(event.categories)
                if type(event) is Impression:
                    queries.append(texts.setdefault(event.query or "", len(texts)))
                    for keyword in dict.fromkeys(event.keywords):
                        keywords.append(texts.setdefault(keyword, len(texts)))
                    offsets.append(len(keywords))
            yield event

    plain = label(noted(), attribution_ms, until_ms, rules)
    words = plain.impressions.histories.words
    steps = step.positions(words)
    rows = steps[step.kinds(words, steps) == step.IMPRESSION].searchsorted(plain.impressions.at)
    shown = Lists(np.array(keywords), np.array(offsets)).take(rows)
    if not len(shown.values):
        raise NoExamplesError(
            f"None of the {len(plain):,} usable impressions has `keywords`. The content model learns from "
            "the keywords that were shown: give a log that records them."
        )
    meanings = {CATEGORY + step.tag(name): name for name in sorted(categories)}
    meanings |= {AD + step.tag(ad.id): ad.text for ad in ads if ad.text}
    return WordedExamples(
        **vars(plain),
        texts=list(texts),
        queries=np.array(queries)[rows],
        keywords=shown,
        meanings=meanings,
        attribution_ms=attribution_ms,
    )
