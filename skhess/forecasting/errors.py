"""The distribution of forecast errors, as learned from held-out ones.

An error is modelled as (the series' volatility at the origin) x (a size for the step) x (a draw
from one shape), so that all the errors of all steps and series inform each quantile.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression

from skhess.forecasting.parts import Invert, SeriesChange
from skhess.series.history import History, Origins

#: The latest changes that a series' volatility is read from.
_LATEST_CHANGES = 24
_WEIGHT_OF_LATEST = 0.6
_FEWEST_ERRORS = 5
#: Errors grow as the step to this power: between a random walk's 1/2 and a wrong trend's 1.
_POWER_WITHOUT_EVIDENCE = 0.75
_SHAPE_LEVELS = np.linspace(0, 1, 1001)


@dataclass(frozen=True)
class Volatility:
    """A blend of a series' latest and its usual mean absolute change."""

    #: The steps that a change spans. A panel's series compare far better over a whole season.
    span: int
    #: (ids, targets)
    usual: np.ndarray

    @classmethod
    def fit(cls, history: History, season: int) -> "Volatility":
        span = season if history.is_panel and np.median(history.lengths) > 2 * season else 1
        changes = np.abs(history.targets - np.roll(history.targets, span, axis=0))
        changes[np.arange(len(changes)) < np.repeat(history.starts + span, history.lengths)] = 0
        counts = history.lengths - span
        own = np.add.reduceat(changes, history.starts) / np.maximum(counts, 1)[:, None]
        short = counts < 6
        if short.any() and not short.all():  # these get at least the others', relative to level
            levels = np.abs(history.targets[history.stops - 1])
            shares = own[~short] / np.maximum(levels, own + 1e-300)[~short]
            own[short] = np.maximum(own[short], levels[short] * np.median(shares, axis=0))
        usual = np.full((history.schema.n_ids, own.shape[1]), np.nan)
        usual[history.numbers] = own
        return cls(span, usual)

    def at(self, history: History, origins: Origins) -> np.ndarray:
        """Return (origins, 1, targets)."""
        span = self.span
        windows = history.before(history.targets, origins, _LATEST_CHANGES + span, span)
        counts = origins.rows - history.starts[origins.series] - span
        counts = counts.clip(0, _LATEST_CHANGES)[:, None]
        latest = np.abs(windows[..., span:] - windows[..., :-span]).sum(2) / np.maximum(counts, 1)
        usual = self.usual[history.numbers[origins.series]]
        usual = np.where(np.isnan(usual), latest, usual)  # a series that began after the fit
        return (usual + _WEIGHT_OF_LATEST * counts / _LATEST_CHANGES * (latest - usual))[:, None]


@dataclass(frozen=True)
class ErrorDistribution:
    """The central forecast plus an error. Its fields are None if no errors were measured."""

    season: int
    volatility: Volatility | None
    #: (steps, targets): the mean absolute error over the volatility, never falling with the step.
    sizes: np.ndarray | None
    #: (levels, targets): the quantiles of the errors over both.
    shape: np.ndarray | None

    @classmethod
    def fit(cls, scaled: np.ndarray, volatility: Volatility, season: int, n_rows: int) -> Self:
        """Learn from (origins, steps, targets) errors over the volatility; NaN where unknown."""
        counts = np.isfinite(scaled).all(2).sum(0)
        n_steps = int(np.append(counts < _FEWEST_ERRORS, True).argmax())
        if not n_steps:
            return cls(season, None, None, None)
        sizes, shapes = [], []
        for own in np.moveaxis(scaled[:, :n_steps], 2, 0):
            size = np.abs(own)
            size = np.nanmean(np.minimum(size, 10 * np.nanmean(size, 0)), 0)  # caps outliers
            size = isotonic_regression(size, weights=counts[:n_steps]).x
            draws = own / np.where(size > 0, size, np.inf)
            sizes.append(size)
            shapes.append(np.quantile(draws[np.isfinite(draws)], _SHAPE_LEVELS, method="weibull"))
        # The future differs from the past more than one held-out block from another: the more so
        # the farther ahead and the shorter the past.
        margin = 1.03 + 0.7 * np.sqrt(np.arange(1, n_steps + 1) / n_rows)
        return cls(season, volatility, (sizes * margin).T, np.array(shapes).T)

    @property
    def context(self) -> int:
        return self.season + _LATEST_CHANGES

    def point(
        self, paths: np.ndarray, history: History, origins: Origins, invert: Invert
    ) -> np.ndarray:
        return invert(paths)[..., 0]

    def quantiles(
        self, paths: np.ndarray, history: History, origins: Origins, levels: np.ndarray
    ) -> np.ndarray:
        if self.volatility is None or self.sizes is None or self.shape is None:
            raise ValueError(
                "The series is too short to hold out the five errors that intervals need. Give it "
                "more rows, or lower lags or horizon. A backtest also takes coverage=None."
            )
        shape = np.array([np.interp(levels, _SHAPE_LEVELS, column) for column in self.shape.T])
        sizes = self.volatility.at(history, origins) * _extended(self.sizes, paths.shape[1])
        return paths + sizes[..., None] * shape

    def update(self, change: SeriesChange) -> Self:
        if self.volatility is None:
            return self
        usual = np.where(change.sources[:, None] < 0, np.nan, self.volatility.usual[change.sources])
        return replace(self, volatility=replace(self.volatility, usual=usual))


def _extended(sizes: np.ndarray, steps: int) -> np.ndarray:
    """Past the steps measured, sizes go on growing as they did over the later half of those."""
    n_measured = len(sizes)
    power = np.full(sizes.shape[1], _POWER_WITHOUT_EVIDENCE)
    if n_measured >= 4:
        middle = n_measured // 2
        growth = (sizes[-1] + 1e-300) / (sizes[middle - 1] + 1e-300)
        measured = np.minimum(np.log(growth) / np.log(n_measured / middle), 1)
        power += (measured - power) * (1 - (4 / n_measured) ** 2)
    beyond = np.arange(n_measured + 1, steps + 1)[:, None] / n_measured
    return np.vstack([sizes[:steps], sizes[-1] * beyond**power])
