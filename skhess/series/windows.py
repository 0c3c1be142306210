"""Cut series into windows of lagged values, and the targets that follow them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skhess._utils.arguments import integer
from skhess._utils.limits import require_memory
from skhess.series.history import History, Origins, ranges
from skhess.series.reading import read_history
from skhess.series.spec import WindowSpec


def make_windows(
    y: Any, lags: int, *, horizon: int = 1, exog: Any = None, past_exog: Any = None
) -> tuple[pd.DataFrame, Any]:
    """Turn series into a table on which any regressor can learn to forecast.

    Parameters
    ----------
    y : Series, DataFrame or array-like
        One series; a frame of series to forecast jointly; or a panel, indexed by (series, time).
    lags : int
        The past values in each row.
    horizon : int, default=1
        The consecutive values to predict from each row.
    exog : Series, DataFrame or array-like, optional
        Regressors known in advance. A row gets them at its targets' own times.
    past_exog : Series, DataFrame or array-like, optional
        Regressors known only afterwards. A row gets their lags.

    Returns
    -------
    X : DataFrame
        The columns ``y_lag3, y_lag2, y_lag1``, the lags of `past_exog`, and `exog`, indexed by the
        first target's time. Rows are in order of time, in a panel too, so that a
        ``TimeSeriesSplit`` never trains on the future.
    y : Series or DataFrame
        The targets: a Series if each row has just one.

    Examples
    --------
    >>> from skhess import make_windows
    >>> X, y = make_windows([1, 1, 2, 3], lags=2)
    >>> X.assign(target=y)
       y_lag2  y_lag1  target
    2     1.0     1.0     2.0
    3     1.0     2.0     3.0
    """
    lags, horizon = integer("lags", lags), integer("horizon", horizon)
    return cut_windows(read_history(y, exog, past_exog), lags, horizon).frames()


@dataclass(frozen=True)
class Windows:
    """A history's usable windows, in order of time. Their values are gathered only on request."""

    history: History
    lags: int
    horizon: int
    season: int
    #: The history's row of each window's first target.
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def origins(self, which: np.ndarray | slice = slice(None)) -> Origins:
        return self.history.origins(self.rows[which])

    @cached_property
    def times(self) -> np.ndarray:
        return self.history.positions(self.origins())

    def take(self, which: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        history, origins = self.history, self.origins(which)
        X = as_rows(
            history.before(history.lagged, origins, self.lags, self.season),
            history.known_after(origins, self.horizon),
        )
        y = history.targets[origins.rows[:, None] + np.arange(self.horizon)]
        return X, y.reshape(len(X), -1)

    @cached_property
    def spec(self) -> WindowSpec:
        return self.history.window_spec(self.lags, self.horizon)

    def frames(self) -> tuple[pd.DataFrame, Any]:
        schema, names = self.history.schema, self.spec.outputs
        width = self.spec.n_columns + len(names)
        require_memory(
            8 * len(self) * width,
            f"A table of {len(self):,} windows by {width:,} columns",
            "Use fewer lags or rows (MLPForecaster.fit_series makes no such table)",
        )
        index = schema.index(self.history.numbers[self.origins().series], self.times)
        X, y = self.take(slice(None))
        frame = pd.DataFrame(X, index, self.spec.columns, copy=False)
        if len(names) == 1:
            return frame, pd.Series(y[:, 0], index, name=names[0], copy=False)
        return frame, pd.DataFrame(y, index, names, copy=False)


def cut_windows(
    history: History, lags: int, horizon: int, *, season: int = 1, pad: bool = False
) -> Windows:
    """Return the usable windows, or say why there are none."""
    least = _fewest_before(lags, pad)
    if history.lengths.max() < least + horizon:
        raise ValueError(
            f"lags={lags} and horizon={horizon} need a series of at least {least + horizon} rows, "
            f"but {history.lengths.max()} were given. Lower lags or horizon, or give more rows."
        )
    rows = usable_rows(history, lags, horizon, pad=pad)
    if not len(rows):
        raise ValueError(
            f"With lags={lags} and horizon={horizon}, every window is mostly blank or has a blank "
            "target. Lower lags or horizon, or resample to a longer step."
        )
    if history.is_panel:
        rows = rows[np.argsort(history.positions(history.origins(rows)), kind="stable")]
    return Windows(history, lags, horizon, season, rows)


def usable_rows(history: History, lags: int, horizon: int, *, pad: bool) -> np.ndarray:
    """Return the rows that follow a window at least half real, and begin `horizon` real values.

    With `pad`, a window may begin before its series does.
    """
    least = _fewest_before(lags, pad)
    counts = np.maximum(history.lengths - least - max(horizon - 1, 0), 0)
    rows = ranges(history.starts + least, counts)
    if not history.observed.all():
        seen = np.concatenate([[0], np.cumsum(history.observed)])
        real = seen[rows] - seen[np.maximum(rows - lags, np.repeat(history.starts, counts))]
        rows = rows[(2 * real >= lags) & (seen[rows + horizon] - seen[rows] == horizon)]
    return rows


def _fewest_before(lags: int, pad: bool) -> int:
    return (lags + 1) // 2 if pad else lags


def as_rows(lagged: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Join (rows, series, lags) windows and (rows, horizon, regressors) into the rows of X."""
    X = lagged.reshape(len(lagged), -1)
    return np.hstack([X, known.reshape(len(X), -1)]) if known.size else X
