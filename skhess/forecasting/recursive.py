"""Assemble the model of ``strategy="recursive"`` around a regressor fitted on windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skhess._utils.sampling import evenly_spaced
from skhess.forecasting.autoregression import Autoregression, own_lags
from skhess.forecasting.bounds import Bounds
from skhess.forecasting.combination import Combination
from skhess.forecasting.envelope import fit_envelope
from skhess.forecasting.errors import ErrorDistribution, Volatility
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.options import UNBOUNDED, Options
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


@dataclass(frozen=True)
class WindowFit:
    """A regressor that was fitted on windows, as a member."""

    member: WindowMember
    windows: Windows
    held_out: Sequence[HeldOut]

    @classmethod
    def of(
        cls, regressor: Any, windows: Windows, held_out: Sequence[HeldOut], options: Options
    ) -> Self:
        history, horizon = windows.history, windows.horizon
        shared = history.is_panel and options.autoregressions
        also_recursive = shared and horizon > 1 and not history.regressors.size
        envelope = None if options.bounds == UNBOUNDED else fit_envelope(history)
        member = WindowMember(
            regressor, windows.lags, horizon, windows.season, also_recursive, envelope
        )
        return cls(member, windows, held_out)

    def held_out_paths(
        self,
        history: History,
        origins: Origins,
        steps: np.ndarray,
        wrap: Callable[[WindowMember], Member] = lambda member: member,
    ) -> np.ndarray:
        """Forecast with the regressors that held the values out; NaN where none did."""
        paths = np.full((len(origins.rows), len(steps), history.n_targets, 1), np.nan)
        positions = history.positions(origins)
        for block, regressor in self.held_out:
            first, last = self.windows.times[[block[0], block[-1]]]
            own = (first <= positions) & (positions <= last)
            if own.any():
                twin = wrap(replace(self.member, regressor=regressor))
                found = twin.paths(history, origins.take(own), steps)
                found[steps > (last + self.member.horizon - positions[own])[:, None]] = np.nan
                paths[own] = np.where(np.isfinite(found), found, np.nan)
        return paths


def rolled_model(
    member: WindowMember, history: History, seasons: list[float], options: Options
) -> ForecastModel:
    """Return the model that just rolls a regressor forward, and knows nothing of its errors."""
    model = ForecastModel(
        history,
        transforms=[],
        members={"windows": member},
        combination=Combination.fixed(1),
        distribution=ErrorDistribution(member.season, None, None, None),
        horizon=member.horizon,
        seasons=seasons,
        bounds=Bounds.fit(history, options.bounds),
        n_jobs=options.n_jobs,
    )
    return model.moved_to(history)


def fit_recursive(fit: WindowFit, seasons: list[float], options: Options) -> ForecastModel:
    """Learn the errors, and on a panel the weight of its autoregressions, from held-out paths."""
    member, windows, held_out = fit.member, fit.windows, fit.held_out
    history, season, horizon = windows.history, windows.season, windows.horizon
    autoregressions = history.is_panel and options.autoregressions
    how: dict[str, Any] = {
        "robust": options.median,
        "bounded": options.bounds != UNBOUNDED,
        "n_jobs": options.n_jobs,
    }
    model = rolled_model(member, history, seasons, options)
    n_steps = horizon
    if not history.schema.past_exog.categories:
        n_steps = max(horizon, min(2 * season, 48), 24 if horizon == 1 else 0)
    steps, eligible = np.arange(1, n_steps + 1), np.arange(len(windows))
    if autoregressions:
        own = Autoregression.fit(history, own_lags(history, season, windows.lags), season, **how)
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

    eligible = eligible[eligible >= min(block.start for block, _ in held_out)]
    most = _MOST_PANEL_ORIGINS if history.is_panel else _MOST_ORIGINS
    origins = windows.origins(eligible[evenly_spaced(len(eligible), most)])
    forecasts = fit.held_out_paths(history, origins, steps)[..., 0]
    volatility = Volatility.fit(history, season)
    scale = volatility.at(history, origins)
    scale = np.where(scale > 0, scale, np.inf)
    errors = (history.actuals_after(origins, steps) - forecasts) / scale
    if autoregressions:
        earlier = Autoregression.fit(history.between(history.firsts, cuts), own.lags, season, **how)
        difference = (earlier.paths(history, origins, steps)[..., 0] - forecasts) / scale
        weight = _best_weight(errors, difference)
        model = replace(model, combination=Combination.fixed(1 - weight, weight))
        errors -= weight * difference
    distribution = ErrorDistribution.fit(errors, volatility, season, len(history.values))
    return replace(model, distribution=distribution)


def _best_weight(errors: np.ndarray, difference: np.ndarray) -> float:
    """Return the weight of least absolute error, as far as it clearly beats the usual one."""
    known = np.isfinite(errors)
    errors, difference = errors[known], difference[known]
    weights = np.append(np.linspace(0, 1, 11), _USUAL_WEIGHT)
    losses = np.array([np.abs(errors - weight * difference).sum() for weight in weights])
    gain = losses[-1] - losses.min()
    evidence = gain / (gain + 0.05 * losses.min()) if gain > 0 else 0
    return float(_USUAL_WEIGHT + evidence * (weights[losses.argmin()] - _USUAL_WEIGHT))
