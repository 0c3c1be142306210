"""Early stopping, with the history of training and the test for divergence."""

from dataclasses import dataclass
from math import ceil, isfinite

import numpy as np
import torch
from torch import Tensor

from skhess._utils.sampling import evenly_spaced
from skhess.network.architecture import evaluate, split_biases
from skhess.network.run import Run

#: A run ends when it has gone on for as long again as it took to reach its best, and this more.
PATIENCE = 300
#: A training loss this many times the initial one has diverged, even while it is finite.
_DIVERGED = 1e4


@dataclass(frozen=True)
class Outcome:
    """The weights that a run kept, and how it came to them."""

    weights: Tensor
    initial_weights: Tensor
    step: int
    history: list[dict[str, float]]
    #: From 0 to 1: the factor for the networks' output that their held-out gain supports.
    shrinkage: float


def next_checkpoint(step: int, least: int) -> int:
    """Space checkpoints by a fifth of the steps so far, whatever the run's length."""
    return step + max(least, step // 50 * 10)


class EarlyStopping:
    """Scores one run at its checkpoints, keeps its best weights, and decides when it ends."""

    def __init__(self, run: Run, initial_weights: Tensor) -> None:
        self.run, self._initial = run, initial_weights
        n_rows = run.settings.rows_scored
        self._train = self._sample([f.train_rows for f in run.folds], n_rows // 8)
        self._held_out = self._sample([f.held_out_rows for f in run.folds], n_rows)
        self._history: list[dict[str, float]] = []
        self._best = (np.inf, 0, initial_weights)
        self.pending = set(run.lengths)
        self.outcomes: dict[int, Outcome | ValueError] = {}

    def next_stop(self, step: int) -> int:
        """Return the next step, checkpoints aside, at which it must see the weights."""
        interval = self.run.settings.eigenvalue_interval or max(self.pending)
        return min(*self.pending, (step // interval + 1) * interval)

    def check(self, step: int, weights: Tensor, *, scheduled: bool) -> None:
        """Take note of the weights at a scheduled checkpoint, or at the end of some length."""
        interval = self.run.settings.eigenvalue_interval
        takes_eigenvalue = interval is not None and step % interval == 0
        if not (scheduled or takes_eigenvalue or step in self.pending):
            return
        record = {"step": step, **self._losses(weights)}
        history = [*self._history, record]
        loss = record["train_loss"]
        if not isfinite(loss) or loss > _DIVERGED * max(history[0]["train_loss"], 1):
            self._finish(
                self.pending if scheduled else self.pending & {step}, self._divergence(step, loss)
            )
            return
        if self.run.measure:
            record |= self.run.measure(weights, self._initial)
        if takes_eigenvalue and self.run.top_eigenvalue:
            record["top_eigenvalue"], self._history = self.run.top_eigenvalue(weights), history

        best = self._best
        if self.run.stop_on is None:
            best = (0, step, weights.clone() if step in self.pending else weights)
        elif record[self.run.stop_on] < best[0]:
            best = (record[self.run.stop_on], step, weights.clone())
        if scheduled:  # the end of a short run must not steer the longer ones
            self._history, self._best = history, best
        exhausted = scheduled and step >= 2 * best[1] + PATIENCE
        ending = self.pending if exhausted else self.pending & {step}
        if ending:
            _, kept_step, kept = best
            self._finish(
                ending, Outcome(kept, self._initial, kept_step, history, self._shrinkage(kept))
            )

    def _shrinkage(self, weights: Tensor) -> float:
        """Return t² / (t² + 3), for the t-statistic of the held-out gain over a zero output."""
        if not self._held_out or not self.run.fits_residual:
            return 1.0
        inputs, residuals = self._held_out
        without = self._errors(torch.zeros_like(weights), inputs, residuals)
        gains = (without - self._errors(weights, inputs, residuals)).mean(-1)
        signal = gains.mean().clamp(min=0).item() ** 2
        if signal == 0:
            return 0.0
        return signal / (signal + 3 * gains.var(correction=0).item() / gains.numel())

    def _finish(self, lengths: set[int], outcome: Outcome | ValueError) -> None:
        self.outcomes |= dict.fromkeys(lengths, outcome)
        self.pending = self.pending - lengths

    def _divergence(self, step: int, loss: float) -> ValueError:
        return ValueError(
            f"Training diverged: the loss was {loss:.3g} at step {step}. Lower learning_rate "
            f"(now {self.run.settings.learning_rate:g}), and leave scaling on."
        )

    def _sample(self, rows: list[np.ndarray], most: int) -> tuple[Tensor, ...]:
        """Return (inputs, targets), with as many rows for each network; () if there are none."""
        count = min(ceil(most / len(rows)), *map(len, rows))
        if not count:
            return ()
        n_inputs = self.run.architecture.sizes[0]
        table = torch.stack(
            [
                self.run.examples(fold, own[evenly_spaced(len(own), count)])
                for fold, own in zip(self.run.folds, rows, strict=True)
            ]
        )
        return table[..., :n_inputs], table[..., n_inputs + 1 :]

    def _errors(self, weights: Tensor, inputs: Tensor, targets: Tensor) -> Tensor:
        architecture = self.run.architecture
        layers = split_biases(architecture.layers(weights))
        outputs = evaluate(layers, architecture.activation, inputs)
        return self.run.settings.loss.value(outputs, targets)

    def _losses(self, weights: Tensor) -> dict[str, float]:
        losses = {"train_loss": self._errors(weights, *self._train).mean().item(), "penalty": 0.0}
        if self.run.settings.alpha:
            layers = self.run.architecture.layers(weights)
            squares = sum(layer[:, :-1].square().sum().item() for layer in layers)
            losses["penalty"] = self.run.settings.alpha * squares / len(weights)
        if self._held_out:
            losses["validation_loss"] = self._errors(weights, *self._held_out).mean().item()
        return losses
