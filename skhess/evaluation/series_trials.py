"""Fit candidates of the default forecaster to a series, and score the forecasts that they make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv

from skhess._utils.parallel import run_tasks
from skhess._utils.sampling import chunks, evenly_spaced
from skhess.curvature.expected_error import CURVATURE_COLUMNS
from skhess.estimator.series_fitting import SeriesFit, fit_default, fit_histories, options_of
from skhess.evaluation.baseline import naive_errors
from skhess.evaluation.report import quantile_loss
from skhess.evaluation.trials import Trial
from skhess.forecasting.combination import Combination
from skhess.forecasting.decomposition import Decomposition, candidate_seasons, decompose
from skhess.forecasting.direct import SHARED_VALUES
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.prediction import Request
from skhess.forecasting.quantiles import mean_of
from skhess.forecasting.sampling import Reach, draw_origins
from skhess.forecasting.step_networks import LEVELS
from skhess.series.history import History, Origins

_DECILES = np.arange(1, 10) / 10
_ORIGINS = 1000
_WEIGHT_OF_WINDOWS = 0.05
#: The forecasts scored in each split of a search with cv.
_VALUES_TESTED = 2**14


class Forecasts(NamedTuple):
    """A row for each (origin, step, target), which are the same for all candidates of a split."""

    actual: np.ndarray
    #: The series' mean absolute change, in which a panel's errors compare.
    scale: np.ndarray
    #: The point forecast, and then the deciles.
    values: np.ndarray


@dataclass(frozen=True)
class SeriesTrials:
    """A search's candidates, with the history and the horizon that they are to forecast."""

    estimator: Any
    candidates: Sequence[dict[str, Any]]
    history: History
    horizon: int | None
    #: (training positions, test positions), or None to score each fit's own held-out forecasts.
    splits: Sequence[tuple[range, range] | None]
    #: A metric's name, or None for the scaled quantile loss.
    scoring: str | None

    def run_all(self, n_jobs: int | None, *, verbose: bool) -> list[Trial]:
        """Return every trial, in order of candidate and then of split."""
        n_splits, n_candidates = len(self.splits), len(self.candidates)
        parts = chunks(n_candidates, -(-n_candidates // joblib.effective_n_jobs(n_jobs)))
        tasks = [
            [Trial(k, split) for k in range(n_candidates)[part]]
            for part in parts
            for split in range(n_splits)
        ]
        done = [
            pair
            for task in run_tasks(self._run, tasks, n_jobs, "fit" if verbose else None)
            for pair in task
        ]
        for split in range(n_splits):
            self._score([(t, each) for t, each in done if t.split == split and each is not None])
        return sorted(
            (trial for trial, _ in done), key=lambda trial: (trial.candidate, trial.split)
        )

    def refit(self, candidates: list[int]) -> list[SeriesFit]:
        """Fit the first to the whole history, and those others that can be averaged with it."""
        first, *others = map(self._build, candidates)
        others = [each for each in others if _transform_key(each) == _transform_key(first)]
        return [fit_histories(each, [self.history], self.horizon)[0] for each in [first, *others]]

    @property
    def _steps_scored(self) -> int:
        history = self.history
        return self.horizon or Reach.choose(history, candidate_seasons(history), None).horizon

    def _build(self, candidate: int) -> Any:
        return clone(self.estimator).set_params(**clone(self.candidates[candidate], safe=False))

    def _run(self, trials: list[Trial]) -> list[tuple[Trial, Forecasts | None]]:
        split = self.splits[trials[0].split]
        forecast = (
            partial(self._cross_fitted, {}) if split is None else partial(self._tested, *split)
        )
        results: list[tuple[Trial, Forecasts | None]] = []
        for trial in trials:
            start, forecasts = perf_counter(), None
            try:
                fitted, forecasts = forecast(self._build(trial.candidate))
                trial.curvature = {
                    name: getattr(fitted.curvature_, name) for name in CURVATURE_COLUMNS
                }
            except Exception as error:  # reported by the search, as error_score asks
                trial.error = error
            trial.fit_time = perf_counter() - start
            results.append((trial, forecasts))
        return results

    def _cross_fitted(
        self, shared: dict[str, Decomposition], candidate: Any
    ) -> tuple[Any, Forecasts]:
        """Forecast each stretch of time with the parts of the fit that held it out."""
        options = options_of(candidate)
        if (key := _transform_key(candidate)) not in shared:
            shared[key] = decompose(self.history, options)
        parts = shared[key]
        fitted, fit = fit_default(candidate, parts, self.horizon)
        history, residuals = (
            parts.history.sample(SHARED_VALUES),
            parts.residuals.sample(SHARED_VALUES),
        )
        origins = draw_origins(history, history.firsts.min(), np.random.default_rng(0), _ORIGINS)
        steps = 1 + evenly_spaced(self._steps_scored, 8)
        bounds = fit.model.bounds
        quantiles = fit.held_out_forecasts(residuals, origins, steps)
        quantiles = quantiles.clip(bounds.at(history, origins)[0], bounds.high)
        point = quantiles[..., LEVELS.index(0.5)] if options.median else mean_of(quantiles)
        values = np.concatenate([point[..., None], quantiles[..., np.isin(LEVELS, _DECILES)]], -1)
        return fitted, _beside_actuals(values, history, origins, steps)

    def _tested(self, train: range, test: range, candidate: Any) -> tuple[Any, Forecasts]:
        """Fit to the training span, and forecast from origins all over the test span."""
        past = self.history.between(train.start, train.stop)
        [(fitted, model)] = fit_histories(candidate, [past], self.horizon)
        history = self.history.only(np.isin(self.history.numbers, past.numbers)).between(
            train.start, test.stop
        )
        rows = history.origins(np.arange(len(history.values)))
        origins = rows.take(np.flatnonzero(history.positions(rows) >= test.start))
        origins = origins.take(
            evenly_spaced(len(origins.rows), max(_VALUES_TESTED // self._steps_scored, 10))
        )
        values = model.point_and_quantiles(Request(history, origins, self._steps_scored), _DECILES)
        return fitted, _beside_actuals(
            values, history, origins, np.arange(1, self._steps_scored + 1)
        )

    def _score(self, done: list[tuple[Trial, Forecasts]]) -> None:
        """Score a split's candidates on the values that all of them forecast."""
        known = np.all([np.isfinite(each.actual + each.values[:, 0]) for _, each in done], axis=0)
        for trial, forecasts in done:
            if known.any():
                trial.scores = {
                    "score": self._metric()(Forecasts(*(part[known] for part in forecasts)))
                }
            else:
                trial.error = ValueError("No value could be held out. Give more rows.")
        if self.scoring is None:
            self._charge_for_windows([trial for trial, _ in done if trial.scores])

    def _charge_for_windows(self, trials: list[Trial]) -> None:
        """Given `lags`, a fit also delivers ``predict``, so its expected error counts a little."""
        asked = [t for t in trials if self._build(t.candidate).lags is not None]
        errors = np.array([trial.curvature["expected_error"] for trial in asked]) + 1e-300
        for trial, error in zip(asked, errors, strict=True):
            trial.scores["score"] *= (error / errors.min()) ** _WEIGHT_OF_WINDOWS

    def _metric(self) -> Callable[[Forecasts], float]:
        if self.scoring is None:
            return _negated_quantile_loss
        scorer = get_scorer(self.scoring)
        return lambda forecasts: scorer(_Forecasted(), forecasts.values[:, 0], forecasts.actual)


class _Forecasted(RegressorMixin, BaseEstimator):
    """Hands scikit-learn's scorers forecasts that are already made."""

    def predict(self, forecasts: np.ndarray) -> np.ndarray:
        return forecasts


def _beside_actuals(
    values: np.ndarray, history: History, origins: Origins, steps: np.ndarray
) -> Forecasts:
    actual, lasts = (
        history.actuals_after(origins, steps),
        Origins(history.latest.series, history.stops - 1),
    )
    scales = np.nan_to_num(naive_errors(history, lasts, 1), nan=np.inf)
    # A dormant series must not decide a panel's score.
    scales = np.maximum(scales, np.median(scales, axis=0) / 10)
    scale = np.broadcast_to(scales[origins.series, None], actual.shape)
    return Forecasts(actual.ravel(), scale.ravel(), values.reshape(actual.size, -1))


def _negated_quantile_loss(forecasts: Forecasts) -> float:
    losses = quantile_loss(forecasts.actual, forecasts.values[:, 1:], _DECILES)
    return -float(np.mean(losses / forecasts.scale))


def _transform_key(candidate: Any) -> str:
    """Return what candidates must have in common to share their transforms."""
    options = options_of(candidate)
    return joblib.hash([options.recursive, options.seasons, options.power, options.holidays])


def time_splits(history: History, cv: Any) -> list[tuple[range, range] | None]:
    """Split the history's time steps. Each fit ends before its test span begins."""
    positions = np.arange(history.firsts.min(), history.ends.max())
    splits: list[tuple[range, range] | None] = []
    for train, test in check_cv(cv).split(positions):
        train, test = np.sort(positions[train]), np.sort(positions[test])
        if test[-1] - test[0] >= len(test):
            raise ValueError("cv must test on consecutive times. Use TimeSeriesSplit.")
        if len(earlier := train[train < test[0]]):
            splits.append((range(earlier[0], earlier[-1] + 1), range(test[0], test[-1] + 1)))
    if not splits:
        raise ValueError("cv gave no split that trains before it tests. Use TimeSeriesSplit.")
    return splits


def averaged(models: list[ForecastModel]) -> ForecastModel:
    """Return the first model, with the members of all, which must share its transforms."""
    first = models[0]
    members = {
        name if number == 1 else f"{name} {number}": member
        for number, model in enumerate(models, 1)
        for name, member in model.members.items()
    }
    steps = first.combination.steps
    weights = np.concatenate([model.combination.at(steps) for model in models]) / len(models)
    return replace(first, members=members, combination=Combination(steps, weights))
