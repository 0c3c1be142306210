"""Fit any regressor to series, and build the `ForecastModel` around it."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from skhess._utils.shortcuts import has_shortcut
from skhess.estimator.unwrapping import candidate_lags, chosen_estimator, final_estimator
from skhess.forecasting.decomposition import Decomposition, decompose
from skhess.forecasting.direct import DirectFit, fit_direct
from skhess.forecasting.lags import choose_lags
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.options import Options
from skhess.forecasting.recursive import HeldOut, WindowFit, fit_recursive
from skhess.forecasting.step_training import step_defaults
from skhess.network.settings import automatic_values, check_settings
from skhess.series.history import History
from skhess.series.seasons import find_seasons
from skhess.series.splits import cross_fit
from skhess.series.windows import Windows, cut_windows

#: Shared windows help panels whose series are about this long.
_FEWEST_ROWS, _MOST_ROWS = 12, 400
_LONGEST_BLOCK = 24
#: In windows that were not asked for: the lags of one series, and of all together.
_MOST_LAGS, _MOST_INPUTS = 64, 256


class SeriesFit(NamedTuple):
    """A fitted copy of a regressor, and the model that forecasts."""

    regressor: Any
    model: ForecastModel


def fit_histories(
    regressor: Any, histories: Sequence[History], horizon: int | None, *, intervals: bool = True
) -> list[SeriesFit]:
    """Fit a copy of the regressor to each history."""
    if getattr(regressor, "_scores_forecasts", False):
        return [regressor._search_history(history, horizon) for history in histories]
    options = options_of(regressor)
    if options.recursive and options.holidays is not None:
        raise ValueError('holidays needs strategy="auto". Pass them to rolled windows as exog.')
    if not options.recursive:
        fits = (fit_default(regressor, decompose(each, options), horizon) for each in histories)
        return [SeriesFit(fitted, fit.model) for fitted, fit in fits]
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


def fit_default(regressor: Any, parts: Decomposition, horizon: int | None) -> tuple[Any, DirectFit]:
    """Fit the members of ``strategy="auto"``. Also return a fitted copy of the regressor."""
    history, forecaster = parts.history, final_estimator(regressor)
    window_fit = fitted = None
    if forecaster is not regressor or forecaster.lags is not None:
        window_fit = _fit_window_member(regressor, history, horizon)
        fitted = window_fit.member.regressor
        forecaster = final_estimator(fitted)
    elif _gains_from_windows(history):
        most_lags = min(_MOST_LAGS, _MOST_INPUTS // history.schema.n_lagged)
        window_fit = _fit_window_member(_helper(regressor, history), history, horizon, most_lags)
        fitted = regressor._unfitted()._take_fit(window_fit.member.regressor)
    settings = check_settings(vars(forecaster), automatic=step_defaults(history))
    fit = fit_direct(parts, options_of(forecaster), settings, horizon, window_fit)
    if fitted is None:
        fitted = regressor._with_step_networks(fit.step_fit.fit)
    return fitted, fit


def _gains_from_windows(history: History) -> bool:
    """Windows share a pattern among short series, and let one series lead another."""
    if history.schema.n_lagged > 1:
        return history.schema.n_lagged <= _MOST_INPUTS // 2
    return history.is_panel and _FEWEST_ROWS <= np.median(history.lengths) <= _MOST_ROWS


def _helper(forecaster: Any, history: History) -> Any:
    """Return the regressor on windows that nobody asked for, sized like the step networks."""
    changes = automatic_values(vars(forecaster), step_defaults(history))
    if history.is_panel:  # across unlike series, this is the safer loss
        changes["loss"] = "absolute_error"
    return forecaster._unfitted().set_params(**changes)


def _fit_window_member(
    regressor: Any, history: History, horizon: int | None, most_lags: int = sys.maxsize
) -> WindowFit:
    block = 1
    if history.schema.past_exog.width:  # which cannot be rolled forward
        block = horizon or 1
    elif history.is_panel:
        block = min(horizon or 1, _LONGEST_BLOCK, max(int(np.median(history.lengths)) // 2, 1))
    seasons = _window_seasons(history, options_of(regressor))
    windows = _windows_for(regressor, history, seasons, block, most_lags)
    return _fit_members(regressor, [windows], intervals=True)[0]


def _window_seasons(history: History, options: Options) -> list[float]:
    return list(find_seasons(history)) if options.seasons is None else options.seasons


def _windows_for(
    regressor: Any,
    history: History,
    seasons: list[float],
    horizon: int,
    most_lags: int = sys.maxsize,
) -> Windows:
    periods = [round(season) for season in seasons]
    lags = max(
        lags or choose_lags(history, periods, horizon, most_lags)
        for lags in candidate_lags(regressor)
    )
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
