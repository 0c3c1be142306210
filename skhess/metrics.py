"""Forecasting metrics that scikit-learn lacks."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from skhess.estimator.tabular import latest_values

__all__ = ["hit_rate", "hit_rate_scorer"]


def hit_rate(y_true: Any, y_pred: Any, *, previous: Any = 0) -> float:
    """Return the share of up and down moves that were forecast in the right direction.

    A value that did not move is left out, and a forecast of no move is a miss. For a series of
    returns, ``make_scorer(hit_rate)`` is a scorer; for levels, use :func:`hit_rate_scorer`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (rows,) or (rows, outputs)
        What happened, and its forecast.
    previous : float or array-like, default=0
        What each move starts from: 0 for returns, the last known value for levels.

    Returns
    -------
    float
        From 0 to 1, or NaN if nothing moved.

    Examples
    --------
    >>> from skhess.metrics import hit_rate
    >>> hit_rate([0.5, -0.2, 0.1, -0.4], [0.1, 0.1, 0.3, -0.1])
    0.75
    >>> hit_rate([11, 9], [12, 11], previous=[10, 10])
    0.5
    """
    actual, forecast, start = (
        check_array(np.atleast_1d(values), dtype=np.float64, ensure_2d=False, input_name=name)
        for name, values in [("y_true", y_true), ("y_pred", y_pred), ("previous", previous)]
    )
    actual, forecast, start = (
        values.reshape(len(values), -1) for values in (actual, forecast, start)
    )
    if actual.shape != forecast.shape:
        raise ValueError(f"y_true has the shape {actual.shape}, but y_pred {forecast.shape}.")
    move, called = np.sign(actual - start), np.sign(forecast - start)
    return float((move == called)[move != 0].mean()) if move.any() else np.nan


def hit_rate_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score the hit rate of moves from each window's latest value.

    Parameters
    ----------
    estimator : fitted regressor
        The model to score.
    X, y : DataFrame and array-like
        Rows from :func:`~skhess.make_windows`.

    Returns
    -------
    float
        The :func:`hit_rate`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.model_selection import TimeSeriesSplit, cross_val_score
    >>> from skhess import make_windows
    >>> from skhess.datasets import load_sunspots
    >>> from skhess.metrics import hit_rate_scorer
    >>> X, y = make_windows(load_sunspots(), lags=9)
    >>> scores = cross_val_score(Ridge(), X, y, cv=TimeSeriesSplit(), scoring=hit_rate_scorer)
    >>> bool(scores.mean() > 0.75)
    True
    """
    return hit_rate(y, estimator.predict(X), previous=latest_values(X, y))
