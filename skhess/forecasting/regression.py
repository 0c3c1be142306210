"""Robust regressions of series whose level wanders."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skhess._utils.sampling import chunks
from skhess.forecasting.bayes_ridge import Moments, Prior
from skhess.forecasting.outliers import find_wild, level_breaks, wild_thresholds
from skhess.series.filters import decayed_sum, ewma, fill_forward, last_seen, or_zero, ratio

_N_BLOCKS = 5
_VALUES_IN_CACHE = 2**16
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
        losses = np.zeros(len(_CORRELATIONS))
        for table in residuals:
            seen, departures = np.isfinite(table), or_zero(fill_forward(table))
            _remove_level(departures, half_life)
            for k, correlation in enumerate(_CORRELATIONS):
                errors = np.abs(_innovations(departures, correlation)) * seen
                losses[k] += seen.sum(1) @ np.log(ratio(errors.sum(1), seen.sum(1)) + 1e-12)
        return cls(half_life, _CORRELATIONS[losses.argmin()])


def _remove_level(values: np.ndarray, half_life: float) -> None:
    """Take from each value, in place, the exponential average of those before it."""
    level = decayed_sum(values[..., :-1], half_life)
    level /= decayed_sum(np.ones(level.shape[-1]), half_life)
    values[..., 1:] -= level
    values[..., 0] = 0


def _innovations(departures: np.ndarray, correlation: float) -> np.ndarray:
    """Return the one-step errors of an AR(1), along the last axis."""
    errors = np.empty(departures.shape)
    errors[..., :1] = 0
    np.multiply(departures[..., :-1], -correlation, out=errors[..., 1:])
    errors += departures
    return errors


class Design(NamedTuple):
    """A grid's columns, in terms that each have a penalty of their own."""

    #: (columns, times): the terms that all lines share.
    calendar: np.ndarray
    #: (lines, slots): each slot's place among those times.
    places: np.ndarray
    #: (lines, columns, slots)
    regressors: np.ndarray
    #: For each term, the effect that it belongs to and its number of columns.
    effects: list[str]
    sizes: list[int]

    def times(self, coefficients: np.ndarray, slots: slice = slice(None)) -> np.ndarray:
        shared, own = np.hsplit(coefficients, [len(self.calendar)])
        places = self.places[:, slots]
        first, last = places.min(), places.max()
        seasons = np.take_along_axis(shared @ self.calendar[:, first : last + 1], places - first, 1)
        return seasons + (own[:, None] @ self.regressors[..., slots])[:, 0]


class Regression:
    """Generalised least squares for a grid's lines. A last coefficient stands for the drift."""

    def __init__(
        self, values: np.ndarray, design: Design, half_life: float, memory: np.ndarray
    ) -> None:
        """`half_life` is that of the level, and `memory` that of each line's weights."""
        self.values, self.design, self._half_life = values, design, half_life
        n_lines, n_slots = values.shape
        age = last_seen(np.isfinite(values))[:, -1:] - np.arange(n_slots)
        self._recency = 0.5 ** (np.maximum(age, 0) / memory[:, None])
        self._recency[:, 0] = 0
        edges = np.arange(_N_BLOCKS + 1) * n_slots // _N_BLOCKS
        self._blocks = [slice(start, stop) for start, stop in pairwise(edges)]
        self._has_dropped_wild = False
        #: The design, the drift and the values, each less its level.
        self._table = np.empty((n_lines, sum(design.sizes) + 2, n_slots))
        self._kept = np.isfinite(values)
        self._fill_table(np.arange(n_lines))

    def block_moments(self, correlation: float) -> list[Moments]:
        if correlation not in self._moments:
            self._moments[correlation] = self._sum_blocks(correlation, self._kept * self._recency)
        return self._moments[correlation]

    def first_fit(self, correlation: float, prior: Prior) -> np.ndarray:
        """Return the coefficients under the variances that all series share."""
        moments = Moments.total(self.block_moments(correlation))
        return prior.coefficients(moments, prior.variances[prior.groups])

    def drop_wild(self, coefficients: np.ndarray) -> np.ndarray:
        """Leave wild values and breaks out from now on, and return the other residuals."""
        residuals = self._residuals(coefficients)
        thresholds = wild_thresholds(self.values, residuals)
        wild, _ = find_wild(residuals, thresholds)
        breaks = level_breaks(residuals, thresholds)
        wild[:, :-1] |= np.diff(breaks) != 0  # the two values before a break is believed
        wild[:, :-2] |= np.diff(breaks)[:, 1:] != 0
        self._kept, self.values = self._kept & ~wild, self.values - breaks
        self._has_dropped_wild = True
        if wild.any():
            self._fill_table(np.flatnonzero(wild.any(1)))
        return np.where(wild, np.nan, residuals - breaks)

    def solve(self, correlation: float, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients, and values from fits that held out their block of time."""
        parts = self._robust_moments(correlation, prior)
        whole = Moments.total(parts)
        variances = prior.own_variances(whole)
        coefficients = prior.coefficients(whole, variances)[:, :-1]
        fitted = self.design.times(coefficients)
        for block, part in zip(self._blocks, parts, strict=True):
            if block.start == block.stop:
                continue
            rest = Moments(whole.gram - part.gram, whole.count - part.count)
            held_out = self.design.times(prior.coefficients(rest, variances)[:, :-1], block)
            # The level is not the regression's to explain, so blocks must agree on it.
            offsets = (fitted[:, block] - held_out).mean(1, keepdims=True)
            fitted[:, block] = held_out + offsets
        return coefficients, fitted

    def _robust_moments(self, correlation: float, prior: Prior) -> list[Moments]:
        """Return each block's moments, with less weight on what a first fit misses widely."""
        if not self._has_dropped_wild:
            self.drop_wild(self.first_fit(correlation, prior))
        coefficients, weights = self.first_fit(correlation, prior), self._kept * self._recency
        fitted = (coefficients[:, None] @ self._table[:, :-1])[:, 0]
        jumps = _innovations(self._table[:, -1] - fitted, correlation)
        # An unusual stretch, such as a bad year, has no large jumps but at its ends.
        residuals = self._residuals(coefficients)
        departures = or_zero(residuals - ewma(residuals, self._half_life))
        weights = weights * _huber(jumps, weights) * _huber(departures, np.ones_like(weights)) ** 2
        return self._sum_blocks(correlation, weights)

    def _residuals(self, coefficients: np.ndarray) -> np.ndarray:
        return self.values - self.design.times(coefficients[:, :-1])

    def _fill_table(self, lines: np.ndarray) -> None:
        # A blank repeats the whole row before it, so that the regression still holds there.
        design, slots = self.design, last_seen(self._kept[lines])
        places, n_shared = design.places[lines[:, None], slots], len(design.calendar)
        for part in chunks(n_shared, _VALUES_IN_CACHE // slots.size):
            columns = design.calendar[part].take(places, axis=1)
            _remove_level(columns, self._half_life)
            self._table[lines, part] = columns.swapaxes(0, 1)
        own = np.empty((len(lines), self._table.shape[1] - n_shared, slots.shape[1]))
        own[:, :-2] = design.regressors[lines[:, None], :, slots].mT
        own[:, -2] = slots / self._half_life
        own[:, -1] = or_zero(self.values)[lines[:, None], slots]
        _remove_level(own, self._half_life)
        self._table[lines, n_shared:] = own
        self._moments: dict[float, list[Moments]] = {}

    def _sum_blocks(self, correlation: float, weights: np.ndarray) -> list[Moments]:
        moments = []
        for block in self._blocks:
            before = min(block.start, 1)  # the first error needs the slot before it
            table = _innovations(self._table[..., block.start - before : block.stop], correlation)
            moments.append(Moments.of(table[..., before:], weights[:, block]))
        return moments


def _huber(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sizes = np.abs(errors)
    limit = _HUBER * ratio((weights * sizes).sum(1), weights.sum(1))[:, None]
    return np.where(sizes > limit, ratio(limit, sizes), 1)
