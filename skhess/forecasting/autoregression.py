"""Each series' own linear autoregression, for all the series of a panel at once."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np

from skhess._utils.parallel import map_in_threads
from skhess._utils.sampling import chunks
from skhess.forecasting.envelope import feedback_limits, fit_envelope, local_limits
from skhess.forecasting.parts import SeriesChange
from skhess.regressor.ridge import fit_ridge, inverse_variance_weights
from skhess.regressor.stability import damping
from skhess.series.history import History, Origins, ranges

_MOST_LAGS = 53
_LATEST_WINDOWS = 1000
_FEWEST_WINDOWS, _FEWEST_FOR_RESIDUALS = 4, 10
_CHUNK_VALUES = 2**17


@dataclass(frozen=True)
class Autoregression:
    """Ridge regressions on windows less their mean; with regressors, on those and the mean too."""

    lags: int
    season: int
    #: (ids, targets, inputs + 1), with the intercept last.
    coefficients: np.ndarray
    #: (ids, targets, 2): a window's mean counts only within the range seen.
    level_range: np.ndarray
    #: Whether the fit leans to the median, and not the mean.
    robust: bool
    #: From `fit_envelope`, or None to feed forecasts back as they are.
    envelope: np.ndarray | None = None
    #: Whether it reads residuals. It then has no regressors, and NaN for series too short to fit.
    on_residuals: bool = False

    @classmethod
    def fit(
        cls,
        history: History,
        lags: int,
        season: int,
        *,
        robust: bool,
        bounded: bool,
        on_residuals: bool = False,
        n_jobs: int | None = None,
    ) -> Self:
        """Fit each series' latest windows."""
        fitted = _fit_all(history, lags, season, robust, on_residuals, n_jobs)
        envelope = fit_envelope(history) if bounded else None
        return cls(lags, season, *fitted, robust, envelope, on_residuals)

    def _refit(self, history: History) -> tuple[np.ndarray, np.ndarray]:
        return _fit_all(history, self.lags, self.season, self.robust, self.on_residuals)

    def held_out_paths(self, history: History, origins: Origins, steps: np.ndarray) -> np.ndarray:
        """Forecast from each third of the origins with fits that leave its stretch of time out."""
        positions, times = history.positions(origins), ranges(history.firsts, history.lengths)
        numbers = history.numbers[origins.series]
        coefficients, level_range = self.coefficients[numbers], self.level_range[numbers]
        for block in np.array_split(np.argsort(positions), 3):
            unseen = (positions[block].min() <= times) & (times <= positions[block].max())
            used = np.isin(history.row_numbers, numbers[block], kind="table")
            rest = replace(history, observed=history.observed & used & ~unseen)
            coefficients[block], level_range[block] = (
                each[numbers[block]] for each in self._refit(rest)
            )
        return self._roll(history, origins, steps, coefficients, level_range)

    @property
    def context(self) -> int:
        return 2 * max(self.lags, 6) if self.on_residuals else max(self.lags, self.season)

    def update(self, change: SeriesChange) -> Self:
        fitted = cache(lambda: self._refit(change.new))
        return replace(
            self,
            coefficients=change.carry(self.coefficients, lambda _: fitted()[0]),
            level_range=change.carry(self.level_range, lambda _: fitted()[1]),
            envelope=None if self.envelope is None else change.carry(self.envelope, fit_envelope),
        )

    def paths(self, history: History, origins: Origins, steps: np.ndarray) -> np.ndarray:
        numbers = history.numbers[origins.series]
        parameters = self.coefficients[numbers], self.level_range[numbers]
        return self._roll(history, origins, steps, *parameters)

    def _roll(
        self,
        history: History,
        origins: Origins,
        steps: np.ndarray,
        coefficients: np.ndarray,
        level_range: np.ndarray,
    ) -> np.ndarray:
        """Return paths, given each origin's own parameters."""
        lags, n_steps = self.lags, int(steps[-1])
        slopes, extra, intercept = np.split(coefficients, [lags, -1], axis=2)
        weights = slopes + (1 - slopes.sum(2, keepdims=True)) / lags  # on the window as it is
        path = np.empty((*slopes.shape[:2], lags + n_steps))
        path[..., :lags] = history.before(history.targets, origins, lags, self.season)
        forecasts = np.repeat(intercept, n_steps, axis=2)
        if extra.size:
            forecasts += extra[..., 1:] @ history.known_after(origins, n_steps, self.season).mT
        lows, highs = feedback_limits(self.envelope, history, origins, path[..., :lags], n_steps)
        for step in range(n_steps):
            window, value = path[..., step : step + lags], forecasts[..., step]
            value += np.vecdot(window, weights)
            if extra.size:
                value += extra[..., 0] * window.mean(2).clip(*np.moveaxis(level_range, -1, 0))
            path[..., lags + step] = np.minimum(
                np.maximum(value, lows[..., step]), highs[..., step]
            )
        if self.on_residuals:
            forecasts = forecasts.clip(*local_limits(history, origins, self.context // 2, n_steps))
        return forecasts.mT[:, steps - 1, :, None]


def own_lags(history: History, season: int, most: int) -> int:
    """Return a season and one more, or more where the series are long."""
    wanted = max(
        season + 1 if season < _MOST_LAGS else 0, min(np.median(history.lengths) // 20, 24), 2
    )
    return int(min(wanted, most))


def _fit_all(
    history: History,
    lags: int,
    season: int,
    robust: bool,
    on_residuals: bool,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return every series' coefficients and range of level."""
    n_ids, n_targets = history.schema.n_ids, len(history.schema.targets)
    n_inputs = lags
    known = history.known[:, :0] if on_residuals else history.known
    if known.size:
        n_inputs += 1 + known.shape[1]  # the level, and the regressors
    coefficients = np.zeros((n_ids, n_targets, n_inputs + 1))
    coefficients[..., lags - 1] = 1  # a series too short to fit repeats its last value,
    if season <= lags:  # or its last season
        coefficients[..., :lags] = np.eye(lags)[lags - season]
    if on_residuals:
        coefficients[:] = np.nan
    level_range = np.zeros((n_ids, n_targets, 2))

    counts = np.minimum(history.lengths - lags, _LATEST_WINDOWS)
    fewest = _FEWEST_FOR_RESIDUALS if on_residuals else _FEWEST_WINDOWS
    counts *= np.logical_or.reduceat(history.observed, history.starts)
    order = np.argsort(-counts, kind="stable")[: (counts >= fewest).sum()]
    per_series = counts.max(initial=1) * n_targets * coefficients.shape[2]
    # A chunk's series are of like length, and so need little padding.
    parts = [order[part] for part in chunks(len(order), _CHUNK_VALUES // per_series)]
    fit = partial(_fit_chunk, history, known, counts, lags, robust)
    for series, (fitted, levels, enough) in zip(
        parts, map_in_threads(fit, parts, n_jobs), strict=True
    ):
        numbers = history.numbers[series[enough]]
        coefficients[numbers], level_range[numbers] = fitted[enough], levels[enough]
    return coefficients, level_range


def _fit_chunk(
    history: History,
    known: np.ndarray,
    counts: np.ndarray,
    lags: int,
    robust: bool,
    series: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the series' coefficients and ranges of level, and which had rows enough."""
    counts = counts[series]
    back = np.arange(counts.max())
    rows = history.stops[series, None] - 1 - np.minimum(back, counts[:, None] - 1)
    present = (back < counts[:, None]) & history.observed[rows]
    view = np.lib.stride_tricks.sliding_window_view(history.targets, lags + 1, axis=0)
    windows = view[rows - lags].transpose(0, 2, 1, 3)  # (series, targets, rows, lags + 1)
    level = windows[..., :lags] @ np.full((lags, 1), 1 / lags)
    X, y = windows[..., :lags] - level, windows[..., lags:] - level

    variances = np.einsum("...l,...l->...", X, X)
    weights = inverse_variance_weights(variances + robust * y[..., 0] ** 2, present[:, None])

    units = np.ones((*X.shape[:2], 1, lags))
    known = known[rows]
    if known.size:  # one penalty serves all columns, so give these the lags' size
        extra = np.concatenate([level, np.repeat(known[:, None], X.shape[1], axis=1)], axis=3)
        sizes = (extra - extra[:, :, :1]).std(2, keepdims=True)
        extra_units = np.sqrt(np.mean(y**2, 2, keepdims=True)) / np.where(sizes > 0, sizes, np.inf)
        X, units = (
            np.concatenate([X, extra * extra_units], 3),
            np.concatenate([units, extra_units], 3),
        )
    ridge = fit_ridge(X, y, weights)
    factor = damping(ridge.coefficients[..., :lags, 0].reshape(-1, lags), np.full(lags, 1 / lags))
    coefficients = ridge.damped(factor.reshape(X.shape[:2]))[..., 0]
    coefficients[..., :-1] *= units[:, :, 0]
    levels = np.stack([level.min((2, 3)), level.max((2, 3))], -1)
    return coefficients, levels, present.sum(1) >= _FEWEST_WINDOWS
