"""How a network's weights are laid out, drawn and evaluated.

A layer is a matrix of shape (inputs + 1, outputs) whose last row is the bias. The layers of
several networks are stacked along a first axis, and are views of one flat buffer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from skhess.network.activations import ACTIVATIONS
from skhess.network.hardware import matmul

# Each layer starts on a multiple of this, so that vector instructions treat a network alike
# wherever it stands in a stack.
_ALIGNMENT = 16

Layer = TypeVar("Layer")


@dataclass(frozen=True)
class Architecture:
    """The shape of a multilayer perceptron."""

    #: The widths of the input, the hidden layers and the output.
    sizes: tuple[int, ...]
    activation: str
    bias: bool
    n_targets: int

    @property
    def _spans(self) -> list[int]:
        return [ceil((n + 1) * m / _ALIGNMENT) * _ALIGNMENT for n, m in pairwise(self.sizes)]

    @property
    def buffer_length(self) -> int:
        return sum(self._spans)

    def layers(self, flat: Tensor) -> list[Tensor]:
        """View a (networks, buffer_length) buffer as its layers."""
        return [
            part[:, : (n + 1) * m].unflatten(1, (n + 1, m))
            for part, (n, m) in zip(flat.split(self._spans, 1), pairwise(self.sizes), strict=True)
        ]

    def draw(self, rng: np.random.Generator, *, zero_output: bool) -> Tensor:
        """Draw one network's weights (Glorot uniform). `zero_output` zeroes the last layer."""
        flat = torch.zeros(1, self.buffer_length, dtype=torch.float32, device="cpu")
        layers = self.layers(flat)
        for layer in layers[:-1] if zero_output else layers:
            n, m = layer.shape[1] - 1, layer.shape[2]
            uniform = rng.random((n + self.bias, m), dtype=np.float32)
            layer.numpy()[0, : n + self.bias] = (2 * uniform - 1) * (6 / (n + m)) ** 0.5
        return flat


def split_biases(layers: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    return [(layer[..., :-1, :], layer[..., -1:, :]) for layer in layers]


def forward(
    layers: Sequence[Layer],
    inputs: Tensor,
    linear: Callable[[Tensor, Layer], Tensor],
    activate: Callable[[Tensor, int], Tensor],
) -> Tensor:
    """The forward pass. Training and the traces pass functions that record what they need."""
    for depth, layer in enumerate(layers[:-1]):
        inputs = activate(linear(inputs, layer), depth)
    return linear(inputs, layers[-1])


def affine(inputs: Tensor, layer: tuple[Tensor, Tensor | None]) -> Tensor:
    weight, bias = layer
    product = matmul(inputs, weight)
    return product if bias is None else product.add_(bias)


def evaluate(layers: Sequence[tuple[Tensor, Tensor]], activation: str, inputs: Tensor) -> Tensor:
    """Return each network's outputs, for rows that they share or that each has its own of."""
    apply = ACTIVATIONS[activation].apply
    return forward(layers, inputs, affine, lambda sums, _: apply(sums))
