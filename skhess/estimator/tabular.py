"""Take (X, y) as scikit-learn hands them over, and describe them as training examples."""

from math import prod
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from skhess.regressor.examples import Examples
from skhess.series.inference import infer_spec
from skhess.series.libraries import column_names
from skhess.series.spec import WindowSpec

_FLOATS = [np.float64, np.float32]
_VALUES_INSPECTED = 2**17


def require_targets(estimator: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None. To "
            "fit a series, call fit_series(series), or fit(*make_windows(series, lags))."
        )


def check_table(estimator: Any, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return X and y as arrays, and record X's columns on the estimator."""
    require_targets(estimator, y)
    X, y = validate_data(estimator, X, y, dtype=_FLOATS, multi_output=True, y_numeric=True)
    return X, np.asarray(y, dtype=np.float64)


def check_rows(estimator: Any, X: Any) -> np.ndarray:
    """Return the rows to predict as an array, quickly where they are plainly as in the fit."""
    names = getattr(estimator, "feature_names_in_", None)
    plain = X if names is None else None
    if names is not None and isinstance(X, pd.DataFrame) and X.columns.tolist() == names.tolist():
        plain = X.to_numpy()
    if (
        type(plain) is np.ndarray
        and plain.dtype in _FLOATS
        and plain.shape[1:] == (estimator.n_features_in_,)
        and plain.size
        and np.isfinite(plain).all()
    ):
        return plain
    return validate_data(estimator, X, dtype=_FLOATS, reset=False)


def check_targets(y: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return finite targets in the shape of their predictions, so that nothing broadcasts."""
    targets = np.asarray(y, dtype=np.float64)
    if targets.shape[:1] != shape[:1] or targets.size != prod(shape):
        raise ValueError(f"y has the shape {targets.shape}, but the predictions {shape}.")
    if not np.isfinite(targets).all():
        raise ValueError("y holds NaN or infinity. Pass finite rows, as make_windows gives.")
    return targets.reshape(shape)


def row_times(X: Any) -> np.ndarray:
    """Rank rows in time: by the index of a frame of named lags, which survives any shuffle."""
    if isinstance(X, pd.DataFrame) and WindowSpec.parse(X.columns).series:
        times = X.index.get_level_values(-1)
        if isinstance(times, pd.DatetimeIndex | pd.PeriodIndex) or times.dtype.kind == "i":
            return pd.factorize(times, sort=True)[0]
    return np.arange(np.shape(X)[0])


def as_examples(given: Any, X: np.ndarray, y: np.ndarray) -> Examples:
    """Describe the arrays that `check_table` made of the `given` X."""
    y = y.reshape(len(X), -1)
    named, panel = WindowSpec.nameless(X.shape[1], y.shape[1]), False
    if (names := column_names(given)) is not None:
        named = WindowSpec.parse(names, named.outputs)
        if named.series and isinstance(given, pd.DataFrame) and given.index.nlevels > 1:
            panel = given.index.droplevel(-1).nunique() > 1
    times = row_times(given if named.series else X)
    order = np.argsort(times, kind="stable")

    def take(which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.ascontiguousarray(X[order[which]], dtype=np.float64), y[order[which]]

    # In a panel, the next window of a series lies a whole cross-section away.
    by_series = np.lexsort((times, *given.index.codes[:-1])) if panel else order
    inspected = by_series[: max(2000, _VALUES_INSPECTED // X.shape[1])]
    spec = infer_spec(named, X[inspected], y[inspected], panel=panel)
    return Examples(take, times[order], spec)


def target_horizon(X: Any, y: Any) -> int:
    """Return how many consecutive steps a row's targets cover, by their names or their values."""
    if np.ndim(y) == 1:
        return 1
    if (named := WindowSpec.parse([], column_names(y) or ["y"]).horizon) > 1:
        return named
    values = np.asarray(X)
    if values.dtype.kind not in "fi" or values.ndim != 2:
        return 1
    return as_examples(X, values.astype(np.float64), np.asarray(y, np.float64)).spec.horizon


def latest_values(X: Any, y: Any) -> np.ndarray:
    """Return, for each of the (rows, outputs) of y, the last value of its series in the window."""
    if (names := column_names(X)) is None:
        return np.asarray(X)[:, -1:]
    return np.asarray(X)[:, WindowSpec.parse(names, column_names(y) or ["y"]).latest_columns()]
