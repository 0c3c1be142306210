"""What to train: the recipe that a stack shares, and the runs that stand in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skhess.network.architecture import Architecture
from skhess.network.hardware import matmul

LOSSES = {"squared_error": torch.square, "absolute_error": torch.abs}


@dataclass(frozen=True)
class Recipe:
    """What runs must have in common to train as one stack."""

    architecture: Architecture
    solver: str
    momentum: float
    loss: str
    batch_size: int | None
    #: Whether to keep, and hand back, a moving average of the weights.
    averaged: bool
    device: torch.device
    dtype: torch.dtype

    def batch_rows(self, n_rows: int) -> int:
        return min(self.batch_size or n_rows, n_rows)

    def network_bytes(self, n_rows: int) -> int:
        """Estimate the memory that training one network takes."""
        weights = 7 * self.architecture.buffer_length
        activations = 4 * self.batch_rows(n_rows) * sum(self.architecture.sizes)
        return (weights + activations) * self.dtype.itemsize


@dataclass(frozen=True)
class Member:
    """One network of an ensemble, and the rows that are its own."""

    train_rows: np.ndarray
    held_out_rows: np.ndarray
    #: A fixed linear layer, (inputs + 1, outputs), whose residual the network fits.
    skip: Tensor | None


@dataclass(frozen=True)
class Run:
    """An ensemble that trains, and stops, together."""

    #: Gives the rows asked for, on the device, each as [inputs, 1, targets].
    take: Callable[[np.ndarray], Tensor]
    members: Sequence[Member]
    seed: int
    learning_rate: float
    alpha: float
    dropout: float
    input_noise: float
    #: Each of these numbers of steps gets the outcome that a run of that length would have.
    lengths: Sequence[int]
    #: The column of the history whose least value picks the weights; None keeps the last.
    stop_on: str | None = None
    #: Further columns for the history, from the (current, initial) flat weights.
    measure: Callable[[Tensor, Tensor], dict[str, float]] | None = None

    def generator(self, number: int, purpose: int) -> np.random.Generator:
        """Return a random stream that depends on nothing but the seed and the network's number."""
        return np.random.default_rng([self.seed, number, purpose])

    def examples(self, member: Member, rows: np.ndarray, n_inputs: int) -> Tensor:
        """Return rows whose targets are what the member's linear skip leaves over."""
        table = self.take(rows)
        if member.skip is not None:
            table[:, n_inputs + 1 :] -= matmul(table[:, : n_inputs + 1], member.skip)
        return table
