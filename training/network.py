"""The ensemble as it is trained. `core.predictor` serves its `state_dict`."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from core.bundle import Design
from core.counts import BAGS
from core.features import NUMBERS, Features, Inputs, whole
from core.labels import ENGAGEMENTS
from core.recipe import Recipe
from training.encoder import Encoder
from training.pooling import pooled

# Both are whole vectors on any processor, as `core.dense` needs.
_VALUE_SIZE = 16
_TASTE_SIZE = 32
_ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid}
_POOLED = BAGS * _VALUE_SIZE
# The weights that bear on clicks alone, after the vectors.
_HEADS = ("side", "direct", "history", "pull", "hidden_bias", "output", "bias")


class Outputs(NamedTuple):
    log_odds: Tensor
    """`[impressions, members]`, of a click."""
    taste: Tensor
    engagement: Tensor
    """`[impressions, members, ENGAGEMENTS]`: log-odds that only training reads."""


class Network(nn.Module):
    """One encoding of the history feeds a click head for each member, and one interest head.

    The heads meet in a taste: a vector whose product with a campaign's is the user's leaning towards it.
    """

    def __init__(self, design: Design, recipe: Recipe, features: Features) -> None:
        super().__init__()
        members = len(design.windows)
        self.activate = _ACTIVATIONS[design.activation]
        self.dropout = recipe.dropout
        self.encoder = None if design.encoder is None else Encoder(design.encoder, features.step_tokens)
        # Values and numbers start with no effect, so one that training never meets has none when served.
        self.values = _random(0, features.bag_tokens, _VALUE_SIZE)
        self.side = _random(_POOLED**-0.5, _POOLED + NUMBERS, members, recipe.hidden)
        nn.init.zeros_(self.side[_POOLED:])
        self.direct = _random(0, NUMBERS)
        self.hidden_bias = _random(0.1, members, recipe.hidden)
        self.output = _random(0.3 * recipe.hidden**-0.5, members, recipe.hidden)
        self.bias = _random(0, members)
        self.engagement = _random(0.3 * recipe.hidden**-0.5, members, recipe.hidden, ENGAGEMENTS)
        self.engagement_bias = _random(0, ENGAGEMENTS)
        self.steps = _random(0, features.step_tokens, _TASTE_SIZE)
        # The last row, which `UNKNOWN` indexes, stands for all the campaigns outside the vocabulary.
        self.campaigns = _random(_TASTE_SIZE**-0.5, features.vocabulary.campaigns + 1, _TASTE_SIZE)
        self.popularity = _random(0, features.vocabulary.campaigns + 1)
        if design.encoder is not None:
            width = design.encoder.width
            self.history = _random(0.5 * width**-0.5, members, width, recipe.hidden)
            self.taste = _random(0.5 * width**-0.5, members, width, _TASTE_SIZE)
            self.pull = nn.Parameter(torch.full((members,), 0.5))

    def forward(self, inputs: Inputs) -> Outputs:
        log_odds, taste, engagement = self.heads(self.vectors(inputs))
        return Outputs(log_odds, taste + pooled(self.steps, whole(inputs.sequences)), engagement)

    def vectors(self, inputs: Inputs) -> Tensor:
        """All that the heads read, as one row for each impression: no id is left in it."""
        numbers = torch.as_tensor(inputs.numbers)
        parts = [pooled(self.values, inputs.bags).view(len(numbers), -1), numbers]
        if self.encoder is not None:
            shown = self.campaigns.index_select(0, torch.as_tensor(inputs.campaigns % len(self.campaigns)))
            parts += [shown, self.encoder(inputs.sequences).flatten(1)]
        return torch.cat(parts, dim=1)

    def heads(self, vectors: Tensor) -> Outputs:
        """The taste is only the encoder's part of it."""
        encoder_sizes = [0, 0] if self.encoder is None else [_TASTE_SIZE, self.history.shape[:2].numel()]
        values, numbers, shown, encoded = vectors.split_with_sizes([_POOLED, NUMBERS, *encoder_sizes], dim=1)
        side = torch.cat([self._thinned(values), numbers], dim=1)
        hidden = torch.addmm(self.hidden_bias.flatten(), side, self.side.flatten(1))
        # Members come first from here on, so that each product is one call.
        hidden = hidden.view(len(side), len(self.bias), -1).transpose(0, 1)
        log_odds, taste = numbers @ self.direct, vectors.new_zeros(())
        if self.encoder is not None:
            encoded = self._thinned(encoded).view(len(side), len(self.bias), -1).transpose(0, 1)
            hidden = torch.baddbmm(hidden, encoded, self.history)
            tastes = torch.bmm(encoded, self.taste)
            log_odds = torch.addcmul(log_odds, (tastes * shown).sum(dim=2), self.pull[:, None])
            taste = tastes.mean(dim=0)
        lasts = torch.cat([self.output[:, :, None], self.engagement], dim=2)
        own, engagement = torch.bmm(self.activate(hidden), lasts).split_with_sizes([1, ENGAGEMENTS], dim=2)
        log_odds = (own.squeeze(2) + log_odds).T + self.bias
        return Outputs(log_odds, taste, engagement.transpose(0, 1) + self.engagement_bias)

    def _thinned(self, inputs: Tensor) -> Tensor:
        """Dropout. Torch's own draws twice as many random bits, and is slow on a CPU."""
        if not self.training or not self.dropout:
            return inputs
        return inputs * torch.rand_like(inputs).ge_(self.dropout).div_(1 - self.dropout)

    def with_only_heads_learning(self) -> "Network":
        """A copy in which nothing can change the vectors or the interest."""
        network = copy.deepcopy(self).train()
        for name, weight in network.named_parameters():
            weight.requires_grad_(name in _HEADS)
        return network

    def campaign_scores(self, taste: Tensor) -> Tensor:
        return taste @ self.campaigns.T + self.popularity


def _random(deviation: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * deviation)
