"""The Box-Cox transform, and the choice of its power."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import boxcox, inv_boxcox

from skhess.forecasting.parts import SeriesChange
from skhess.series.filters import blank_mean, or_zero, ratio
from skhess.series.grid import grids
from skhess.series.history import History, Origins

#: Added to values over their series' mean, so that a zero has a logarithm.
_SHIFT = 0.05
#: Past this many times a series' largest value the transform is linear, so nothing explodes.
_TOP = 2
#: The power takes out this share of the spread's growth. It takes all only where that is
#: beyond doubt, since too low a power overrates low values.
_STRENGTH = 0.8


@dataclass(frozen=True)
class BoxCox:
    """Divides each series by its mean size, and takes a power, so that its spread is even.

    A series with negative values, or mostly zeros, is only divided. If one turns negative later,
    the transform goes on along its tangent at zero.
    """

    power: float
    #: (ids, targets, 3): each series' mean size, its power, and where the curve turns linear.
    parameters: np.ndarray

    @classmethod
    def fit(cls, history: History, power: float) -> Self:
        return cls(power, _parameters(history, power))

    def update(self, change: SeriesChange) -> Self:
        fit = partial(_parameters, power=self.power)
        return replace(self, parameters=change.carry(self.parameters, fit))

    def apply(self, history: History) -> History:
        return history.with_targets(self.forward(history.targets, history.row_numbers))

    def invert(
        self, paths: np.ndarray, history: History, origins: Origins, steps: np.ndarray
    ) -> np.ndarray:
        numbers = history.numbers[origins.series, None]
        return np.moveaxis(self.backward(np.moveaxis(paths, -1, 0), numbers), 0, -1)

    def forward(self, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Transform (..., targets) values of the series with these (...) numbers."""
        size, power, top = np.moveaxis(self.parameters[numbers], -1, 0)
        values = values / size
        if self.power == 1:
            return values
        inside = values.clip(0, top)
        curved = boxcox(inside + _SHIFT, power) - boxcox(_SHIFT, power)
        return curved + (values - inside) * (inside + _SHIFT) ** (power - 1)

    def backward(self, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        size, power, top = np.moveaxis(self.parameters[numbers], -1, 0)
        if self.power == 1:
            return values * size
        inside, shifted = _nearest_on_curve(values, power, top)
        curved = np.where(inside > 0, shifted - _SHIFT, 0)
        return size * (curved + (values - inside) * shifted ** (1 - power))

    def slope(self, values: np.ndarray, numbers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the inverse's derivative at transformed values, over the series' size."""
        _, power, top = self.parameters[numbers, targets].T
        return _nearest_on_curve(values, power, top)[1] ** (1 - power)


def _nearest_on_curve(
    values: np.ndarray, power: np.ndarray, top: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Clip transformed values to the curved part. Also return their inverse, still shifted."""
    zero = boxcox(_SHIFT, power)
    inside = values.clip(0, boxcox(top + _SHIFT, power) - zero)
    return inside, inv_boxcox(inside + zero, power)


def _parameters(history: History, power: float) -> np.ndarray:
    latest = history.tail(np.maximum(history.lengths // 4, 12))
    overall, sizes = (
        np.add.reduceat(np.abs(each.targets), each.starts) / each.lengths[:, None]
        for each in (history, latest)
    )
    sizes = np.maximum(sizes, overall / 10)
    zeros = np.add.reduceat(1.0 * (history.targets == 0), history.starts) / history.lengths[:, None]
    lowest = np.minimum.reduceat(history.targets, history.starts)
    parameters = np.ones((history.schema.n_ids, history.n_targets, 3))
    parameters[history.numbers, :, 0] = np.where(sizes > 0, sizes, 1)
    parameters[history.numbers, :, 1] = np.where((lowest < 0) | (zeros > 0.5), 1, power)
    highest = np.maximum.reduceat(np.abs(history.targets), history.starts)
    parameters[history.numbers, :, 2] = _TOP * ratio(highest, sizes)
    return parameters


def choose_power(history: History, season: int) -> float:
    """Return a power from 1, for an even spread, down to 0 as the spread grows with the level.

    The slope of log spread on log level is taken over blocks of a season, within each series.
    """
    width = season * -(-7 // season)
    products = squares = spreads = 0.0
    for grid in grids(history):
        values = grid.observed()
        values = values[~(values < 0).any(1), : values.shape[1] // width * width]
        if not values.size:
            continue
        blocks = values.reshape(len(values), -1, width)
        whole = np.isfinite(blocks).mean(2) > 0.7
        level, spread = blank_mean(blocks, 2), blank_mean(np.abs(np.diff(blocks)), 2)
        level, spread = (
            np.where(whole, np.log(each + _SHIFT * blank_mean(each, 1)[:, None] + 1e-300), np.nan)
            for each in (level, spread)
        )
        level, spread = (or_zero(each - blank_mean(each, 1)[:, None]) for each in (level, spread))
        products += np.sum(level * spread)
        squares += np.sum(level**2)
        spreads += np.sum(spread**2)
    slope = products / (squares + 1e-9)
    strength = _STRENGTH + (1 - _STRENGTH) * (slope * products / (spreads + 1e-9)) ** 4
    return float(np.clip(1 - strength * slope, 0, 1))
