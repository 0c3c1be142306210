"""Assemble the model of ``strategy="recursive"`` around a regressor fitted on windows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skhess._utils.sampling import evenly_spaced
from skhess.forecasting.autoregression import Autoregression, own_lags
from skhess.forecasting.combination import Combination
from skhess.forecasting.errors import ErrorDistribution, Volatility
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.parts import Member
from skhess.forecasting.window_member import WindowMember
from skhess.series.history import History, Origins
from skhess.series.windows import Windows

#: A block of windows, and a regressor that was fitted without it.
HeldOut = tuple[range, Any]

_MOST_ORIGINS = 1000
_MOST_PANEL_ORIGINS = 4000
_FEWEST_PANEL_ORIGINS = 10
#: The autoregressions' share of a panel's forecast, unless held-out errors argue for another.
_USUAL_WEIGHT = 0.4


def rolled_model(member: WindowMember, history: History, seasons: list[int]) -> ForecastModel:
    """Return the model that just rolls a regressor forward, and knows nothing of its errors."""
    distribution = ErrorDistribution(member.season, None, None, None)
    members: dict[str, Member] = {"windows": member}
    model = ForecastModel(
        history, [], members, Combination.fixed(1), distribution, member.horizon, seasons
    )
    return model.moved_to(history)


def fit_recursive(
    regressor: Any,
    windows: Windows,
    held_out: Sequence[HeldOut],
    seasons: list[int],
    *,
    autoregressions: bool,
    robust: bool,
) -> ForecastModel:
    """Learn the errors, and on a panel the weight of its `autoregressions`, from held-out paths."""
    history, season, horizon = windows.history, windows.season, windows.horizon
    only_targets = history.values.shape[1] == history.n_targets
    also_recursive = autoregressions and only_targets and horizon > 1
    member = WindowMember(regressor, windows.lags, horizon, season, also_recursive)
    model = rolled_model(member, history, seasons)
    n_steps = horizon
    if not history.schema.past_exog.categories:
        n_steps = max(horizon, min(2 * season, 48), 24 if horizon == 1 else 0)
    steps, eligible = np.arange(1, n_steps + 1), np.arange(len(windows))
    if autoregressions:
        own = Autoregression.fit(history, own_lags(history, season, windows.lags), season, robust)
        model = replace(
            model,
            members={"windows": member, "autoregression": own},
            combination=Combination.fixed(1 - _USUAL_WEIGHT, _USUAL_WEIGHT),
        )
        # They hold out the end of each series, so only that can serve.
        wanted = np.maximum(history.lengths // 5, np.minimum(n_steps, history.lengths // 3))
        cuts = history.ends - np.maximum(wanted, horizon + _FEWEST_PANEL_ORIGINS // len(wanted))
        origins = windows.origins()
        eligible = np.flatnonzero(history.positions(origins) >= cuts[origins.series])
    if not held_out or not len(eligible):
        return model

    origins, forecasts = _held_out_paths(member, windows, held_out, eligible, steps)
    volatility = Volatility.fit(history, season)
    scale = volatility.at(history, origins)
    scale = np.where(scale > 0, scale, np.inf)
    errors = (history.actuals_after(origins, steps) - forecasts) / scale
    if autoregressions:
        earlier = Autoregression.fit(
            history.between(history.firsts, cuts), own.lags, season, robust
        )
        difference = (earlier.paths(history, origins, steps)[..., 0] - forecasts) / scale
        weight = _best_weight(errors, difference)
        model = replace(model, combination=Combination.fixed(1 - weight, weight))
        errors -= weight * difference
    distribution = ErrorDistribution.fit(errors, volatility, season, len(history.values))
    return replace(model, distribution=distribution)


def _held_out_paths(
    member: WindowMember,
    windows: Windows,
    held_out: Sequence[HeldOut],
    eligible: np.ndarray,
    steps: np.ndarray,
) -> tuple[Origins, np.ndarray]:
    """Return origins and their forecasts, which are NaN where the target was not held out."""
    history = windows.history
    eligible = eligible[eligible >= min(block.start for block, _ in held_out)]
    most = _MOST_PANEL_ORIGINS if history.is_panel else _MOST_ORIGINS
    chosen = eligible[evenly_spaced(len(eligible), most)]
    origins = windows.origins(chosen)
    forecasts = np.full((len(chosen), len(steps), history.n_targets), np.nan)
    for block, regressor in held_out:
        own = (block.start <= chosen) & (chosen < block.stop)
        if own.any():
            twin = replace(member, regressor=regressor)
            paths = twin.paths(history, origins.take(own), steps)[..., 0]
            unseen = windows.times[block[-1]] + windows.horizon - windows.times[chosen[own]]
            paths[steps > unseen[:, None]] = np.nan
            forecasts[own] = np.where(np.isfinite(paths), paths, np.nan)
    return origins, forecasts


def _best_weight(errors: np.ndarray, difference: np.ndarray) -> float:
    """Return the weight of least absolute error, as far as it clearly beats the usual one."""
    known = np.isfinite(errors)
    errors, difference = errors[known], difference[known]
    weights = np.append(np.linspace(0, 1, 11), _USUAL_WEIGHT)
    losses = np.array([np.abs(errors - weight * difference).sum() for weight in weights])
    gain = losses[-1] - losses.min()
    evidence = gain / (gain + 0.05 * losses.min()) if gain > 0 else 0
    return float(_USUAL_WEIGHT + evidence * (weights[losses.argmin()] - _USUAL_WEIGHT))
