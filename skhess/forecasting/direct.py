"""Fit the model of ``strategy="auto"``."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skhess.forecasting.autoregression import Autoregression, own_lags
from skhess.forecasting.bounds import Bounds
from skhess.forecasting.combination import Combination
from skhess.forecasting.decomposition import Decomposition
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.options import Options
from skhess.forecasting.outliers import episode_weights
from skhess.forecasting.parts import Member
from skhess.forecasting.quantiles import QuantileDistribution
from skhess.forecasting.recursive import WindowFit
from skhess.forecasting.sampling import Reach, draw_origins
from skhess.forecasting.step_networks import LEVELS
from skhess.forecasting.step_training import StepFit, fit_step_networks
from skhess.forecasting.untransformed import Untransformed
from skhess.network.settings import Settings
from skhess.series.filters import ratio
from skhess.series.history import History, Origins

#: The shared networks learn from a sample of series with about this many values.
SHARED_VALUES = 2**19
#: Held-out errors count for at most this many widths of the 80% interval.
_LARGEST_ERROR = 10

HeldOutPaths = Callable[[History, Origins, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class DirectFit:
    """The model, with what it was calibrated on."""

    model: ForecastModel
    step_fit: StepFit
    #: For each member, a function that gives its paths from fits that had not seen the values.
    held_out: dict[str, HeldOutPaths]

    def held_out_forecasts(
        self, residuals: History, origins: Origins, steps: np.ndarray
    ) -> np.ndarray:
        """Return quantiles at LEVELS, in the data's units; NaN where no network held them out."""
        box_cox, distribution = self.model.transforms[0], self.model.distribution
        assert isinstance(distribution, QuantileDistribution)
        each = [paths(residuals, origins, steps) for paths in self.held_out.values()]
        quantiles = distribution.stretched(self.model.combination.combine(each, steps), steps)
        rows = np.minimum(origins.rows_at(steps), len(residuals.values) - 1)
        quantiles = quantiles + residuals.explained[rows, :, None]
        return box_cox.invert(np.sort(quantiles), residuals, origins, steps)


def fit_direct(
    parts: Decomposition,
    options: Options,
    settings: Settings,
    horizon: int | None,
    window_fit: WindowFit | None,
) -> DirectFit:
    history, box_cox, structure, residuals = parts
    bounds = Bounds.fit(history, options.bounds)
    seasons, sample = structure.evident_seasons, residuals.sample(SHARED_VALUES)
    reach = Reach.choose(history, seasons, horizon)
    step_fit = fit_step_networks(
        sample, box_cox, structure, reach, settings, has_floor=bounds.has_floor
    )

    members: dict[str, Member] = {"networks": step_fit.member}
    held_out: dict[str, HeldOutPaths] = {"networks": step_fit.held_out_paths}
    if options.autoregressions:
        members["autoregression"] = own = _fit_autoregression(residuals, seasons, options.n_jobs)
        held_out["autoregression"] = own.held_out_paths
    if window_fit is not None:
        wrap = partial(Untransformed, box_cox=box_cox)
        members["windows"] = wrap(window_fit.member)
        held_out["windows"] = partial(window_fit.held_out_paths, wrap=wrap)

    earliest = step_fit.held_out[0][0] if step_fit.held_out else history.firsts.min()
    rng, steps = np.random.default_rng([settings.seed, 2**31 + 1]), reach.measured_steps()
    origins = draw_origins(sample, earliest - reach.horizon, rng)
    paths = {name: each(sample, origins, steps) for name, each in held_out.items()}
    combination, distribution = _calibrate(paths, sample, origins, reach)
    model = ForecastModel(
        history,
        transforms=[box_cox, structure],
        members=members,
        combination=combination,
        distribution=replace(distribution, median=options.median),
        horizon=horizon or reach.horizon,
        seasons=seasons,
        bounds=bounds,
        n_jobs=options.n_jobs,
    )
    return DirectFit(model.moved_to(history), step_fit, held_out)


def _fit_autoregression(
    residuals: History, seasons: list[float], n_jobs: int | None
) -> Autoregression:
    season = round(min(seasons, default=1))
    lags = own_lags(residuals, season, most=max(1, residuals.lengths.max() // 2))
    return Autoregression.fit(
        residuals, lags, season, robust=True, bounded=True, on_residuals=True, n_jobs=n_jobs
    )


def _calibrate(
    held_out: dict[str, np.ndarray], history: History, origins: Origins, reach: Reach
) -> tuple[Combination, QuantileDistribution]:
    """Learn from each member's held-out paths, the networks' first."""
    steps = reach.measured_steps()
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
        reach.horizon,
    )
    return combination, distribution
