"""One small worded log and one small model of it, made once for each process."""

from functools import cache

from clickwake.simulator import Traffic, simulate
from core.settings.content import ContentRecipe
from core.times import HOUR_MS
from training.content.examples import worded
from training.content.train import fit

SMALL = ContentRecipe(embedding=16, hidden=32, window=16, learning_rate=0.01, epochs=3)


@cache
def simulation():
    return simulate(Traffic(users=300, events=16_000, campaigns=6, click_rate=0.3, keyword_share=0.5))


@cache
def small_examples():
    return worded(simulation(), simulation().ads, HOUR_MS)


@cache
def small_bundle():
    return fit(small_examples(), SMALL)
