"""LSTM-SC: two LSTMs over a user's latest ratings, each joined to the candidate, then split convolutions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from core.bundle import Arrays
from core.rating.features import NUMBERS, Inputs
from core.rating.network import LSTM_LAYERS
from core.settings.rating import Filters, RatingRecipe
from training.learner import Learner


class Block(nn.Module):
    """A length-preserving convolution, batch normalization and SELU, over `[rows, steps, channels]`."""

    def __init__(self, inputs: int, outputs: int, width: int = 1) -> None:
        super().__init__()
        self.width = width
        self.convolution = nn.Linear(width * inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        rows, steps, _ = x.shape
        if self.width > 1:
            wide = functional.pad(x, (0, 0, self.width // 2, self.width // 2))
            x = torch.cat([wide[:, shift : shift + steps] for shift in range(self.width)], dim=2)
        return functional.selu(self.norm(self.convolution(x.flatten(0, 1)))).view(rows, steps, -1)

    def folded(self) -> tuple[Tensor, Tensor]:
        norm = self.norm
        assert norm.running_mean is not None
        assert norm.running_var is not None
        gain = norm.weight / torch.sqrt(norm.running_var + norm.eps)
        weights = (self.convolution.weight.T * gain).reshape(self.width, -1, len(gain))
        return weights, norm.bias - gain * norm.running_mean


class SplitConvolution(nn.Module):
    def __init__(self, inputs: int, filters: Filters) -> None:
        super().__init__()
        one, before_three, three, before_five, five = filters
        self.one = Block(inputs, one)
        self.three = nn.Sequential(Block(inputs, before_three), Block(before_three, three, 3))
        self.five = nn.Sequential(Block(inputs, before_five), Block(before_five, five, 5))
        self.outputs = one + three + five

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.one(x), self.three(x), self.five(x)], dim=2)


class Network(nn.Module):
    """It starts as the first stage, and learns what to add to it."""

    def __init__(self, recipe: RatingRecipe, *, split: bool = True) -> None:
        super().__init__()
        self.split = split
        self.embedding = nn.Linear(recipe.audience_factors + recipe.taste_factors, recipe.embedding)
        self.lstm = nn.LSTM(2 * recipe.embedding + NUMBERS, recipe.units, LSTM_LAYERS, batch_first=True)
        self.skip = Block(recipe.units, recipe.filters)
        if split:
            self.sc1 = SplitConvolution(recipe.units, recipe.sc1)
            self.sc2 = SplitConvolution(recipe.units + self.sc1.outputs, recipe.sc2)
            self.mix = Block(self.sc1.outputs + self.sc2.outputs, recipe.filters)
        self.dropout = nn.Dropout(recipe.dropout)
        self.output = nn.Parameter(torch.zeros(recipe.steps * recipe.filters * (1 + split)))
        self.trust = nn.Parameter(torch.ones(1))
        self.bias = nn.Parameter(torch.zeros(1))

    def forward(self, inputs: Inputs) -> Tensor:
        """Each rating's place on the scale, from 0 to 1."""
        return torch.sigmoid(self.head(self.vectors(inputs)))

    def vectors(self, inputs: Inputs) -> Tensor:
        """What the last layer reads. The first stage's prediction is the last column."""
        rated, candidates, numbers, first = map(torch.as_tensor, inputs)
        embedded = self.embedding(rated), self.embedding(candidates[:, None])
        x, _ = self.lstm(torch.cat([*(e.expand(*numbers.shape[:2], -1) for e in embedded), numbers], dim=2))
        mixed = self.skip(x)
        if self.split:
            s1 = self.sc1(x)
            s2 = self.sc2(torch.cat([x, s1], dim=2))
            mixed = torch.cat([mixed, self.mix(torch.cat([s1, s2], dim=2))], dim=2)
        return torch.column_stack([torch.tanh(mixed).flatten(1), first])

    def head(self, vectors: Tensor) -> Tensor:
        added: Tensor = self.dropout(vectors[:, :-1]) @ self.output
        return added + self.trust * vectors[:, -1] + self.bias

    def squares(self) -> Tensor:
        """Of the convolutions' weights."""
        weights = [block.convolution.weight.flatten() for block in self.modules() if isinstance(block, Block)]
        return torch.cat(weights).square().sum()

    @torch.no_grad()
    def exported(self) -> Arrays:
        """As `core.rating.network` reads it, where every layer is a convolution."""
        layers = {name: block.folded() for name, block in self.named_modules() if isinstance(block, Block)}
        layers["embedding"] = self.embedding.weight.T[None], self.embedding.bias
        for layer in range(LSTM_LAYERS):
            for name, kind in (("input", "ih"), ("state", "hh")):
                weight, bias = (self.lstm.get_parameter(f"{p}_{kind}_l{layer}") for p in ("weight", "bias"))
                layers[f"lstm{layer}.{name}"] = weight.T[None], bias
        tensors = {"output": torch.cat([self.output, self.trust]), "bias": self.bias}
        for name, (weights, biases) in layers.items():
            tensors |= {f"{name}.weight": weights, f"{name}.bias": biases}
        return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


def learner_of(network: Network, recipe: RatingRecipe) -> Learner[Network]:
    return Learner(network, recipe, optimizer=recipe.optimizer, levels=("bias", "trust"))


def loss_of(errors: Tensor, recipe: RatingRecipe) -> Tensor:
    return errors.square().mean() if recipe.loss == "mse" else errors.abs().mean()
