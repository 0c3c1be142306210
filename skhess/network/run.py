"""What to train: an ensemble's settings, and the rows of each of its networks."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from skhess.network.architecture import Architecture
from skhess.network.hardware import matmul
from skhess.network.settings import Settings


@dataclass(frozen=True)
class Fold:
    """The rows that one network trains on, and those that it holds out."""

    train_rows: np.ndarray
    held_out_rows: np.ndarray
    #: A fixed linear layer, (inputs + 1, outputs), whose residual the network fits.
    skip: Tensor | None


@dataclass(frozen=True)
class Run:
    """An ensemble that trains, and stops, together."""

    settings: Settings
    architecture: Architecture
    #: Gives the rows asked for, on the device, each as [inputs, 1, targets].
    take: Callable[[np.ndarray], Tensor]
    #: One for each network.
    folds: Sequence[Fold]
    #: Each of these numbers of steps gets the outcome that a run of that length would have.
    lengths: Sequence[int]
    #: Whether to keep, and hand back, a moving average of the weights.
    averaged: bool = False
    #: The column of the history whose least value picks the weights; None keeps the last.
    stop_on: str | None = None
    #: Further columns for the history, from the (current, initial) flat weights.
    measure: Callable[[Tensor, Tensor], dict[str, float]] | None = None
    #: Of the weight Hessian at some flat weights, for the settings' `eigenvalue_interval`.
    top_eigenvalue: Callable[[Tensor], float] | None = None

    @property
    def stack_key(self) -> Hashable:
        """What runs must have in common to train as one stack."""
        settings = self.settings
        solver = (settings.solver, settings.momentum, settings.loss, settings.batch_size)
        passes = self.averaged, bool(settings.sharpness), settings.check_every
        return self.architecture, passes, solver, settings.device, settings.dtype

    @property
    def fits_residual(self) -> bool:
        """Whether the networks correct another model, and so start by predicting zero."""
        return self.folds[0].skip is not None or self.settings.loss.starts_at_zero

    def generator(self, number: int, purpose: int) -> np.random.Generator:
        """Return a random stream that depends on nothing but the seed and the network's number."""
        return np.random.default_rng([self.settings.seed, number, purpose])

    def examples(self, fold: Fold, rows: np.ndarray) -> Tensor:
        """Return rows whose targets are the residuals of the fold's linear skip."""
        table, width = self.take(rows), self.architecture.sizes[0] + 1
        if fold.skip is not None:
            table[:, width:] -= matmul(table[:, :width], fold.skip)
        return table


def network_bytes(settings: Settings, architecture: Architecture, n_rows: int) -> int:
    """Estimate the memory that training one network takes."""
    weights = 7 * architecture.buffer_length
    activations = 4 * settings.batch_rows(n_rows) * sum(architecture.sizes)
    return (weights + activations) * settings.dtype.itemsize
