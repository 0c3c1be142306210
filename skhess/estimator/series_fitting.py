"""Fit any regressor to series, and build the `ForecastModel` around it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from skhess._utils.shortcuts import has_shortcut
from skhess.estimator.unwrapping import candidate_lags, chosen_estimator, final_estimator
from skhess.forecasting.direct import LATEST_ROWS, fit_direct
from skhess.forecasting.lags import choose_lags
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.options import Options
from skhess.forecasting.recursive import HeldOut, WindowFit, fit_recursive
from skhess.forecasting.step_training import STEP_DEFAULTS
from skhess.network.settings import check_settings
from skhess.series.history import History
from skhess.series.seasons import find_seasons
from skhess.series.splits import cross_fit
from skhess.series.windows import Windows, cut_windows

#: Shared windows help panels whose series are about this long.
_FEWEST_ROWS, _MOST_ROWS = 12, 400
_LONGEST_BLOCK = 24


class SeriesFit(NamedTuple):
    """A fitted copy of a regressor, and the model that forecasts."""

    regressor: Any
    model: ForecastModel


def fit_histories(
    regressor: Any, histories: Sequence[History], horizon: int | None, *, intervals: bool = True
) -> list[SeriesFit]:
    """Fit a copy of the regressor to each history."""
    options = options_of(regressor)
    if options.recursive and options.holidays is not None:
        raise ValueError('holidays needs strategy="auto". Pass them to rolled windows as exog.')
    if not options.recursive:
        return [_fit_direct(regressor, history, horizon, options) for history in histories]
    all_seasons = [_window_seasons(history, options) for history in histories]
    all_windows = [
        _windows_for(regressor, history, seasons, horizon or 1)
        for history, seasons in zip(histories, all_seasons, strict=True)
    ]
    results = []
    for fit, seasons in zip(
        _fit_members(regressor, all_windows, intervals), all_seasons, strict=True
    ):
        fitted = fit.member.regressor
        results.append(SeriesFit(fitted, fit_recursive(fit, seasons, options_of(fitted))))
    return results


def options_of(regressor: Any) -> Options:
    """Return how a regressor asks to forecast. One inside another package's wrapper is rolled."""
    if hasattr(regressor, "_forecast_options"):
        return regressor._forecast_options()
    inner = final_estimator(regressor)
    return Options() if inner is regressor else replace(options_of(inner), recursive=True)


def _fit_direct(
    regressor: Any, history: History, horizon: int | None, options: Options
) -> SeriesFit:
    """Fit the step networks, and windows too where those can add something."""
    forecaster = final_estimator(regressor)
    length = int(np.median(history.lengths))
    short_panel = history.is_panel and _FEWEST_ROWS <= length <= _MOST_ROWS
    other_series = history.schema.n_lagged > 1
    asked = forecaster is not regressor or forecaster.lags is not None
    window_fit = None
    if short_panel or other_series or asked:
        seasons = _window_seasons(history, options)
        block = min(horizon or 1, _LONGEST_BLOCK, max(length // 2, 1)) if history.is_panel else 1
        block = horizon or 1 if history.schema.past_exog.width else block
        windows = _windows_for(regressor, history.tail(LATEST_ROWS), seasons, block)
        # Across a panel's unlike series, the absolute error is the safer loss.
        own_loss = asked or not history.is_panel
        own = regressor if own_loss else clone(regressor).set_params(loss="absolute_error")
        [window_fit] = _fit_members(own, [windows], True)
        if asked:
            forecaster = final_estimator(window_fit.member.regressor)
    settings = check_settings(vars(forecaster), automatic=STEP_DEFAULTS)
    model, fit = fit_direct(history, options_of(forecaster), settings, horizon, window_fit)
    if window_fit is not None and asked:
        return SeriesFit(window_fit.member.regressor, model)
    if window_fit is not None:
        return SeriesFit(window_fit.member.regressor.set_params(loss=regressor.loss), model)
    return SeriesFit(regressor._with_step_networks(fit), model)


def _window_seasons(history: History, options: Options) -> list[float]:
    return list(find_seasons(history)) if options.seasons is None else options.seasons


def _windows_for(regressor: Any, history: History, seasons: list[float], horizon: int) -> Windows:
    periods = [round(season) for season in seasons]
    lags = max(lags or choose_lags(history, periods, horizon) for lags in candidate_lags(regressor))
    return cut_windows(history, lags, horizon, season=min(periods, default=1), pad=history.is_panel)


def _fit_members(regressor: Any, all_windows: list[Windows], intervals: bool) -> list[WindowFit]:
    """Fit each set of windows. An MLPForecaster's copies train as a stack."""
    fits = []
    for windows, (fitted, held_out) in zip(
        all_windows, _fit_windows(regressor, all_windows), strict=True
    ):
        options = options_of(fitted)
        if not intervals and not (windows.history.is_panel and options.autoregressions):
            held_out = []
        elif not held_out:
            held_out = _hold_out_the_end(chosen_estimator(fitted), windows)
        fits.append(WindowFit.of(fitted, windows, held_out, options))
    return fits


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
