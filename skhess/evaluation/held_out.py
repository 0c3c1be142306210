"""A candidate's forecasts of values that it was not fitted to."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.model_selection import check_cv

from skhess._utils.sampling import evenly_spaced
from skhess.estimator.series_fitting import fit_default, fit_histories, options_of
from skhess.evaluation.baseline import naive_errors
from skhess.forecasting.decomposition import Decomposition, candidate_seasons
from skhess.forecasting.direct import SHARED_VALUES
from skhess.forecasting.prediction import Request
from skhess.forecasting.quantiles import mean_of
from skhess.forecasting.sampling import Reach, draw_origins
from skhess.forecasting.step_networks import LEVELS
from skhess.series.history import History, Origins

DECILES = np.arange(1, 10) / 10
#: What is scored with no split: so many origins, at so many steps across the horizon.
_ORIGINS, _STEPS = 1000, 8
#: And in each split: about so many values, from at least so many origins.
_VALUES_TESTED, _FEWEST_ORIGINS = 2**14, 10


class Split(NamedTuple):
    """Two spans of calendar positions."""

    train: range
    test: range


class Forecasts(NamedTuple):
    """A row for each (origin, step, target), which are the same for all candidates of a split."""

    actual: np.ndarray
    #: The series' mean absolute change, in which a panel's errors compare.
    scale: np.ndarray
    #: The point forecast, and then the deciles.
    values: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, history: History, origins: Origins, steps: np.ndarray) -> Self:
        actual = history.actuals_after(origins, steps)
        scales = naive_errors(history, Origins(history.latest.series, history.stops - 1), 1)
        for column in scales.T:  # a dormant series must not decide a panel's score
            known = column[np.isfinite(column)]
            column[:] = np.fmax(column, np.median(known) / 10 if len(known) else 1)
        scale = np.broadcast_to(scales[origins.series, None], actual.shape)
        return cls(actual.ravel(), scale.ravel(), values.reshape(actual.size, -1))


def time_splits(history: History, cv: Any) -> list[Split]:
    """Split the history's time steps. Each fit ends before its test span begins."""
    positions, splits = np.arange(history.firsts.min(), history.ends.max()), []
    for train, test in check_cv(cv).split(positions):
        train, test = np.sort(positions[train]), np.sort(positions[test])
        if test[-1] - test[0] >= len(test):
            raise ValueError("cv must test on consecutive times. Use TimeSeriesSplit.")
        if len(earlier := train[train < test[0]]):
            splits.append(Split(range(earlier[0], earlier[-1] + 1), range(test[0], test[-1] + 1)))
    if not splits:
        raise ValueError("cv gave no split that trains before it tests. Use TimeSeriesSplit.")
    return splits


def cross_fitted(
    candidate: Any, parts: Decomposition, horizon: int | None
) -> tuple[Any, Forecasts]:
    """Fit once, and forecast each stretch of time with the parts of the fit that held it out."""
    fitted, fit = fit_default(candidate, parts, horizon)
    history, bounds = parts.history.sample(SHARED_VALUES), fit.model.bounds
    origins = draw_origins(history, history.firsts.min(), np.random.default_rng(0), _ORIGINS)
    steps = 1 + evenly_spaced(horizon or _usual_horizon(history), _STEPS)
    quantiles = fit.held_out_forecasts(parts.residuals.sample(SHARED_VALUES), origins, steps)
    quantiles = quantiles.clip(bounds.at(history, origins)[0], bounds.high)
    median = quantiles[..., LEVELS.index(0.5)]
    point = median if options_of(candidate).median else mean_of(quantiles)
    values = np.concatenate([point[..., None], quantiles[..., np.isin(LEVELS, DECILES)]], -1)
    return fitted, Forecasts.of(values, history, origins, steps)


def tested(
    candidate: Any, history: History, split: Split, horizon: int | None
) -> tuple[Any, Forecasts]:
    """Fit to the training span, and forecast from origins all over the test span."""
    (train, test), n_steps = split, horizon or _usual_horizon(history)
    past = history.between(train.start, train.stop)
    [(fitted, model)] = fit_histories(candidate, [past], horizon)
    history = history.only(np.isin(history.numbers, past.numbers)).between(train.start, test.stop)
    origins = history.origins(np.arange(len(history.values)))
    later = np.flatnonzero(history.positions(origins) >= test.start)
    count = max(_VALUES_TESTED // n_steps, _FEWEST_ORIGINS)
    origins = origins.take(later[evenly_spaced(len(later), count)])
    values = model.point_and_quantiles(Request(history, origins, n_steps), DECILES)
    return fitted, Forecasts.of(values, history, origins, np.arange(1, n_steps + 1))


def _usual_horizon(history: History) -> int:
    return Reach.choose(history, candidate_seasons(history), None).horizon
