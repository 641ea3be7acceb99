"""What the click model's training lowers."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from core.recipe import Recipe
from training.dataset import Batch
from training.learner import Learner
from training.network import Network

# Decay would pull these towards even odds.
_LEVELS = ("bias", "engagement_bias", "popularity")
_DENSE = ("side", "history", "taste", "steps", "campaigns")


def learner_of(network: Network, recipe: Recipe) -> Learner[Network]:
    lstms = [name for name, _ in network.named_parameters() if ".weight_" in name]
    return Learner(network, recipe, optimizer=recipe.optimizer, levels=_LEVELS, dense=[*_DENSE, *lstms])


def whole_loss(network: Network, batch: Batch, recipe: Recipe) -> Tensor:
    log_odds, taste, engagement = network(batch.inputs)
    clicked, clicks = torch.as_tensor(batch.clicked), np.flatnonzero(batch.clicked)
    campaigns = torch.as_tensor(batch.campaigns[clicks])
    scores = network.campaign_scores(taste.index_select(0, torch.as_tensor(clicks)))
    interest = functional.cross_entropy(scores, campaigns, reduction="sum") / len(clicked)
    return (
        members_loss(log_odds, clicked, recipe.click_weight)
        + recipe.interest_weight * interest
        + recipe.engagement_weight * members_loss(engagement, torch.as_tensor(batch.engaged))
    )


def members_loss(log_odds: Tensor, labels: Tensor, weight: float = 1.0) -> Tensor:
    """Each member answers for itself, so that their errors differ and their mean gains."""
    wanted = labels.float()[:, None].expand_as(log_odds)
    weights = None if weight == 1 else log_odds.new_full((), weight)
    return functional.binary_cross_entropy_with_logits(log_odds, wanted, pos_weight=weights)
