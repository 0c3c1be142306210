"""Exact Hessian traces of multilayer perceptrons, with no Hessian formed.

For a loss L of the outputs ŷ, and the sums z_l = a_(l-1) W_l + b_l, one row gives

    Tr H(layer l) = (|a_(l-1)|² + 1) Tr H(z_l)
    H(z_l) = J_lᵀ H(ŷ) J_l + S_l
    S_l = Σ_(k ≥ l) J_(k←l)ᵀ diag(c_k) J_(k←l)

where J_l = ∂ŷ/∂z_l, J_(k←l) = ∂z_k/∂z_l and c_k = f''(z_k) ∂L/∂a_k. The first term is the
Gauss-Newton matrix, and S_l the second-order term. The input is the case z_0 = x. Tensors are laid
out as (networks, rows, ...).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from skhess._utils.sampling import chunks
from skhess.network.activations import tanh_
from skhess.network.architecture import affine, forward
from skhess.network.hardware import fast_arithmetic, matmul, widest_float
from skhess.network.losses import ElementwiseLoss

# Values in a chunk's widest tensor: a processor is fastest in cache, an accelerator in bulk.
_CPU_CHUNK_VALUES = 2**17
_CPU_SECOND_ORDER_VALUES = 2**18
_ACCELERATOR_CHUNK_VALUES = 2**24


@dataclass(frozen=True)
class Perceptrons:
    """Networks of one shape, and the fixed linear map that is added to each one's output."""

    #: Each layer's weights (networks, inputs, outputs) and biases (networks, 1, outputs) or None.
    layers: Sequence[tuple[Tensor, Tensor | None]]
    #: The elementwise function after each layer but the last.
    activations: Sequence[Callable[[Tensor], Tensor]]
    #: (inputs + 1, outputs), with the intercept last.
    skip: Tensor | None = None


class OutputDerivatives(NamedTuple):
    """Each row's gradient and Hessian of any loss, in a basis in which that Hessian is diagonal."""

    #: Both (rows, outputs).
    gradient: Tensor
    hessian: Tensor
    #: (rows, outputs, outputs): each row of a matrix is a direction in the outputs.
    basis: Tensor

    @classmethod
    def of(cls, gradient: Tensor, hessians: Tensor) -> "OutputDerivatives":
        values, vectors = (each.to(gradient) for each in torch.linalg.eigh(hessians.cpu()))
        return cls((vectors * gradient.unsqueeze(-1)).sum(1), values, vectors.mT)


class Centring(NamedTuple):
    """How the inputs, and the outputs' offset, follow each window's level.

    The input trace is taken in the windows before they were centred. If each was also divided by
    its spread s, to give n inputs u, then a lag moves s by t and u by v, and

        ∂²s = |v|² / n        ∂²u = -2 t v - u ∂²s
    """

    #: (inputs, windows): which inputs make up each window, and their weights in its level.
    members: Tensor
    weights: Tensor
    #: (outputs, windows): which level is added to each output.
    offsets: Tensor
    #: (rows, windows): how much of a change in the level is taken out of its window.
    shares: Tensor
    #: (rows, 3, inputs): u, t and ∂²s. None if windows share one scale.
    spreads: Tensor | None = None

    def take(self, rows: slice) -> "Centring":
        spreads = None if self.spreads is None else self.spreads[rows]
        return self._replace(shares=self.shares[rows], spreads=spreads)

    def through(self, jacobian: Tensor) -> Tensor:
        """Take (networks, rows, any, inputs) derivatives to the inputs before centring."""
        totals = (jacobian @ self.members) * self.shares.unsqueeze(1)
        moved = jacobian - totals @ self.weights.T
        if self.spreads is None:
            return moved
        return moved - self._along_windows(jacobian) * self.spreads[:, 1:2]

    def forecast_derivatives(
        self, jacobian: Tensor, outputs: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Return the forecast's slopes in the lags, and what rescaling adds to its curvature."""
        moved = self.through(jacobian)
        slopes = moved + self.offsets @ self.weights.T
        if self.spreads is None:
            return slopes, None
        _, t, second = self.spreads.split(1, 1)
        own = self.offsets @ self.members.T
        scaled = own * outputs.unsqueeze(-1)
        added = 2 * (own - 1) * t * moved + second * (scaled - self._along_windows(jacobian))
        return slopes + t * scaled, added

    def _along_windows(self, jacobian: Tensor) -> Tensor:
        assert self.spreads is not None
        return (jacobian * self.spreads[:, :1]) @ self.members @ self.members.T


class LayerwiseTraces(NamedTuple):
    """Means over rows, in float64 where the device has it."""

    #: (networks, inputs): the diagonal of the input Hessian.
    inputs: Tensor
    #: (networks, layers)
    layers: Tensor
    #: (outputs, inputs): ∂ŷ/∂x of the networks' average in their own inputs, and its square.
    slope: Tensor
    slope_squared: Tensor


def layerwise_traces(
    networks: Perceptrons,
    inputs: Tensor,
    targets: Tensor,
    loss: ElementwiseLoss | OutputDerivatives,
    chunk_size: int | None = None,
    centring: Centring | None = None,
) -> LayerwiseTraces:
    widest = max(max(weight.shape[1:]) for weight, _ in networks.layers)
    per_row = len(networks.layers[0][0]) * targets.shape[1] * widest
    budget = _CPU_CHUNK_VALUES if inputs.is_cpu else _ACCELERATOR_CHUNK_VALUES
    with fast_arithmetic():
        sums: list[Any] = [0.0] * 4
        for rows in chunks(len(inputs), chunk_size or max(32, budget // per_row)):
            own = OutputDerivatives(*(t[rows] for t in loss)) if isinstance(loss, tuple) else loss
            centred = centring and centring.take(rows)
            parts = _sum_over_rows(networks, inputs[rows], targets[rows], own, centred)
            sums = [total + part for total, part in zip(sums, parts, strict=True)]
        return LayerwiseTraces(*(total / len(inputs) for total in sums))


def _sum_over_rows(
    networks: Perceptrons,
    inputs: Tensor,
    targets: Tensor,
    loss: ElementwiseLoss | OutputDerivatives,
    centring: Centring | None,
) -> list[Tensor]:
    weights = [weight for weight, _ in networks.layers]
    n_networks, (n_rows, n_outputs) = len(weights[0]), targets.shape
    norms: list[Tensor] = []  # |a|² + 1
    slopes: list[Tensor] = []  # f'
    seconds: list[Tensor | None] = []  # f''

    def linear(activations: Tensor, layer: tuple[Tensor, Tensor | None]) -> Tensor:
        has_bias = layer[1] is not None
        norms.append(_squared_norm(activations).add_(has_bias).expand(n_networks, n_rows))
        return affine(activations, layer)

    def activate(sums: Tensor, depth: int) -> Tensor:
        value, slope, second = activation_derivatives(networks.activations[depth], sums)
        slopes.append(slope)
        seconds.append(second)
        return value

    outputs = forward(networks.layers, inputs, linear, activate)
    if networks.skip is not None:
        outputs += matmul(inputs, networks.skip[:-1]) + networks.skip[-1]
    jacobian = weights[-1].mT.unsqueeze(1).expand(-1, n_rows, -1, -1)
    if isinstance(loss, OutputDerivatives):
        output_gradient, output_hessian = loss.gradient[None, ..., None], loss.hessian[None]
        jacobian = loss.basis @ jacobian
    else:
        output_gradient = loss.gradient(outputs, targets).div_(n_outputs).unsqueeze(-1)
        output_hessian = loss.output_hessian(outputs, targets).div_(n_outputs)

    # One sweep back gives the Gauss-Newton term of every layer, and ∂L/∂a for c.
    traces, c = [output_hessian.sum(-1)], {}
    for depth in reversed(range(len(slopes))):
        if (second := seconds[depth]) is not None:
            c[depth] = second * (jacobian * output_gradient).sum(2)
        jacobian = jacobian * slopes[depth].unsqueeze(2)
        traces.insert(0, (_squared_norm(jacobian) * output_hessian).sum(-1))
        jacobian = _times(jacobian, weights[depth].mT)
    if networks.skip is not None:
        jacobian = jacobian + networks.skip[:-1].T
    wide, whole, added = widest_float(inputs.device), jacobian, None
    if centring is not None:
        whole, added = centring.forecast_derivatives(jacobian, outputs)
    diagonal = whole.square().mul_(output_hessian.unsqueeze(-1)).sum((1, 2)).to(wide)
    if added is not None:
        diagonal += (added * output_gradient).sum((1, 2))

    if c:
        dense = [c[k] if k in c else torch.zeros_like(slope) for k, slope in enumerate(slopes)]
        for depth, trace in enumerate(_second_order_traces(weights, slopes, dense)):
            traces[depth] += trace
        diagonal += _second_order_input_diagonal(weights, slopes, dense, centring)
    layers = (torch.stack(norms, 1) * torch.stack(traces, 1)).sum(2, dtype=wide)
    average = jacobian.mean(0).to(wide)
    return [diagonal, layers, average.sum(0), average.square().sum(0)]


def activation_derivatives(
    activation: Callable[[Tensor], Tensor], sums: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return f, f' and f'', or None for an f'' of zeros: from autograd, but for the commonest."""
    if type(activation) is torch.nn.ReLU:
        return sums.relu_(), sums.sign(), None
    if type(activation) is torch.nn.Tanh:
        slope = 1 - tanh_(sums).square()
        return sums, slope, (sums * slope).mul_(-2)
    with torch.inference_mode(False), torch.enable_grad():
        point = sums.clone().requires_grad_()
        value = activation(point.clone())  # it may work in place
        (slope,) = torch.autograd.grad(value.sum(), point, create_graph=True)
        second = None
        if slope.requires_grad:
            (second,) = torch.autograd.grad(slope.sum(), point, allow_unused=True)
    return value.detach(), slope.detach(), second if second is not None and second.any() else None


def _second_order_traces(
    weights: list[Tensor], slopes: list[Tensor], c: list[Tensor]
) -> list[Tensor]:
    """Return Tr S_l, by row, for each hidden layer.

    The top two layers need no matrix for each row. Below them S is carried down as
    S_l = diag(f') W S_(l+1) Wᵀ diag(f') + diag(c_l).
    """
    top = len(c) - 1
    traces = [c_l.sum(-1) for c_l in c]
    if top > 0:
        diag_WSWt = matmul(c[top], weights[top].square().mT)
        traces[top - 1] += (diag_WSWt * slopes[top - 1].square()).sum(-1)
    if top < 2:
        return traces
    for rows in _row_chunks(c[0], max(c_l.shape[-1] for c_l in c) ** 2):
        SWt = c[top][:, rows, :, None] * weights[top].mT.unsqueeze(1)
        for depth in range(top - 1, 0, -1):
            slope = slopes[depth][:, rows]
            S = matmul(weights[depth + 1].unsqueeze(1), SWt)
            S.mul_(slope.unsqueeze(-1)).mul_(slope.unsqueeze(-2))
            S.diagonal(dim1=-2, dim2=-1).add_(c[depth][:, rows])
            SWt = _times(S, weights[depth].mT)
            diag_WSWt = (SWt * weights[depth].mT.contiguous().unsqueeze(1)).sum(-2)
            traces[depth - 1][:, rows] += (diag_WSWt * slopes[depth - 1][:, rows].square()).sum(-1)
    return traces


def _second_order_input_diagonal(
    weights: list[Tensor], slopes: list[Tensor], c: list[Tensor], centring: Centring | None
) -> Tensor:
    """Return the diagonal of S_0, summed over rows.

    Inputs are usually few, so here it is cheaper to carry J_(k←0) = ∂z_k/∂x forwards.
    """
    diagonal = (weights[0].square() * c[0].sum(1, keepdim=True)).sum(-1) * (centring is None)
    diagonal = diagonal.to(widest_float(diagonal.device))
    for rows in _row_chunks(c[0], weights[0].shape[1] * max(c_k.shape[-1] for c_k in c)):
        jacobian = weights[0].unsqueeze(1)
        if centring is not None:
            jacobian = centring.take(rows).through(jacobian.mT).mT
            diagonal += (jacobian.square() * c[0][:, rows].unsqueeze(2)).sum((1, 3))
        for weight, slope, c_k in zip(weights[1:], slopes, c[1:], strict=False):
            jacobian = _times(jacobian * slope[:, rows].unsqueeze(2), weight)
            diagonal += matmul(jacobian.square(), c_k[:, rows].unsqueeze(-1)).sum((1, 3))
    return diagonal


def _row_chunks(like: Tensor, values_per_row: int) -> list[slice]:
    budget = _CPU_SECOND_ORDER_VALUES if like.is_cpu else _ACCELERATOR_CHUNK_VALUES
    return list(chunks(like.shape[1], budget // (len(like) * values_per_row)))


def _times(by_row: Tensor, matrix: Tensor) -> Tensor:
    """Multiply each row's matrix by its network's, in one product for each network."""
    return matmul(by_row.flatten(1, 2), matrix).unflatten(1, by_row.shape[1:3])


def _squared_norm(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1).square_()
