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


def taught(optimizer, inputs, updates):
    """A layer taught to pick out a small difference between its inputs, and its loss."""
    layer = torch.nn.Linear(inputs.shape[1], 2, bias=False)
    torch.nn.init.zeros_(layer.weight)
    learner = Learner(layer, Recipe(weight_decay=0, learning_rate=0.1), optimizer=optimizer, dense=["weight"])
    wanted = 5 * (inputs[:, :2] - inputs[:, 2:4])
    for rows in torch.arange(len(inputs)).chunk(updates):
        learner.descend(torch.nn.functional.mse_loss(learner.network(inputs[rows]), wanted[rows]))
        learner = learner.fork()
    return learner.network.weight, torch.nn.functional.mse_loss(learner.settled()(inputs), wanted)


def correlated(rows, columns):
    torch.manual_seed(0)
    return torch.randn(rows, 1) + 0.05 * torch.randn(rows, columns)


def test_soap_learns_from_correlated_inputs_sooner_than_adam():
    (_, soap), (_, adam) = (taught(name, correlated(4800, 8), 150) for name in ("soap", "adam"))
    assert soap < adam / 10


def test_soap_leaves_alone_the_weights_of_an_input_that_it_never_meets():
    inputs = correlated(70, 40)
    inputs[:, 5::2] = 0
    weight, _ = taught("soap", inputs, 70)
    assert not weight[:, 5::2].any()
    assert weight[:, ::2].all()


def test_soap_is_adam_for_a_layer_too_large_to_rotate():
    (soap, _), (adam, _) = (taught(name, correlated(40, 300), 40) for name in ("soap", "adam"))
    assert torch.equal(soap, adam)
