"""Gradient descent on a network, and the running average of its weights, which is what gets served."""

import copy
from collections.abc import Collection
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from core.bundle import Arrays
from training.rotation import Rotation, rotatable

# The average weighs update `t` in proportion to `t` to this power, so it needs no horizon.
_RECENCY = 3
_MAX_GRADIENT_NORM = 1.0

Net = TypeVar("Net", bound=nn.Module)


class Descent(Protocol):
    """The part of any task's recipe that a learner reads."""

    @property
    def learning_rate(self) -> float: ...
    @property
    def weight_decay(self) -> float: ...


class _State(NamedTuple):
    """What the optimizer keeps for one weight."""

    moved: Tensor
    mean: Tensor
    square: Tensor
    updates: Tensor


class Learner(Generic[Net]):
    """`levels` names the weights that must not decay, such as an output's bias.

    `dense` names those that the `soap` optimizer rotates. For the rest, it is Adam.
    """

    def __init__(
        self,
        network: Net,
        recipe: Descent,
        *,
        optimizer: str = "adam",
        levels: Collection[str] = (),
        dense: Collection[str] = (),
    ) -> None:
        self.network = network
        self._weights = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        # Batch normalization's statistics are averaged with the weights that they belong to.
        statistics = {name: kept for name, kept in network.named_buffers() if ".running_" in name}
        self._followed: dict[str, Tensor] = {**self._weights, **statistics}
        self._average = {name: weight.detach().clone() for name, weight in self._followed.items()}
        self._decaying = [weight for name, weight in self._weights.items() if name not in levels]
        self._kept_share = 1 - recipe.learning_rate * recipe.weight_decay
        self._optimizer, self._learning_rate = optimizer, recipe.learning_rate
        self._rotations = {
            name: Rotation(weight)
            for name, weight in self._weights.items()
            if optimizer == "soap" and name in dense and rotatable(weight)
        }
        moved = self._weights | {name: rotation.step for name, rotation in self._rotations.items()}
        self._states = {
            name: _State(own, torch.zeros_like(own), torch.zeros_like(own), own.new_zeros(()))
            for name, own in moved.items()
        }
        self.updates = 0

    def descend(self, loss: Tensor) -> None:
        """Weights that have no part in this loss stay as they are."""
        for weight in self._weights.values():
            weight.grad = None
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self._weights.values(), _MAX_GRADIENT_NORM, foreach=True)
        self.updates += 1
        with torch.no_grad():
            self._step()
            if decaying := [weight for weight in self._decaying if weight.grad is not None]:
                torch._foreach_mul_(tuple(decaying), self._kept_share)
            share = (_RECENCY + 1) / (self.updates + _RECENCY)
            torch._foreach_lerp_([*self._average.values()], [*self._followed.values()], share)

    def _step(self) -> None:
        gradients = {name: weight.grad for name, weight in self._weights.items() if weight.grad is not None}
        rotations = {name: rotation for name, rotation in self._rotations.items() if name in gradients}
        for name, rotation in rotations.items():
            state = self._states[name]
            gradients[name] = rotation.prepare(gradients[name], state.mean, state.square)
        self._move(gradients)
        for rotation in rotations.values():
            rotation.apply()

    def _move(self, gradients: dict[str, Tensor]) -> None:
        """Torch's optimizer classes would import its compiler, which takes as long as a small run."""
        moved, means, squares, counts = map(list, zip(*map(self._states.get, gradients), strict=True))
        given = moved, [*gradients.values()]
        common: dict[str, Any] = {"lr": self._learning_rate, "weight_decay": 0, "maximize": False}
        if self._optimizer in ("adam", "soap"):
            common |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
            adam(*given, means, squares, [], counts, fused=True, amsgrad=False, **common)
        elif self._optimizer == "rmsprop":
            rmsprop(
                *given, squares, [], [], counts, alpha=0.99, eps=1e-8, momentum=0, centered=False, **common
            )
        else:
            sgd(*given, means, momentum=0.9, dampening=0, nesterov=False, **common)

    def averaged(self) -> Arrays:
        weights = self.network.state_dict() | self._average
        return {name: weight.numpy(force=True).copy() for name, weight in weights.items()}

    def settled(self) -> Net:
        """A copy of the network as it would be served."""
        network = _compacted(copy.deepcopy(self.network)).eval()
        network.load_state_dict(self._average, strict=False)
        return network

    def fork(self) -> Self:
        """A copy that can go on from here, whatever this one learns next."""
        learner = copy.deepcopy(self)
        _compacted(learner.network)
        return learner


def _compacted(network: Net) -> Net:
    """Copying scatters an LSTM's weights, which cuDNN wants in one block."""
    for module in network.modules():
        if isinstance(module, nn.LSTM):
            module.flatten_parameters()
    return network
