"""Each series' own linear autoregression, for all the series of a panel at once."""

from dataclasses import dataclass

import numpy as np

from skhess.sampling import chunks
from skhess.series.history import History, Origins
from skhess.table.ridge import calm_weights, fit_ridge
from skhess.table.stability import damping

_MOST_LAGS = 53
_LATEST_WINDOWS = 1000
_FEWEST_WINDOWS = 4
_CHUNK_VALUES = 2**17


@dataclass(frozen=True)
class LocalModels:
    """Ridge regressions on windows less their mean; with regressors, on those and the mean too."""

    lags: int
    season: int
    #: (ids, targets, inputs + 1), with the intercept last.
    coefficients: np.ndarray
    #: (2, ids, targets): a window's mean counts only within the range seen.
    level_range: np.ndarray

    def forecast(self, history: History, origins: Origins, steps: int) -> np.ndarray:
        """Return (origins, steps, targets)."""
        lags, numbers = self.lags, history.numbers[origins.series]
        slopes, extra, intercept = np.split(self.coefficients[numbers], [lags, -1], axis=2)
        low, high = self.level_range[:, numbers]
        path = np.empty((*slopes.shape[:2], lags + steps))
        path[..., :lags] = history.before(history.targets, origins, lags, self.season)
        path[..., lags:] = intercept
        if extra.size:
            path[..., lags:] += extra[..., 1:] @ history.known_after(origins, steps, self.season).mT
        for step in range(steps):
            window = path[..., step : step + lags]
            level = window.mean(2)
            value = level + np.einsum("ntl,ntl->nt", window - level[..., None], slopes)
            path[..., lags + step] += value + (
                extra[..., 0] * level.clip(low, high) if extra.size else 0
            )
        return path[..., lags:].mT


def local_lags(history: History, season: int, most: int) -> int:
    """Return a season and one more, or more where the series are long."""
    wanted = max(
        season + 1 if season < _MOST_LAGS else 0, min(np.median(history.lengths) // 20, 24), 2
    )
    return int(min(wanted, most))


def fit_local(history: History, lags: int, season: int, *, robust: bool) -> LocalModels:
    """Fit each series' latest windows. A `robust` fit leans to the median, not the mean."""
    n_ids, n_targets = history.schema.n_ids, len(history.schema.targets)
    n_known = history.known.shape[1]
    coefficients = np.zeros((n_ids, n_targets, lags + (n_known and n_known + 1) + 1))
    coefficients[..., lags - 1] = 1  # a series too short to fit repeats its last value,
    if season <= lags:  # or its last season
        coefficients[..., :lags] = np.eye(lags)[lags - season]
    level_range = np.zeros((2, n_ids, n_targets))

    counts = np.minimum(history.lengths - lags, _LATEST_WINDOWS)
    order = np.argsort(-counts, kind="stable")[: (counts >= _FEWEST_WINDOWS).sum()]
    per_series = counts.max(initial=1) * n_targets * coefficients.shape[2]
    for part in chunks(len(order), _CHUNK_VALUES // per_series):  # of like length: little padding
        series = order[part]
        fitted, levels, enough = _fit_chunk(history, series, counts[series], lags, robust)
        numbers = history.numbers[series[enough]]
        coefficients[numbers], level_range[:, numbers] = fitted[enough], levels[:, enough]
    return LocalModels(lags, season, coefficients, level_range)


def _fit_chunk(
    history: History, series: np.ndarray, counts: np.ndarray, lags: int, robust: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the series' coefficients and ranges of level, and which had rows enough."""
    back = np.arange(counts.max())
    rows = history.stops[series, None] - 1 - np.minimum(back, counts[:, None] - 1)
    present = (back < counts[:, None]) & history.observed[rows]
    view = np.lib.stride_tricks.sliding_window_view(history.targets, lags + 1, axis=0)
    windows = view[rows - lags].transpose(0, 2, 1, 3)  # (series, targets, rows, lags + 1)
    level = windows[..., :lags] @ np.full((lags, 1), 1 / lags)
    X, y = windows[..., :lags] - level, windows[..., lags:] - level

    swings = np.einsum("...l,...l->...", X, X)
    weights = calm_weights(swings + robust * y[..., 0] ** 2, present[:, None])

    units = np.ones((*X.shape[:2], 1, lags))
    known = history.known[rows]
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
    levels = np.array([level.min((2, 3)), level.max((2, 3))])
    return coefficients, levels, present.sum(1) >= _FEWEST_WINDOWS
