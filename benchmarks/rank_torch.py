"""The baseline for ranking: the trained torch network, with all the ads in one batch.

The user is encoded once, and all that depends on the ad alone is worked out beforehand. A request makes two
passes over the ads' hidden layers, into a buffer that is kept, and then mends the few that the user has met.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from core.ads import Ad
from core.bundle import Bundle
from core.counts import AD_BAG, BAGS, CAMPAIGN_BAG, SAME_AD_COUNTS, SAME_CAMPAIGN_COUNTS
from core.features import Familiar
from core.history import Impressions
from core.pool import Pool
from core.rates import RATES
from core.recipe import Recipe
from core.vocabulary import UNKNOWN, Vocabulary
from training.network import Network


class TorchRanker:
    """For a model with an encoder and ReLU, as the default one is."""

    @torch.inference_mode()
    def __init__(self, bundle: Bundle, ads: Sequence[Ad]) -> None:
        self._features, self._calibration = bundle.features(), bundle.calibration
        self._network = net = Network(bundle.design, Recipe(**bundle.recipe), self._features).eval()
        net.load_state_dict({name: torch.tensor(bundle.arrays[name]) for name in net.state_dict()})
        members, size = len(net.bias), net.values.shape[1]
        self._side, self._output = net.side.flatten(1), net.output.flatten() / members
        self._pooled = BAGS * size

        keys = Pool(ads).keys
        tokens, rates, campaigns = map(torch.tensor, self._features.of_ads(keys))
        side = torch.zeros(len(ads), len(self._side))
        for column, bag in enumerate((CAMPAIGN_BAG, AD_BAG)):
            known = tokens[:, column, None] != UNKNOWN
            side[:, bag * size : (bag + 1) * size] = net.values[tokens[:, column]] * known
        side[:, self._pooled : self._pooled + RATES] = rates
        self._hidden, self._direct = side @ self._side, rates @ net.direct[:RATES]
        self._campaigns, self._buffer = net.campaigns[campaigns], torch.empty_like(self._hidden)

        same = RATES + torch.tensor([*SAME_CAMPAIGN_COUNTS, *SAME_AD_COUNTS])
        self._same_side, self._same_direct = self._side[self._pooled + same], net.direct[same]
        distinct, numbers = np.unique(keys, return_inverse=True)
        self._known, self._numbers = Vocabulary(distinct), np.ascontiguousarray(numbers.reshape(-1, 2).T)

    @torch.inference_mode()
    def user(self, impression: Impressions) -> tuple[Tensor, Tensor, Tensor, Familiar]:
        """The impression must be of an ad and a campaign that neither the model nor the user has met."""
        net = self._network
        vector = net.vectors(self._features.of_impressions(impression))[0]
        side = vector[: len(self._side)]
        encoded = vector[len(side) + net.campaigns.shape[1] :].view(len(net.bias), 1, -1)
        hidden = side @ self._side + (net.hidden_bias + (encoded @ net.history)[:, 0]).flatten()
        taste = net.pull @ (encoded @ net.taste)[:, 0] / len(net.bias)
        direct = net.bias.mean() + side[self._pooled :] @ net.direct
        return hidden, taste, direct, self._features.familiar_to(impression)

    @torch.inference_mode()
    def best(self, user: tuple[Tensor, Tensor, Tensor, Familiar], top: int) -> tuple[Tensor, Tensor]:
        """The best ads' places, and their probabilities."""
        hidden, taste, direct, familiar = user
        # relu(a + u) is max(a, -u) + u, which saves a pass.
        scores = torch.maximum(self._hidden, -hidden, out=self._buffer) @ self._output

        places = np.zeros(len(self._known) + 1, np.int32)
        places[self._known.find(familiar.keys)] = np.arange(1, len(familiar.keys) + 1)
        met = places.take(self._numbers)
        rows = torch.from_numpy(np.flatnonzero(met[0] | met[1]))
        counts = np.concatenate([np.zeros((1, 3), np.float32), familiar.counts])
        same = torch.from_numpy(counts[met[:, rows.numpy()].T].reshape(-1, 6))
        mended = self._hidden.index_select(0, rows).addmm_(same, self._same_side).clamp_(min=-hidden)
        scores[rows] = mended @ self._output + same @ self._same_direct

        highest, best = scores.add_(self._direct).addmv_(self._campaigns, taste).topk(top)
        raw = highest + direct + hidden @ self._output
        return best, torch.sigmoid(self._calibration.slope * raw + self._calibration.intercept)
