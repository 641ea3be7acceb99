from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from core.labels import label
from core.recipe import Recipe
from tests.training.logs import HOUR, small_log
from training import regression
from training.dataset import Dataset


@pytest.mark.parametrize("rows_of_each_label", [400, 10_000])
def test_it_finds_a_planted_weight_and_the_click_rate_however_labels_are_drawn(
    rows_of_each_label, monkeypatch
):
    monkeypatch.setattr(regression, "_ROWS_OF_EACH_LABEL", rows_of_each_label)
    random, data = np.random.default_rng(0), Dataset(label(small_log(), HOUR), Recipe())
    rows = np.arange(len(data.examples))
    data.rates[:] = random.normal(size=data.rates.shape)
    clicked = random.random(len(rows)) < expit(data.rates[:, 1] - 1.5)
    data.examples = replace(data.examples, clicked=clicked)

    weights, intercept = regression.regressed(data, rows[clicked], rows[~clicked], random)

    assert weights[1] > 3 * np.abs(np.delete(weights, 1)).max()
    p_click = expit(data.inputs(rows).numbers @ weights + intercept)
    assert p_click.mean() == pytest.approx(clicked.mean(), rel=0.1)
