"""The multi-task attention network as it is trained. `core.content.predictor` serves its `state_dict`."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from core.content.terms import UNKNOWN_WORD, Lists, Means
from core.settings.content import ContentRecipe
from training.content.dataset import Batch

LEVELS = ("main.bias", "auxiliary.bias")
_EMBEDDING_DEVIATION = 0.2


class ContentNetwork(nn.Module):
    """A keyword is the mean of its words, and an ad their sum under attention. Both meet the same layers."""

    def __init__(self, words: int, recipe: ContentRecipe) -> None:
        super().__init__()
        width = recipe.embedding
        self.embedding = nn.Parameter(torch.randn(words, width) * _EMBEDDING_DEVIATION)
        nn.init.zeros_(self.embedding[UNKNOWN_WORD])
        self.attend_asked = nn.Linear(2 * width, width, bias=False)
        self.attend_word = nn.Linear(width, width, bias=False)
        # Attention starts even, and stays so if there are no ads to learn from.
        self.attention = nn.Parameter(torch.zeros(width))
        # The first shared layer is in two parts, so that one user and query serve many keywords.
        self.asked = nn.Linear(2 * width, recipe.hidden)
        self.offered = nn.Linear(width, recipe.hidden, bias=False)
        self.shared = nn.Linear(recipe.hidden, recipe.hidden)
        self.dropout = nn.Dropout(recipe.dropout)
        self.main, self.auxiliary = nn.Linear(recipe.hidden, 1), nn.Linear(recipe.hidden, 1)
        for output in (self.main, self.auxiliary):
            nn.init.zeros_(output.weight)

    def forward(self, batch: Batch, *, main: bool) -> Tensor:
        """The log-odds of a click."""
        asking = self.asking(batch)
        offered = self._mean(batch.offered.evenly()) if main else self.attended(asking, batch.offered)[0]
        hidden = torch.relu(self.asked(asking) + self.offered(offered))
        hidden = self.dropout(torch.relu(self.shared(hidden)))
        log_odds: Tensor = (self.main if main else self.auxiliary)(hidden)
        return log_odds[:, 0]

    def asking(self, batch: Batch) -> Tensor:
        return torch.cat([self._mean(batch.users), self._mean(batch.queries.evenly())], dim=1)

    def attended(self, asking: Tensor, ads: Lists) -> tuple[Tensor, Tensor]:
        """Each ad's vector, and the attention on each of its words. No ad may be empty."""
        owners = torch.as_tensor(ads.owners)
        distinct, which = map(torch.as_tensor, np.unique(ads.values, return_inverse=True))
        words = self.embedding.index_select(0, distinct)
        mixed = self.attend_asked(asking).index_select(0, owners) + self.attend_word(words).index_select(
            0, which
        )
        lengths = torch.as_tensor(np.diff(ads.offsets))
        present = torch.arange(int(lengths.max())) < lengths[:, None]
        scores = torch.full(present.shape, -torch.inf).masked_scatter(present, mixed.tanh() @ self.attention)
        weights = scores.softmax(dim=1)[present]
        return _pool(words, which, ads, weights), weights

    def _mean(self, means: Means) -> Tensor:
        return _pool(
            self.embedding, torch.as_tensor(means.words.values), means.words, torch.as_tensor(means.weights)
        )


def _pool(table: Tensor, rows: Tensor, lists: Lists, weights: Tensor) -> Tensor:
    offsets = torch.as_tensor(lists.offsets)
    return functional.embedding_bag(
        rows, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
