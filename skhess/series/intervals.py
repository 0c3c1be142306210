"""The distribution of forecast errors, as learned from held-out ones.

An error is modelled as (the series' volatility at the origin) x (a size for the step) x (a draw
from one shape), so that all the errors of all steps and series inform each quantile.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from skhess.series.history import History, Origins

#: The latest values that a series' volatility is read from.
VOLATILITY_WINDOW = 25
_WEIGHT_OF_LATEST = 0.7
_FEWEST_ERRORS = 5
#: Errors grow as the step to this power: between a random walk's 1/2 and a wrong trend's 1.
_POWER_WITHOUT_EVIDENCE = 0.75
_SHAPE_LEVELS = np.linspace(0, 1, 1001)


@dataclass(frozen=True)
class ErrorModel:
    #: (ids, targets): each series' mean absolute change.
    usual_change: np.ndarray
    #: (steps, targets): the mean absolute error over the volatility, never falling with the step.
    sizes: np.ndarray
    #: (levels, targets): the quantiles of the errors over both.
    shape: np.ndarray

    def offsets(
        self, history: History, origins: Origins, steps: int, levels: np.ndarray
    ) -> np.ndarray:
        """Return the errors' quantiles, as (origins, steps, targets, levels)."""
        shape = np.array([np.interp(levels, _SHAPE_LEVELS, column) for column in self.shape.T])
        scale = volatility(history, origins, self.usual_change)[:, None] * self._sizes(steps)
        return scale[..., None] * shape

    def _sizes(self, steps: int) -> np.ndarray:
        """Past the steps measured, sizes go on growing as they did over the later half of those."""
        n_measured = len(self.sizes)
        power = np.full(self.sizes.shape[1], _POWER_WITHOUT_EVIDENCE)
        if n_measured >= 4:
            middle = n_measured // 2
            growth = (self.sizes[-1] + 1e-300) / (self.sizes[middle - 1] + 1e-300)
            measured = np.minimum(np.log(growth) / np.log(n_measured / middle), 1)
            power += (measured - power) * (1 - (4 / n_measured) ** 2)
        beyond = np.arange(n_measured + 1, steps + 1)[:, None] / n_measured
        return np.vstack([self.sizes[:steps], self.sizes[-1] * beyond**power])


def usual_changes(history: History) -> np.ndarray:
    """Return (ids, targets). A series too short to tell gets the others', relative to its level."""
    changes = np.abs(np.diff(history.targets, axis=0, prepend=history.targets[:1]))
    changes[history.starts] = 0
    own = np.add.reduceat(changes, history.starts) / np.maximum(history.lengths - 1, 1)[:, None]
    levels = np.abs(history.targets[history.stops - 1])
    short = history.lengths < 3
    if short.any() and not short.all():
        own[short] = levels[short] * np.median(
            own[~short] / np.maximum(levels, own + 1e-300)[~short], 0
        )
    usual = np.full((history.schema.n_ids, own.shape[1]), np.nan)
    usual[history.numbers] = own
    return usual


def volatility(history: History, origins: Origins, usual_change: np.ndarray) -> np.ndarray:
    """Return (origins, targets): a blend of the latest and the usual mean absolute change."""
    windows = history.before(history.targets, origins, VOLATILITY_WINDOW)
    n_changes = np.minimum(origins.rows - history.starts[origins.series], VOLATILITY_WINDOW) - 1
    latest = np.abs(np.diff(windows)).sum(2) / np.maximum(n_changes, 1)[:, None]
    usual = usual_change[history.numbers[origins.series]]
    usual = np.where(np.isnan(usual), latest, usual)  # a series that began after the fit
    return usual + _WEIGHT_OF_LATEST * (latest - usual) * (n_changes > 0)[:, None]


def fit_errors(
    history: History, origins: Origins, errors: np.ndarray, usual_change: np.ndarray
) -> ErrorModel | None:
    """Learn from (origins, steps, targets) errors, NaN where unknown. None if they are too few."""
    counts = np.isfinite(errors).all(2).sum(0)
    n_steps = int(np.append(counts < _FEWEST_ERRORS, True).argmax())
    if not n_steps:
        return None
    scale = volatility(history, origins, usual_change)[:, None]
    scaled = errors[:, :n_steps] / np.where(scale > 0, scale, np.inf)
    sizes, shapes = [], []
    for own in np.moveaxis(scaled, 2, 0):
        # Cut off, so that the few wildest errors do not set a step's size.
        size = np.abs(own)
        size = np.nanmean(np.minimum(size, 10 * np.nanmean(size, 0)), 0)
        size = isotonic_regression(size, weights=counts[:n_steps]).x
        draws = own / np.where(size > 0, size, np.inf)
        sizes.append(size)
        shapes.append(np.quantile(draws[np.isfinite(draws)], _SHAPE_LEVELS, method="weibull"))
    return ErrorModel(usual_change, np.array(sizes).T, np.array(shapes).T)
