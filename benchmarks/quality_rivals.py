"""LightGBM and DeepCTR-Torch's DIN, given every count and click rate that the default model has.

Both stop early on the validation period that the default model uses, and then learn from it too.
"""

import copy
import sys
from types import SimpleNamespace
from typing import Any

import lightgbm
import numpy as np
import torch
from scipy import sparse
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from core import counts, tokens
from core import steps as step
from core.dense import Floats
from core.jit import compiled
from core.labels import Examples
from core.recipe import Recipe
from core.steps import Indices, Words
from core.vocabulary import CATEGORY, Vocabulary
from training.baselines import count_matrices
from training.dataset import Dataset
from training.metrics import Reals

# Importing DeepCTR-Torch would ask the internet for its latest version.
sys.modules["deepctr_torch.utils"] = SimpleNamespace(check_version=lambda _: None)
from deepctr_torch.inputs import DenseFeat, SparseFeat, VarLenSparseFeat  # noqa: E402
from deepctr_torch.models.din import DIN  # noqa: E402

_RECIPE = Recipe()
_TREES = {
    "learning_rate": 0.04,
    "num_leaves": 31,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.4,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 20,
    "max_bin": 63,
    "num_threads": 1,
    "verbosity": -1,
}
_DIN_STEPS, _DIN_EMBEDDING, _DIN_BATCH, DIN_MAX_EPOCHS = 32, 8, 256, 10


def lightgbm_clicks(learned: Examples, judged: Examples, seed: int) -> Reals:
    data = Dataset(learned, _RECIPE)
    known, asked = _table(data, learned, data.rates), _table(data, judged)
    filled = np.unique(known.indices)
    trees = _boosted({"objective": "binary", "seed": seed}, known[:, filled], learned.clicked)
    return trees.predict(asked[:, filled])


def lightgbm_classes(known: Indices, asked: Indices, labels: Indices, classes: int) -> Reals:
    """Softmax inputs. Each table has a category in its first column and a total in its second."""
    known, asked = (np.column_stack([table, table[:, 2:] / table[:, 1:2]]) for table in (known, asked))
    options = {"objective": "multiclass", "num_class": classes, "learning_rate": 0.1, "num_leaves": 15}
    return _boosted(options | {"feature_fraction": 0.8}, known, labels, [0]).predict(asked, raw_score=True)


class Din:
    """DIN, its optimizer, and the running average of its weights, which is what predicts."""

    def __init__(self, inputs: "DinInputs", seed: int) -> None:
        torch.set_num_threads(1)
        self._model = _din(inputs.data.features.vocabulary, len(inputs.filled), seed)
        self._average = AveragedModel(self._model, multi_avg_fn=get_ema_multi_avg_fn(0.99)).eval()
        self._optimizer = torch.optim.AdamW(self._model.parameters(), 0.003, weight_decay=0.1, fused=True)

    def learn(self, inputs: "DinInputs", rows: torch.Tensor) -> None:
        for batch in rows.split(_DIN_BATCH):
            self._optimizer.zero_grad()
            p = self._model(inputs.known[batch])[:, 0]
            functional.binary_cross_entropy(p, inputs.clicked[batch]).backward()
            self._optimizer.step()
            self._average.update_parameters(self._model)

    @torch.no_grad()
    def predict(self, table: torch.Tensor) -> torch.Tensor:
        return torch.cat([self._average(part)[:, 0] for part in table.split(4 * _DIN_BATCH)])


class DinInputs:
    """Made once, so that no epoch builds features."""

    def __init__(self, learned: Examples) -> None:
        self.data = Dataset(learned, _RECIPE)
        table = _table(self.data, learned, self.data.rates)
        self.filled = np.unique(table.indices)
        self.known, self.clicked = self._dense(learned, table), torch.from_numpy(learned.clicked).float()
        self.earlier, self.later = torch.arange(len(learned)).tensor_split([_cut(len(learned))])

    def of(self, judged: Examples) -> torch.Tensor:
        return self._dense(judged, _table(self.data, judged))

    def _dense(self, examples: Examples, table: sparse.csr_matrix) -> torch.Tensor:
        parts = _ids(examples, self.data.features.vocabulary), table[:, self.filled].toarray()
        return torch.from_numpy(np.concatenate(parts, axis=1, dtype=np.float32))


def din_clicks(learned: Examples, judged: Examples, seed: int) -> Reals:
    inputs = DinInputs(learned)
    din, earlier, later, best_loss = Din(inputs, seed), inputs.earlier, inputs.later, np.inf
    for _ in range(DIN_MAX_EPOCHS):
        din.learn(inputs, shuffled(earlier))
        loss = functional.binary_cross_entropy(din.predict(inputs.known[later]), inputs.clicked[later])
        if loss > best_loss:
            break
        best_loss, best = loss, copy.deepcopy(din)
    best.learn(inputs, shuffled(torch.cat([later, shuffled(earlier)[: len(later)]])))
    return best.predict(inputs.of(judged)).numpy()


def shuffled(rows: torch.Tensor) -> torch.Tensor:
    return rows[torch.randperm(len(rows))]


def _cut(rows: int) -> int:
    return round(rows * (1 - _RECIPE.validation_share))


def _boosted(options: dict[str, Any], table: Any, labels: Any, categorical: Any = "auto") -> lightgbm.Booster:
    options, cut = _TREES | options, _cut(len(labels))
    whole = lightgbm.Dataset(table, labels, categorical_feature=categorical, params=options)
    earlier, later = whole.subset(list(range(cut))), whole.subset(list(range(cut, len(labels))))
    stop = lightgbm.early_stopping(20, verbose=False)
    rounds = lightgbm.train(options, earlier, 2000, [later], callbacks=[stop]).best_iteration
    return lightgbm.train(options, whole, round(rounds * len(labels) / cut))


def _table(data: Dataset, examples: Examples, rates: Floats | None = None) -> sparse.csr_matrix:
    """The impressions' inputs: by default, with the click rates as training left them."""
    rates = data.features.rates.of(examples.advertised()) if rates is None else rates
    values = sparse.vstack(list(count_matrices(data.features, examples, rates)))
    return sparse.csr_matrix(sparse.hstack([values, sparse.csr_array(_habits(examples))]))


def _habits(examples: Examples) -> Floats:
    """The user's counts for each context key. KuaiRand's impressions all have the same keys.

    The model's inputs spread these over a column for each value, which suits trees badly.
    """
    at, histories = examples.impressions
    recent = histories.recent(examples.times_ms, max(_RECIPE.windows), _RECIPE.max_age_ms)
    return counts.count(*recent[:3], *tokens.link(*recent), at)[2].reshape(len(at), -1)


def _ids(examples: Examples, vocabulary: Vocabulary) -> Indices:
    """The impression's topic and manner, those of the latest steps, and their number. 0 is unknown.

    A step's topic is its first category. Its manner is its kind, or for a browse its last category, which
    in KuaiRand is `watched` or `skipped`.
    """
    at, histories = examples.impressions
    recent = histories.recent(examples.times_ms, _DIN_STEPS, _RECIPE.max_age_ms)
    words, steps, start, _ = recent
    links, _ = tokens.link(*recent)
    filled = np.arange(_DIN_STEPS) < recent.lengths[:, None]
    rows, places = np.nonzero(filled)
    kinds = step.kinds(words, steps[start[rows] + places])
    described = np.append(at, steps[start[rows] + np.where(links == tokens.NOT_FOUND, places, links)])
    distinct, which = np.unique(described, return_inverse=True)
    first, stop = _category_spans(words, distinct)
    topics, lasts = (
        np.where(stop > first, vocabulary.find(CATEGORY + words.take(word, mode="clip").astype(int)) + 1, 0)
        for word in (first, stop - 1)
    )
    past = np.zeros((2, *filled.shape), np.int64)
    past[0][filled] = topics[which[len(at) :]]
    past[1][filled] = np.where(
        kinds == step.BROWSE, lasts[which[len(at) :]], vocabulary.first_context + kinds
    )
    own = topics[which[: len(at)]], np.zeros(len(at), np.int64)
    return np.column_stack([*own, past[0], recent.lengths, past[1]])


@compiled
def _category_spans(words: Words, steps: Indices) -> Indices:
    spans = np.empty((2, len(steps)), np.int64)
    for column, at in enumerate(steps):
        spans[0, column], spans[1, column] = step.categories(words, at)
    return spans


def _din(vocabulary: Vocabulary, numbers: int, seed: int) -> DIN:
    names, size = ["topic", "manner"], vocabulary.first_context + step.CLICK + 1
    own = [SparseFeat(name, size, _DIN_EMBEDDING) for name in names]
    past = [
        VarLenSparseFeat(
            SparseFeat(f"hist_{name}", size, _DIN_EMBEDDING, embedding_name=name),
            _DIN_STEPS,
            length_name="steps",
        )
        for name in names
    ]
    return DIN(
        [*own, *past, DenseFeat("numbers", numbers)],
        names,
        dnn_hidden_units=(128, 64),
        dnn_dropout=0.1,
        att_hidden_size=(32, 8),
        att_activation="relu",
        att_weight_normalization=True,
        init_std=0.05,
        seed=seed,
    )
