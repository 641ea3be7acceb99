import copy
from functools import partial

import pytest
import torch

from core.recipe import Recipe
from training.learner import Learner

OPTIMIZERS = {
    "adam": torch.optim.Adam,
    "rmsprop": torch.optim.RMSprop,
    "sgd": partial(torch.optim.SGD, momentum=0.9),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_updates_are_those_of_torchs_optimizer_even_after_a_fork(name):
    torch.manual_seed(0)
    plain = torch.nn.ModuleList(torch.nn.Linear(3, 1) for _ in range(2))
    learner = Learner(copy.deepcopy(plain), Recipe(weight_decay=0), optimizer=name)
    optimizer = OPTIMIZERS[name](plain.parameters(), Recipe().learning_rate)
    for used, inputs in zip([0, 0, 1, 0, 1], torch.randn(5, 4, 3), strict=True):
        learner = learner.fork()
        learner.descend(learner.network[used](inputs).square().sum())
        optimizer.zero_grad()
        plain[used](inputs).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 1)
        optimizer.step()
    torch.testing.assert_close(learner.network.state_dict(), plain.state_dict())
