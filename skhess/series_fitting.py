"""Fit any regressor to series: choose the lags, fit the windows, and learn the errors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skhess.arguments import optional_integer
from skhess.series.calibration import HeldOut, calibrate
from skhess.series.history import History
from skhess.series.lags import choose_lags, find_seasons
from skhess.series.outlook import Outlook
from skhess.series.rolling import Predict
from skhess.series.windows import Windows, cut_windows
from skhess.table.blocks import cross_fit


def fit_histories(
    regressor: Any, histories: Sequence[History], horizon: int, *, intervals: bool = True
) -> list[tuple[Any, Outlook]]:
    """Fit a copy of the regressor to each history. An MLPForecaster's copies train as a stack."""
    all_windows = [_windows_for(regressor, history, horizon) for history in histories]
    fits = _fit_windows(regressor, all_windows)
    results = []
    for windows, (fitted, held_out) in zip(all_windows, fits, strict=True):
        chosen = getattr(fitted, "best_estimator_", fitted)
        local = windows.history.is_panel and any(_values_of("linear_skip", chosen))
        held_out = (held_out or _hold_out_the_end(chosen, windows)) if intervals or local else []
        robust = "absolute_error" in _values_of("loss", chosen)
        results.append((fitted, calibrate(windows, held_out, local=local, robust=robust)))
    return results


def predictor_for(model: Any) -> Predict:
    """Return a fitted model's outermost predict, as a function of plain rows."""
    if hasattr(model, "_predict_rows"):
        return model._predict_rows()
    if not hasattr(model, "feature_names_in_"):
        return lambda rows: np.asarray(model.predict(rows))
    columns = pd.Index(model.feature_names_in_)
    return lambda rows: np.asarray(model.predict(pd.DataFrame(rows, columns=columns)))


def _windows_for(regressor: Any, history: History, horizon: int) -> Windows:
    seasons = find_seasons(history)
    asked = [optional_integer("lags", lags) for lags in _values_of("lags", regressor)] or [None]
    lags = max(lags or choose_lags(history, seasons, horizon) for lags in set(asked))
    return cut_windows(history, lags, horizon, season=min(seasons, default=1), pad=history.is_panel)


def _values_of(parameter: str, regressor: Any) -> list[Any]:
    """Return the values that a parameter takes, at any depth, or that a search will try."""
    given = regressor.get_params()

    def named(settings: dict[str, Any]) -> list[Any]:
        return [value for key, value in settings.items() if key.rpartition("__")[2] == parameter]

    grids = given.get("param_grid", given.get("param_distributions", {}))
    values = []
    for grid in [grids] if isinstance(grids, dict) else grids:
        for tried in named(grid) or [named(given)]:
            values += [int(tried.support()[1])] if hasattr(tried, "support") else list(tried)
    return values


def _fit_windows(regressor: Any, all_windows: list[Windows]) -> list[tuple[Any, list[HeldOut]]]:
    if hasattr(regressor, "_fit_windows"):
        return regressor._fit_windows(all_windows)
    return [(clone(regressor).fit(*windows.frames()), []) for windows in all_windows]


def _hold_out_the_end(regressor: Any, windows: Windows) -> list[HeldOut]:
    """Refit without the last fifth of the rows, for a regressor that held none out itself."""
    held_out = []
    for train, block in cross_fit(windows.times, windows.horizon, n_networks=1):
        [(twin, _)] = _fit_windows(regressor, [replace(windows, rows=windows.rows[train])])
        held_out.append((block, predictor_for(twin)))
    return held_out
