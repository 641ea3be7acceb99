"""The demo's training, as a process of its own: it can be stopped at once, and takes torch with it.

`python -m clickwake.demo.trainer FILE ADS REGISTRY` puts an untrained model in REGISTRY, for Triton to
compile its code with meanwhile. Then it waits for FILE to appear and trains on it twice: one pass, to have a
model soon, and in full, for the demo to promote if that is better. After that it trains the other tasks'
models, and measures live quality until it is stopped. It prints its progress.
"""

import os
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Thread

import numpy as np

from core.bundle import Bundle, Calibration, Summary
from core.codec import Codec
from core.errors import ClickwakeError
from core.files import read_events
from core.labels import label
from core.recipe import Recipe
from core.registry import Registry
from core.settings import Settings
from core.vocabulary import CAMPAIGN
from training.network import Network
from training.train import design_of, fit


def main(path: Path, ads: Path, rehearsal: Registry) -> None:
    settings = Settings.load(local_addresses=False)
    rehearsal.publish(untrained(settings.training))
    while not path.exists():
        time.sleep(0.05)
    registry, recipe, report = Registry(settings.registry), settings.training, partial(print, flush=True)
    examples = label(read_events([path], Codec()), recipe.attribution_ms, rules=settings.rules())
    first = fit(examples, recipe.model_copy(update={"epochs": 1}), on_progress=report)
    registry.publish(first)
    os.nice(10)
    second = fit(examples, recipe, on_progress=report)
    better = second.summary.log_loss < first.summary.log_loss
    registry.add(second, refusal="" if better else "Its log loss is no lower than the first model's.")

    from clickwake.demo import extras  # Its imports would put off the first model.

    Thread(target=extras.train_more, args=(settings, examples, path, ads, report), daemon=True).start()
    extras.keep_watching(settings)


def untrained(recipe: Recipe) -> Bundle:
    """Random weights of the recipe's shape, for one campaign. Making it compiles next to nothing."""
    keys = np.array([CAMPAIGN], np.int64)
    known = {"vocabulary": keys, "rates.keys": keys, "rates.tallies": np.ones((2, 2), np.int64)}
    empty = Bundle(design_of(recipe), ["any"], known, {}, Calibration(), Summary())
    weights = Network(empty.design, recipe, empty.features()).state_dict()
    return replace(empty, arrays={**known, **{name: weight.numpy() for name, weight in weights.items()}})


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Registry(sys.argv[3]))
    except ClickwakeError as error:
        print(error, flush=True)
        sys.exit(os.EX_DATAERR)
