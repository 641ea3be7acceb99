"""Compile the worker's numba code before it joins its group: compiling later would miss heartbeats."""

import numpy as np

from core import steps
from core.history import group
from core.predictions import as_json, interest_records
from core.vocabulary import Vocabulary, advertised
from stream.record_batch import Records, record_batches
from stream.scoring import probe


def warm_up() -> None:
    at, histories = probe([]).impressions
    histories.latest_ms()
    group(at[:0], 0)
    steps.gather(histories.words, at)
    Vocabulary(np.arange(1)).find(advertised(histories.words, at))
    names = as_json(["any"])
    made = interest_records(names, at[:1], names, np.zeros((1, 1), np.float32), "")
    list(record_batches(Records(names, made), 1))
