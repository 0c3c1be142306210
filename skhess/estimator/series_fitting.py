"""Fit any regressor to series, and build the `ForecastModel` around it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from skhess._utils.shortcuts import has_shortcut
from skhess.estimator.unwrapping import candidate_lags, chosen_estimator, final_estimator
from skhess.forecasting.lags import choose_lags
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.options import Options
from skhess.forecasting.recursive import HeldOut, fit_recursive
from skhess.series.history import History
from skhess.series.seasons import find_seasons
from skhess.series.splits import cross_fit
from skhess.series.windows import Windows, cut_windows


def fit_histories(
    regressor: Any, histories: Sequence[History], horizon: int, *, intervals: bool = True
) -> list[tuple[Any, ForecastModel]]:
    """Fit a copy of the regressor to each history. An MLPForecaster's copies train as a stack."""
    all_seasons = [find_seasons(history) for history in histories]
    all_windows = [
        _windows_for(regressor, history, seasons, horizon)
        for history, seasons in zip(histories, all_seasons, strict=True)
    ]
    fits = _fit_windows(regressor, all_windows)
    results = []
    for windows, seasons, (fitted, held_out) in zip(all_windows, all_seasons, fits, strict=True):
        options = options_of(fitted)
        autoregressions = windows.history.is_panel and options.autoregressions
        if not intervals and not autoregressions:
            held_out = []
        elif not held_out:
            held_out = _hold_out_the_end(chosen_estimator(fitted), windows)
        model = fit_recursive(
            fitted,
            windows,
            held_out,
            seasons,
            autoregressions=autoregressions,
            robust=options.median,
        )
        results.append((fitted, model))
    return results


def options_of(regressor: Any) -> Options:
    """Return how the estimator inside any wrappers asks to forecast."""
    inner = final_estimator(regressor)
    return inner._forecast_options() if hasattr(inner, "_forecast_options") else Options()


def _windows_for(regressor: Any, history: History, seasons: list[int], horizon: int) -> Windows:
    lags = max(lags or choose_lags(history, seasons, horizon) for lags in candidate_lags(regressor))
    return cut_windows(history, lags, horizon, season=min(seasons, default=1), pad=history.is_panel)


def _fit_windows(regressor: Any, all_windows: list[Windows]) -> list[tuple[Any, list[HeldOut]]]:
    if has_shortcut(regressor, "fit", "_fit_windows"):
        return regressor._fit_windows(all_windows)
    return [(clone(regressor).fit(*windows.frames()), []) for windows in all_windows]


def _hold_out_the_end(regressor: Any, windows: Windows) -> list[HeldOut]:
    """Refit without the last fifth of the rows, for a regressor that held none out itself."""
    held_out = []
    for train, block in cross_fit(windows.times, windows.horizon, n_networks=1):
        [(twin, _)] = _fit_windows(regressor, [replace(windows, rows=windows.rows[train])])
        held_out.append((block, twin))
    return held_out
