"""Losses, each with the derivatives that training, early stopping and the traces need."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from skhess.network.hardware import Operation


class Loss(ABC):
    """The loss of each target, given a network's outputs. The objective is its mean."""

    @abstractmethod
    def value(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the losses, shaped like the targets."""

    @abstractmethod
    def bind_gradient(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> list[Operation]:
        """Return the calls that overwrite `outputs` with the gradient, times each row's weight."""

    @abstractmethod
    def output_hessian(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the second derivative in each output. There are no cross terms."""

    def gradient(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the first derivative in each output."""
        gradient = outputs.clone()
        for operation in self.bind_gradient(gradient, targets, outputs.new_ones(1)):
            operation()
        return gradient


@dataclass(frozen=True)
class SquaredError(Loss):
    """(ŷ - y)², whose minimiser is the mean."""

    def value(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).square()

    def bind_gradient(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> list[Operation]:
        return [partial(outputs.sub_, targets), partial(outputs.mul_, 2 * weights)]

    def output_hessian(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.full_like(outputs, 2)


@dataclass(frozen=True)
class AbsoluteError(Loss):
    """|ŷ - y|, whose minimiser is the median."""

    def value(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).abs()

    def bind_gradient(self, outputs: Tensor, targets: Tensor, weights: Tensor) -> list[Operation]:
        return [partial(outputs.sub_, targets), outputs.sign_, partial(outputs.mul_, weights)]

    def output_hessian(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.zeros_like(outputs)


LOSSES = {"squared_error": SquaredError(), "absolute_error": AbsoluteError()}
