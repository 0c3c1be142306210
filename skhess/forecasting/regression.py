"""Robust regressions of series whose level wanders."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from skhess.forecasting.bayes_ridge import Moments, Prior
from skhess.forecasting.outliers import find_wild, level_breaks, wild_thresholds
from skhess.series.filters import ewma, fill_forward, last_seen, or_zero, ratio

_N_BLOCKS = 5
#: Errors beyond this many mean absolute errors lose weight.
_HUBER = 2
_CORRELATIONS = (0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.97)


@dataclass(frozen=True)
class Noise:
    """What a regression leaves over: a wandering level, and an AR(1) around it."""

    half_life: float
    correlation: float

    @classmethod
    def fit(cls, residuals: list[np.ndarray], half_life: float) -> "Noise":
        """Choose the correlation that leaves the least absolute errors in (lines, slots) tables."""

        def loss(noise: Noise) -> float:
            total = 0.0
            for table in residuals:
                seen = np.isfinite(table)
                errors = np.abs(noise.whiten(or_zero(fill_forward(table)))) * seen
                total += seen.sum(1) @ np.log(ratio(errors.sum(1), seen.sum(1)) + 1e-12)
            return total

        return min((cls(half_life, correlation) for correlation in _CORRELATIONS), key=loss)

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """Return the one-step errors of such noise, along the last axis."""
        denominator = [1, -(0.5 ** (1 / self.half_life))]
        level = lfilter([1], denominator, values)
        level /= lfilter([1], denominator, np.ones(values.shape[-1]))
        errors = np.zeros_like(level)
        np.subtract(values[..., 1:], level[..., :-1], out=errors[..., 1:])
        errors[..., 1:] -= self.correlation * errors[..., :-1]
        return errors


class Design(NamedTuple):
    """A grid's columns, in terms that each have a penalty of their own."""

    #: (columns, lines, slots)
    columns: np.ndarray
    #: For each term, the effect that it belongs to and its number of columns.
    effects: list[str]
    sizes: list[int]

    def times(self, coefficients: np.ndarray, slots: slice = slice(None)) -> np.ndarray:
        return (coefficients[:, None] @ self.columns[..., slots].swapaxes(0, 1))[:, 0]


class Regression:
    """Generalised least squares for a grid's lines. A last coefficient stands for the drift."""

    def __init__(self, values: np.ndarray, design: Design, memory: np.ndarray) -> None:
        """`memory` is the half-life of each line's weights."""
        self.values, self.design = values, design
        seen = np.isfinite(values)
        age = last_seen(seen)[:, -1:] - np.arange(values.shape[1])
        self._recency = 0.5 ** (np.maximum(age, 0) / memory[:, None])
        self._wild = np.zeros_like(seen)
        edges = np.arange(_N_BLOCKS + 1) * values.shape[1] // _N_BLOCKS
        self._blocks = [slice(start, stop) for start, stop in pairwise(edges)]

    def block_moments(self, noise: Noise) -> list[Moments]:
        table, weights = self._table(noise)
        return [Moments.of(table[..., block], weights[:, block]) for block in self._blocks]

    def drop_wild(self, coefficients: np.ndarray) -> np.ndarray:
        """Leave wild values and breaks out from now on, and return the other residuals."""
        residuals = self._residuals(coefficients)
        thresholds = wild_thresholds(self.values, residuals)
        wild, _ = find_wild(residuals, thresholds)
        breaks = level_breaks(residuals, thresholds)
        wild[:, :-1] |= np.diff(breaks) != 0  # the two values before a break is believed
        wild[:, :-2] |= np.diff(breaks)[:, 1:] != 0
        self._wild, self.values = self._wild | wild, self.values - breaks
        return np.where(self._wild, np.nan, residuals - breaks)

    def solve(self, noise: Noise, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients, and values from fits that held out their block of time."""
        parts = self._robust_moments(noise, prior)
        whole = Moments.total(parts)
        variances = prior.own_variances(whole)
        coefficients = prior.coefficients(whole, variances)[:, :-1]
        fitted = self.design.times(coefficients)
        for block, part in zip(self._blocks, parts, strict=True):
            rest = Moments(whole.gram - part.gram, whole.count - part.count)
            held_out = self.design.times(prior.coefficients(rest, variances)[:, :-1], block)
            # The level is not the regression's to explain, so blocks must agree on it.
            offsets = (fitted[:, block] - held_out).sum(1, keepdims=True)
            fitted[:, block] = held_out + offsets / max(held_out.shape[1], 1)
        return coefficients, fitted

    def _robust_moments(self, noise: Noise, prior: Prior) -> list[Moments]:
        """Return each block's moments, with less weight on what a first fit misses widely."""
        table, weights = self._table(noise)
        coefficients = prior.coefficients(Moments.of(table, weights))
        self.drop_wild(coefficients)
        if self._wild.any():
            table, weights = self._table(noise)
            coefficients = prior.coefficients(Moments.of(table, weights))
        jumps = table[:, -1] - (coefficients[:, None] @ table[:, :-1])[:, 0]
        # An unusual stretch, such as a bad year, has no large jumps but at its ends.
        residuals = self._residuals(coefficients)
        departures = or_zero(residuals - ewma(residuals, noise.half_life))
        weights = weights * _huber(jumps, weights) * _huber(departures, np.ones_like(weights)) ** 2
        return [Moments.of(table[..., block], weights[:, block]) for block in self._blocks]

    def _residuals(self, coefficients: np.ndarray) -> np.ndarray:
        return self.values - self.design.times(coefficients[:, :-1])

    def _table(self, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        """Return the whitened (lines, columns + 2, slots), and the slots' weights."""
        seen = np.isfinite(self.values) & ~self._wild
        drift = np.broadcast_to(np.arange(seen.shape[1]) / noise.half_life, seen.shape)
        table = np.concatenate([self.design.columns, [drift, or_zero(self.values)]])
        # A blank repeats the whole row before it, so that the regression still holds there.
        lines, slots = np.nonzero(~seen)
        table[:, lines, slots] = table[:, lines, last_seen(seen)[lines, slots]]
        weights = seen * self._recency
        weights[:, 0] = 0
        return noise.whiten(table).swapaxes(0, 1), weights


def _huber(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sizes = np.abs(errors)
    limit = _HUBER * ratio((weights * sizes).sum(1), weights.sum(1))[:, None]
    return np.where(sizes > limit, ratio(limit, sizes), 1)
