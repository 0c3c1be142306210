"""A whole distribution from the quantiles that the step networks give.

Between their levels, and beyond the outermost, the quantile function is linear in the log odds of
the level. That gives exponential tails on the members' scale.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logit

from skhess.forecasting.combination import interpolation, mean_by_step
from skhess.forecasting.intermittent import MOST_ROWS, Intermittence, intermittence
from skhess.forecasting.parts import Invert, SeriesChange
from skhess.forecasting.step_networks import LEVELS
from skhess.series.filters import ratio
from skhess.series.history import History, Origins

#: A step past the horizon calibrates the quantiles only if the series spans it this many times.
_FEWEST_SPANS = 50
_MIDDLE = len(LEVELS) // 2
#: Each quantile stands for the levels that are nearest to its own.
_MASSES = np.diff([0, *np.convolve(LEVELS, [0.5, 0.5], "valid"), 1])


@dataclass(frozen=True)
class QuantileDistribution:
    """Stretches the quantiles about the combined median, as far as held-out errors call for."""

    #: The steps at which errors were measured.
    steps: np.ndarray
    #: (steps, targets): the combination's error over that of the networks alone, with a margin.
    sizes: np.ndarray
    #: By level.
    stretches: np.ndarray
    #: Whether the point forecast is the median, and not the mean.
    median: bool = False

    context = MOST_ROWS

    @classmethod
    def fit(
        cls,
        own_errors: np.ndarray,
        errors: np.ndarray,
        offsets: np.ndarray,
        steps: np.ndarray,
        length: float,
        horizon: int,
    ) -> Self:
        """Learn from the networks' and the combination's (origins, steps, targets) errors.

        `offsets` are the networks' quantiles less their median, and `length` that of the series.
        """
        own, combined = (mean_by_step(np.abs(each), steps) for each in (own_errors, errors))
        sizes = np.where(own > 0, ratio(combined, own), 1)
        # Far steps overlap so much that their few independent errors would only add noise.
        known = np.isfinite(errors) & (steps <= max(horizon, length / _FEWEST_SPANS))[:, None]
        offsets = (offsets * sizes[..., None])[known]
        stretches = [
            _stretch(errors[known], offsets[:, [k, -1 - k]], LEVELS[k]) for k in range(_MIDDLE)
        ]
        both = np.array([*stretches, 1, *stretches[::-1]])
        # The future differs from the past more than one held-out block from another.
        margin = 1 + 0.15 * np.sqrt(steps / length)
        return cls(steps, sizes * margin[:, None], both)

    def update(self, change: SeriesChange) -> Self:
        return self

    def point(
        self, paths: np.ndarray, history: History, origins: Origins, invert: Invert
    ) -> np.ndarray:
        if self.median:
            return invert(self.quantiles(paths, history, origins, np.array([0.5])))[..., 0]
        sparse = intermittence(history, origins)
        mean = mean_of(invert(self._calibrated(paths, history, origins, sparse)))
        if not sparse.weight.any():
            return mean
        zero = _zero(paths, history, origins)
        size = ratio(sparse.level[..., None] - zero, sparse.chance[..., None])
        masses = np.stack([1 - sparse.chance, sparse.chance], axis=-1)
        rate = np.sum(masses * invert(np.concatenate([zero, zero + size], axis=-1)), axis=-1)
        return mean + sparse.weight * (rate - mean)

    def quantiles(
        self, paths: np.ndarray, history: History, origins: Origins, levels: np.ndarray
    ) -> np.ndarray:
        knots, wanted = logit(LEVELS), logit(levels)
        below = np.searchsorted(knots, wanted).clip(1, len(knots) - 1) - 1
        share = (wanted - knots[below]) / np.diff(knots)[below]
        values = self._calibrated(paths, history, origins, intermittence(history, origins))
        return values[..., below] + share * (values[..., below + 1] - values[..., below])

    def stretched(self, paths: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return the quantiles at LEVELS, as calibrated for these steps."""
        sizes = interpolation(steps, self.steps).T @ self.sizes
        offsets = (paths[..., 1:] - paths[..., :1]) * (sizes[..., None] * self.stretches)
        return paths[..., :1] + offsets

    def _calibrated(
        self, paths: np.ndarray, history: History, origins: Origins, sparse: Intermittence
    ) -> np.ndarray:
        quantiles = self.stretched(paths, np.arange(1, paths.shape[1] + 1))
        if sparse.weight.any():  # the levels well below the chance of no demand are at zero
            empty = ((1 - sparse.chance[..., None] - LEVELS) / 0.15).clip(0, 1)
            # The weight counts for more at the lowest levels, which are zero in any case.
            pull = np.minimum(sparse.weight[..., None] / (2 * np.array(LEVELS)), 1)
            quantiles += pull * empty * (_zero(paths, history, origins) - quantiles)
        return np.sort(quantiles, axis=-1)


def mean_of(quantiles: np.ndarray) -> np.ndarray:
    """Integrate quantiles at LEVELS."""
    return quantiles @ _MASSES


def _zero(paths: np.ndarray, history: History, origins: Origins) -> np.ndarray:
    """Return the paths that stand for a value of zero."""
    return -history.explained[origins.rows_at(np.arange(1, paths.shape[1] + 1)), :, None]


def _stretch(errors: np.ndarray, bounds: np.ndarray, level: float) -> float:
    """Return the factor for the (rows, 2) lower and upper offsets of least pinball loss."""
    widths = np.abs(bounds).sum(1)
    side = np.abs(np.where(errors < 0, bounds[:, 0], bounds[:, 1]))
    if len(errors) < 10 or not (side > 0).any():
        return 1.0
    needed, weights = ratio(np.abs(errors), side), ratio(side, widths)
    order = np.argsort(-needed)
    outside = np.searchsorted(np.cumsum(weights[order]), level * np.count_nonzero(widths))
    return float(needed[order[min(int(outside), len(order) - 1)]])
