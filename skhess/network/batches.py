"""One network's endless supply of batches, jitter and dropout masks.

Each stream is read in order, so what a step sees does not depend on how many steps are drawn at
once, on the length of the run, or on the other networks in the stack.
"""

from functools import cached_property
from math import ceil

import numpy as np
import torch
from torch import Tensor

from skhess.network.run import Run

INITIAL_WEIGHTS, _ORDER, _JITTER, _MASKS = range(4)


class BatchSampler:
    """Draws the training batches of one network of a run."""

    def __init__(self, run: Run, number: int) -> None:
        self.run, self._number = run, number
        self._fold = run.folds[number]
        self._sizes = run.architecture.sizes
        self.batch_rows = run.settings.batch_rows(len(self._fold.train_rows))
        self._order = run.generator(number, _ORDER)
        self._queue = self._fold.train_rows[:0]

    @cached_property
    def _jitter(self) -> np.random.Generator:
        return self.run.generator(self._number, _JITTER)

    @cached_property
    def _masks(self) -> np.random.Generator:
        return self.run.generator(self._number, _MASKS)

    def batches(self, steps: int) -> Tensor:
        """Return the next (steps, batch_rows, inputs + 1 + outputs) examples."""
        n_inputs = self._sizes[0]
        table = self.run.examples(self._fold, self._next_rows(steps * self.batch_rows))
        if noise := self.run.settings.input_noise:
            normal = self._jitter.standard_normal((len(table), n_inputs), dtype=np.float32)
            table[:, :n_inputs] += noise * torch.from_numpy(normal).to(table)
        return table.view(steps, self.batch_rows, -1)

    def masks(self, steps: int) -> Tensor:
        """Return which hidden units are kept, as (steps, batch_rows, all hidden units)."""
        shape = (steps, self.batch_rows, sum(self._sizes[1:-1]))
        return torch.from_numpy(
            self._masks.random(shape, dtype=np.float32) >= self.run.settings.dropout
        )

    def _next_rows(self, count: int) -> np.ndarray:
        """Cut rows from a chain of shuffled epochs, so that every batch is full."""
        rows = self._fold.train_rows
        if self.batch_rows == len(rows):
            return np.tile(rows, count // len(rows))
        if count > len(self._queue):
            epochs = np.tile(rows, (ceil((count - len(self._queue)) / len(rows)), 1))
            shuffled = self._order.permuted(epochs, axis=1, out=epochs)
            self._queue = np.concatenate([self._queue, shuffled.ravel()])
        taken, self._queue = self._queue[:count], self._queue[count:]
        return taken
