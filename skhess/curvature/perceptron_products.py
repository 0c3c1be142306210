"""Hessian-vector products of a multilayer perceptron, written out (Pearlmutter, 1994).

With δ_l = ∂L/∂z_l, c_l = f''(z_l) ∂L/∂a_l, and a dot for the derivative along the vector V:

    ż_l = ȧ_(l-1) W_l + a_(l-1) V_l                 ȧ_l = f'(z_l) ż_l
    δ̇_(l-1) = f'(z_(l-1)) (δ̇_l W_lᵀ + δ_l V_lᵀ) + c_(l-1) ż_(l-1)
    (H V)_l = a_(l-1)ᵀ δ̇_l + ȧ_(l-1)ᵀ δ_l

The Gauss-Newton matrix is the same with δ = 0. All that has no dot is computed once.
"""

import torch
from torch import Tensor

from skhess.curvature.layerwise import Perceptrons, activation_derivatives
from skhess.network.architecture import affine, forward
from skhess.network.hardware import fast_arithmetic, matmul


class PerceptronProduct:
    """Multiplies vectors, laid out as the parameters of torch's linear layers are."""

    def __init__(
        self, network: Perceptrons, inputs: Tensor, gradient: Tensor | None, hessians: Tensor
    ) -> None:
        """Take each row's derivatives in the outputs. With no gradient, it is Gauss-Newton."""
        self._layers = [
            (weight[0], bias if bias is None else bias[0]) for weight, bias in network.layers
        ]
        self._ones = inputs.new_ones(1, len(inputs))
        self._inputs: list[Tensor] = []
        self._slopes: list[Tensor] = []
        self._seconds: list[Tensor | None] = []

        def linear(activations: Tensor, layer: tuple[Tensor, Tensor | None]) -> Tensor:
            self._inputs.append(activations)
            return affine(activations, layer)

        def activate(sums: Tensor, depth: int) -> Tensor:
            value, slope, second = activation_derivatives(network.activations[depth], sums)
            self._slopes.append(slope)
            self._seconds.append(second)
            return value

        forward(self._layers, inputs, linear, activate)
        self._hessians = hessians
        self._deltas: dict[int, Tensor] = {}
        self._c: dict[int, Tensor] = {}
        if gradient is not None:
            self._carry_back(gradient)

    def _carry_back(self, gradient: Tensor) -> None:
        for depth in range(len(self._slopes), 0, -1):
            self._deltas[depth] = gradient
            gradient = matmul(gradient, self._layers[depth][0].T)
            if (second := self._seconds[depth - 1]) is not None:
                self._c[depth - 1] = second * gradient
            gradient *= self._slopes[depth - 1]

    def __call__(self, vectors: Tensor) -> Tensor:
        with fast_arithmetic():
            return torch.stack([self._times(vector) for vector in vectors])

    def _times(self, vector: Tensor) -> Tensor:
        directions, z_dots, a_dots = self._as_layers(vector), [], {}
        for depth, direction in enumerate(directions):
            z_dots.append(affine(self._inputs[depth], direction))
            if depth:
                a_dots[depth] = z_dots[depth - 1] * self._slopes[depth - 1]
                z_dots[depth] += matmul(a_dots[depth], self._layers[depth][0])

        product = torch.empty_like(vector)
        delta_dot = (self._hessians * z_dots[-1].unsqueeze(1)).sum(-1)
        for depth, (of_weight, of_bias) in reversed(list(enumerate(self._as_layers(product)))):
            of_weight.T.copy_(matmul(delta_dot.T, self._inputs[depth]))
            if of_bias is not None:
                of_bias.copy_(matmul(self._ones, delta_dot)[0])
            if not depth:
                break
            delta_dot = matmul(delta_dot, self._layers[depth][0].T)
            if (delta := self._deltas.get(depth)) is not None:
                of_weight.T.add_(matmul(delta.T, a_dots[depth]))
                delta_dot += matmul(delta, directions[depth][0].T)
            delta_dot *= self._slopes[depth - 1]
            if (c := self._c.get(depth - 1)) is not None:
                delta_dot.addcmul_(c, z_dots[depth - 1])
        return product

    def _as_layers(self, vector: Tensor) -> list[tuple[Tensor, Tensor | None]]:
        layers, start = [], 0
        for weight, bias in self._layers:
            stop = start + weight.numel()
            end = stop + (0 if bias is None else bias.numel())
            matrix = vector[start:stop].view(weight.T.shape).T
            layers.append((matrix, None if bias is None else vector[stop:end]))
            start = end
        return layers
