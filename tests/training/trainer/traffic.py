from dataclasses import replace

from clickwake.simulator import Traffic
from core.recipe import Recipe
from core.times import DAY_MS

RECIPE = Recipe(epochs=2)


def day(number):
    return Traffic.start_ms + int(number * DAY_MS)


def before(examples, until_ms, from_ms=0):
    kept = (examples.times_ms >= from_ms) & (examples.times_ms + RECIPE.attribution_ms < until_ms)
    return replace(examples.take(kept), end_ms=until_ms)


def between(events, first_day, last_day):
    return [event for event in events if day(first_day) <= event.ts < day(last_day)]


def settings_in(folder):
    """Overrides for a registry, an archive and a quick recipe."""
    return {
        "registry": str(folder / "registry"),
        "archive.location": str(folder / "archive"),
        "training.epochs": str(RECIPE.epochs),
        "trainer.window_days": "3",
        "trainer.settle_hours": "30",
    }
