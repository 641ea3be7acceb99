"""Judge a content model on the keywords that later impressions showed, beside their own click rates."""

import numpy as np
from msgspec import Struct

from core.content import ContentBundle, ContentPredictor
from core.errors import ClickwakeError
from core.predictor import chunks
from core.times import format_time
from training.content.examples import WordedExamples
from training.evaluation import Comparison
from training.metrics import PROBABILITY_FIGURES, ProbabilityMetrics, Reals, probability_metrics
from training.task import Predictions

_CHUNK_ROWS = 2048
# A keyword's rate is drawn towards the overall one as if by this many clicks.
_PRIOR_CLICKS = 10


class ContentReport(Struct, frozen=True):
    keywords: int
    clicks: int
    model: ProbabilityMetrics
    baseline: ProbabilityMetrics
    """Each keyword's own click rate."""

    def judged(self) -> str:
        return f"{self.keywords:,} keywords shown, {self.clicks:,} of them with a click"

    def comparisons(self) -> list[Comparison]:
        return [
            Comparison("Keywords", PROBABILITY_FIGURES, {"Model": self.model, "Popularity": self.baseline})
        ]


def predict(bundle: ContentBundle, examples: WordedExamples) -> Predictions:
    """For each keyword shown."""
    predictor, shown_in = ContentPredictor(bundle), examples.keywords.owners
    texts, p_click = predictor.terms.of_texts(examples.texts), np.empty(len(shown_in), np.float32)
    for part in chunks(len(shown_in), _CHUNK_ROWS):
        rows = shown_in[part]
        histories, queries = examples.impressions.histories.take(rows), texts.take(examples.queries[rows])
        asking = predictor.asking(histories, examples.times_ms[rows], queries)
        p_click[part] = predictor.calibrated(
            predictor.log_odds(asking, texts.take(examples.keywords.values[part]))
        )
    return Predictions(shown_in, p_click, examples.clicked[shown_in])


def popularity(examples: WordedExamples) -> Reals:
    """The click rate of each of the texts as a keyword."""
    keywords, clicked = examples.keywords.values, examples.clicked[examples.keywords.owners]
    clicks, shown = (np.bincount(keywords, weights, len(examples.texts)) for weights in (clicked, None))
    rates: Reals = (clicks + _PRIOR_CLICKS) / (shown + _PRIOR_CLICKS / clicked.mean())
    return rates


def judge(examples: WordedExamples, bundle: ContentBundle, from_ms: int) -> ContentReport:
    """Without earlier clicks the baseline learns from the judged ones, which flatters it."""
    judged = examples.take(examples.times_ms >= from_ms)
    _, p_click, clicked = predict(bundle, judged)
    if not 0 < clicked.sum() < len(clicked):
        raise ClickwakeError(
            f"From {format_time(from_ms)} on, {len(clicked):,} keywords were shown, {clicked.sum():,} of "
            "them with a click. Evaluation needs some with and some without. Give later events, or start "
            "from an earlier time."
        )
    earlier = examples.take(examples.times_ms + examples.attribution_ms < from_ms)
    rates = popularity(earlier if earlier.clicked[earlier.keyworded].any() else judged)
    figures = (probability_metrics(p, clicked) for p in (p_click, rates[judged.keywords.values]))
    return ContentReport(len(clicked), int(clicked.sum()), *figures)
