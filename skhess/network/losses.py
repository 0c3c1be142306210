"""Losses, each with the derivatives that training, early stopping and the traces need."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from skhess.network.hardware import Operation, bind_matmul

#: A bound on a log stretch, so that it cannot overflow.
_LARGEST_STRETCH = 6


class Loss(ABC):
    """The loss of each target, given a network's outputs. The objective is its mean."""

    #: Whether an output of zero is already a forecast, which training is only to correct.
    starts_at_zero = False

    def n_outputs(self, n_targets: int) -> int:
        """Return the outputs that a network needs. The first `n_targets` are its predictions."""
        return n_targets

    @abstractmethod
    def value(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the losses, shaped like the targets."""

    @abstractmethod
    def bind_gradient(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> list[Operation]:
        """Return the calls that overwrite `outputs` with the gradient, times each row's weight."""

    def gradient(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the first derivative in each output."""
        gradient = outputs.clone()
        for operation in self.bind_gradient(gradient, targets, outputs.new_ones(1)):
            operation()
        return gradient


class ElementwiseLoss(Loss):
    """A loss of one output for each target, which the layer-wise traces can work with."""

    @abstractmethod
    def output_hessian(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the second derivative in each output. There are no cross terms."""


@dataclass(frozen=True)
class SquaredError(ElementwiseLoss):
    """(ŷ - y)², whose minimiser is the mean."""

    def value(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).square()

    def bind_gradient(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> list[Operation]:
        return [partial(outputs.sub_, targets), partial(outputs.mul_, 2 * weights)]

    def output_hessian(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.full_like(outputs, 2)


@dataclass(frozen=True)
class AbsoluteError(ElementwiseLoss):
    """|ŷ - y|, whose minimiser is the median."""

    def value(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).abs()

    def bind_gradient(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> list[Operation]:
        return [partial(outputs.sub_, targets), outputs.sign_, partial(outputs.mul_, weights)]

    def output_hessian(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.zeros_like(outputs)


@dataclass(frozen=True)
class QuantileLoss(Loss):
    """Twice the mean pinball loss of one target's quantiles, which cannot cross.

    The outputs are the median, the log of a stretch of all gaps between quantiles, of those below
    and of those above the median, and of each gap.
    """

    #: In increasing order, with 0.5 in the middle.
    levels: tuple[float, ...]
    #: The gaps between the quantiles when the outputs are zero.
    gaps: tuple[float, ...]

    starts_at_zero = True

    def n_outputs(self, n_targets: int) -> int:
        return 4 + len(self.gaps)

    def quantiles(self, outputs: np.ndarray) -> np.ndarray:
        stretches, offsets = self._matrices
        return outputs[..., :1] + np.exp((outputs @ stretches).clip(max=_LARGEST_STRETCH)) @ offsets

    def value(self, outputs: Tensor, targets: Tensor) -> Tensor:
        stretches, offsets, levels = map(outputs.new_tensor, (*self._matrices, self.levels))
        gaps = (outputs @ stretches).clamp(max=_LARGEST_STRETCH).exp()
        errors = targets - outputs[..., :1] - gaps @ offsets
        return 2 * (levels * errors - errors.clamp(max=0)).mean(-1, keepdim=True)

    def bind_gradient(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> list[Operation]:
        stretches, offsets, levels = map(outputs.new_tensor, (*self._matrices, self.levels))
        rows = outputs.shape[:-1]
        gaps, gap_gradient = outputs.new_empty(2, *rows, len(self.gaps))
        slopes, error = outputs.new_empty(*rows, len(self.levels)), outputs.new_empty(*rows, 1)
        return [
            bind_matmul(outputs, stretches, gaps),
            partial(gaps.clamp_, max=_LARGEST_STRETCH),
            gaps.exp_,
            bind_matmul(gaps, offsets, slopes),
            partial(torch.sub, targets, outputs[..., :1], out=error),
            partial(slopes.gt_, error),
            partial(slopes.sub_, levels),
            partial(slopes.mul_, weights[..., :1] * 2 / len(self.levels)),
            bind_matmul(slopes, offsets.T, gap_gradient),
            partial(gap_gradient.mul_, gaps),
            bind_matmul(gap_gradient, stretches.T, outputs),
            partial(torch.sum, slopes, -1, keepdim=True, out=error),
            partial(outputs[..., :1].copy_, error),
        ]

    @cached_property
    def _matrices(self) -> tuple[np.ndarray, np.ndarray]:
        """The maps from outputs to log stretches, and from stretches to quantiles."""
        count = len(self.gaps)
        gap, level = np.arange(count)[:, None], np.arange(count + 1)
        above = gap >= count // 2
        # Narrower stretches have smaller gains, so they are learned only where they are needed.
        shared = [np.zeros(count), np.ones(count), ~above.T / 2, above.T / 2]
        stretches = np.vstack([*shared, np.eye(count) / 4])
        between = (above & (gap < level)).astype(float) - (~above & (gap >= level))
        return stretches, between * np.array(self.gaps)[:, None]


LOSSES = {"squared_error": SquaredError(), "absolute_error": AbsoluteError()}
