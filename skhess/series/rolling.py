"""Forecast any number of steps by feeding a model's own forecasts back to it."""

from collections.abc import Callable

import numpy as np

from skhess.arguments import integer
from skhess.limits import MAX_FORECAST_STEPS, require_memory
from skhess.series.history import History
from skhess.series.windows import as_rows

#: Maps rows of X to their (rows, horizon * targets) predictions.
Predict = Callable[[np.ndarray], np.ndarray]


def check_steps(steps: int) -> int:
    return integer("steps", steps, most=MAX_FORECAST_STEPS)


def require_reach(history: History, n_origins: int, steps: int, horizon: int) -> None:
    """Refuse a forecast that would need unknown regressors, or too much memory."""
    if history.schema.past_exog.categories and steps > horizon:
        raise ValueError(
            f"past_exog is unknown in the future, so this model reaches only horizon={horizon} "
            f"steps, not {steps}. Fit it with horizon={steps}."
        )
    require_memory(
        64 * n_origins * steps * history.values.shape[1],
        f"Forecasting {steps:,} steps from {n_origins:,} origins",
        "Ask for fewer steps",
    )


def whole_blocks(steps: int, horizon: int) -> int:
    return -(-steps // horizon) * horizon


def roll(
    predict: Predict, lagged: np.ndarray, known: np.ndarray, n_targets: int, horizon: int
) -> np.ndarray:
    """Return (origins, steps, targets), from all origins at once and `horizon` steps at a time.

    `lagged` is (origins, series, lags), and `known` (origins, steps, regressors) in whole blocks.
    """
    lags, reach = lagged.shape[2], known.shape[1]
    path = np.empty((*lagged.shape[:2], lags + reach))
    path[..., :lags] = lagged
    with np.errstate(over="ignore", invalid="ignore"):
        for done in range(0, reach, horizon):
            block = predict(as_rows(path[..., done : done + lags], known[:, done : done + horizon]))
            block = block.reshape(len(path), -1, n_targets)[:, :horizon].mT
            path[:, :n_targets, lags + done : lags + done + horizon] = block
    return path[:, :n_targets, lags:].mT


def require_finite(forecasts: np.ndarray) -> np.ndarray:
    finite = np.isfinite(forecasts).all((0, 2))
    if not finite.all():
        raise ValueError(
            f"The forecast overflows at step {finite.argmin() + 1}: fed its own forecasts, the "
            "model explodes. Ask for fewer steps, or fit with a longer horizon."
        )
    return forecasts
