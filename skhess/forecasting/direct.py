"""Fit the model of ``strategy="auto"``."""

from dataclasses import replace
from functools import partial

import numpy as np

from skhess.forecasting.autoregression import Autoregression, own_lags
from skhess.forecasting.bounds import Bounds
from skhess.forecasting.box_cox import BoxCox, choose_power
from skhess.forecasting.combination import Combination
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.options import Options
from skhess.forecasting.outliers import episode_weights
from skhess.forecasting.parts import Member
from skhess.forecasting.quantiles import QuantileDistribution
from skhess.forecasting.recursive import WindowFit
from skhess.forecasting.sampling import Reach, draw_origins
from skhess.forecasting.step_networks import LEVELS
from skhess.forecasting.step_training import StepFit, fit_step_networks
from skhess.forecasting.structure import Structure
from skhess.forecasting.untransformed import Untransformed
from skhess.network.settings import Settings
from skhess.regressor.ensemble import Fit
from skhess.series.cycles import find_cycles
from skhess.series.filters import ratio
from skhess.series.history import History, Origins
from skhess.series.holidays import Holidays

#: Only this many of a series' latest values are fitted.
LATEST_ROWS = 2**16
#: The shared networks learn from a sample of series with about this many values.
_SHARED_VALUES = 2**19
#: A calendar's cycle may be a season once this share of it, and this many steps, have come again.
_SHARE_SEEN_AGAIN, _STEPS_SEEN_AGAIN = 0.15, 8
#: Held-out errors count for at most this many widths of the 80% interval.
_LARGEST_ERROR = 10


def fit_direct(
    history: History,
    options: Options,
    settings: Settings,
    horizon: int | None,
    window_fit: WindowFit | None,
) -> tuple[ForecastModel, Fit]:
    """Return the model, and its step networks' fit."""
    history = history.tail(LATEST_ROWS)
    bounds = Bounds.fit(history, options.bounds)
    box_cox, structure, residuals = _fit_transforms(history, options)
    if options.seasons is not None:
        structure = replace(structure, evident_seasons=options.seasons)
    seasons, sample = structure.evident_seasons, residuals.sample(_SHARED_VALUES)
    reach = Reach.choose(history, seasons, horizon)
    step_fit = fit_step_networks(
        sample, box_cox, structure, reach, settings, has_floor=bounds.has_floor
    )

    earliest = step_fit.held_out[0][0] if step_fit.held_out else history.firsts.min()
    rng, steps = np.random.default_rng([settings.seed, 2**31 + 1]), reach.measured_steps()
    origins = draw_origins(sample, earliest - reach.horizon, rng)
    members: dict[str, Member] = {"networks": step_fit.member}
    held_out = {"networks": _held_out_step_paths(step_fit, sample, origins, steps)}
    if options.autoregressions:
        members["autoregression"] = own = _fit_autoregression(residuals, seasons)
        held_out["autoregression"] = own.held_out_paths(sample, origins, steps)
    if window_fit is not None:
        wrap = partial(Untransformed, box_cox=box_cox)
        members["windows"] = wrap(window_fit.member)
        held_out["windows"] = window_fit.held_out_paths(sample, origins, steps, wrap)
    combination, distribution = _calibrate(held_out, sample, origins, steps)

    model = ForecastModel(
        history,
        transforms=[box_cox, structure],
        members=members,
        combination=combination,
        distribution=replace(distribution, median=options.median),
        horizon=horizon or reach.horizon,
        seasons=seasons,
        bounds=bounds,
    )
    return model.moved_to(history), step_fit.fit


def _fit_autoregression(residuals: History, seasons: list[float]) -> Autoregression:
    season = round(min(seasons, default=1))
    lags = own_lags(residuals, season, most=max(1, residuals.lengths.max() // 2))
    return Autoregression.fit(residuals, lags, season, robust=True, bounded=True, on_residuals=True)


def _calibrate(
    held_out: dict[str, np.ndarray], history: History, origins: Origins, steps: np.ndarray
) -> tuple[Combination, QuantileDistribution]:
    """Learn from each member's held-out paths, the networks' first."""
    paths, actuals = list(held_out.values()), history.actuals_after(origins, steps)
    offsets = paths[0][..., 1:] - paths[0][..., :1]
    width = offsets[..., LEVELS.index(0.9)] - offsets[..., LEVELS.index(0.1)]

    def errors(of: np.ndarray) -> np.ndarray:
        """Measure in widths of the networks' interval, so that rows compare."""
        return ratio(actuals - of[..., 0], width).clip(-_LARGEST_ERROR, _LARGEST_ERROR)

    each = np.array([errors(member) for member in paths])
    # Members are compared on the same rows, among those that reach a step.
    each[:, (np.isnan(each) & ~np.isnan(each).all(1, keepdims=True)).any(0)] = np.nan
    n_values = int(history.observed.sum())
    # The fewer the values, the likelier the simpler model is to be the better.
    priors = {
        "networks": 1,
        "autoregression": 0.3 + 100 / n_values,
        "windows": 0.7,
    }
    combination = Combination.fit(each, steps, np.array([priors[k] for k in held_out]), n_values)
    times = np.broadcast_to((history.positions(origins)[:, None] + steps)[..., None], width.shape)
    taming = np.where(np.isnan(each[0]), np.nan, episode_weights(each[0], times))
    distribution = QuantileDistribution.fit(
        taming * each[0],
        taming * errors(combination.combine(paths, steps)),
        ratio(offsets, width[..., None]),
        steps,
        float(np.median(history.lengths)),
    )
    return combination, distribution


def _candidate_seasons(history: History) -> list[float]:
    length = history.lengths.max()
    return [
        period
        for period in history.schema.calendar.cycles.values()
        if length - period >= max(_SHARE_SEEN_AGAIN * period, min(period, _STEPS_SEEN_AGAIN))
    ]


def _fit_transforms(history: History, options: Options) -> tuple[BoxCox, Structure, History]:
    """Fit the transforms, and again for as long as they leave a cycle over."""
    seasons = _candidate_seasons(history) if options.seasons is None else options.seasons
    holidays = None if options.holidays is None else Holidays.of(options.holidays, history)
    for rounds_left in (2, 1, 0):
        power = options.power
        if power is None:
            power = choose_power(history, round(min(seasons, default=1)))
        box_cox = BoxCox.fit(history, power)
        transformed = box_cox.apply(history)
        structure, residuals = Structure.fit(transformed, seasons, holidays)
        if options.seasons is not None or not rounds_left:
            break
        # These still have their wild values, which may be the peaks of a long cycle.
        left = transformed.with_targets(transformed.targets - residuals.explained)
        found = find_cycles(left, seasons)
        if not found:
            break
        seasons = sorted([*seasons, *found])
    return box_cox, structure, residuals


def _held_out_step_paths(
    fit: StepFit, history: History, origins: Origins, steps: np.ndarray
) -> np.ndarray:
    """Forecast each value by the network that held its time out; NaN if none did."""
    shape = len(origins.rows), len(steps)
    paths = np.full((*shape, history.n_targets, 1 + len(LEVELS)), np.nan)
    times = history.positions(origins)[:, None] + steps - 1
    blocks = np.searchsorted([start for start, _ in fit.held_out], times, side="right") - 1
    for index, rows in fit.member.inputs.rows(history, origins, np.broadcast_to(steps, shape)):
        for block, (_, twin) in enumerate(fit.held_out):
            own = blocks[index[:2]] == block
            if own.any():
                paths[tuple(each[own] for each in index)] = twin.values(rows.take(own))
    return paths
