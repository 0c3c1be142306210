"""Forecast from held-out origins, to learn a model's errors and a panel's blend."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skhess.sampling import evenly_spaced
from skhess.series.history import Origins
from skhess.series.intervals import Volatility, fit_errors
from skhess.series.local import fit_local, local_lags
from skhess.series.outlook import Outlook
from skhess.series.rolling import Predict
from skhess.series.windows import Windows

#: A block of windows, and a model that was fitted without it.
HeldOut = tuple[range, Predict]

_MOST_ORIGINS = 1000
_MOST_PANEL_ORIGINS = 4000
_FEWEST_PANEL_ORIGINS = 10
#: The local models' share of a panel's forecast, unless held-out errors argue for another.
_USUAL_LOCAL_WEIGHT = 0.4


def calibrate(
    windows: Windows, held_out: Sequence[HeldOut], *, local: bool, robust: bool
) -> Outlook:
    """Return the outlook from the history's end. `local` adds a panel's own linear models."""
    history, season = windows.history, windows.season
    outlook = Outlook(history, windows.lags, windows.horizon, season).moved_to(history)
    steps = windows.horizon
    if not history.schema.past_exog.categories:
        steps = max(steps, min(2 * season, 48), 24 if steps == 1 else 0)
    eligible = np.arange(len(windows))
    if local:
        own = fit_local(history, local_lags(history, season, windows.lags), season, robust=robust)
        outlook = replace(outlook, local=own, local_weight=_USUAL_LOCAL_WEIGHT)
        # The local models hold out the end of each series, so only that can serve.
        wanted = np.maximum(history.lengths // 5, np.minimum(steps, history.lengths // 3))
        fewest = windows.horizon + _FEWEST_PANEL_ORIGINS // len(wanted)
        cuts = history.ends - np.maximum(wanted, fewest)
        origins = windows.origins()
        eligible = np.flatnonzero(history.positions(origins) >= cuts[origins.series])
    if not held_out or not len(eligible):
        return outlook

    origins, forecasts, actuals = _forecast_held_out(outlook, windows, held_out, eligible, steps)
    volatility = Volatility.fit(history, season)
    scale = volatility.at(history, origins)
    scale = np.where(scale > 0, scale, np.inf)
    errors = (actuals - forecasts) / scale
    if local:
        before_cuts = history.between(history.firsts, cuts)
        earlier = fit_local(before_cuts, own.lags, season, robust=robust)
        pull = (earlier.forecast(history, origins, steps) - forecasts) / scale
        outlook = replace(outlook, local_weight=_blend(errors, pull))
        errors -= outlook.local_weight * pull
    return replace(outlook, errors=fit_errors(errors, volatility, len(history.values)))


def _forecast_held_out(
    outlook: Outlook,
    windows: Windows,
    held_out: Sequence[HeldOut],
    eligible: np.ndarray,
    steps: int,
) -> tuple[Origins, np.ndarray, np.ndarray]:
    """Return origins, their forecasts, and their actuals as far as those were held out too."""
    history = windows.history
    eligible = eligible[eligible >= min(block.start for block, _ in held_out)]
    most = _MOST_PANEL_ORIGINS if history.is_panel else _MOST_ORIGINS
    chosen = eligible[evenly_spaced(len(eligible), most)]
    origins = windows.origins(chosen)
    actuals = history.actuals_after(origins, steps)
    forecasts = np.full_like(actuals, np.nan)
    for block, predict in held_out:
        own = (block.start <= chosen) & (chosen < block.stop)
        if own.any():
            paths = outlook.rolled(predict, history, origins.take(own), steps)
            unseen = windows.times[block[-1]] + windows.horizon - windows.times[chosen[own]]
            paths[np.arange(steps) >= unseen[:, None]] = np.nan
            forecasts[own] = np.where(np.isfinite(paths), paths, np.nan)
    return origins, forecasts, actuals


def _blend(errors: np.ndarray, pull: np.ndarray) -> float:
    """Return the weight of least absolute error, as far as it clearly beats the usual one."""
    known = np.isfinite(errors)
    errors, pull = errors[known], pull[known]
    weights = np.linspace(0, 1, 11)
    losses = np.array([np.abs(errors - w * pull).sum() for w in (*weights, _USUAL_LOCAL_WEIGHT)])
    gain = losses[-1] - losses.min()
    evidence = gain / (gain + 0.05 * losses.min()) if gain > 0 else 0
    return float(
        _USUAL_LOCAL_WEIGHT + evidence * (weights[losses[:-1].argmin()] - _USUAL_LOCAL_WEIGHT)
    )
