"""Fit a search's candidates to a series, and score the forecasts that they make."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from time import perf_counter
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from skhess._utils.parallel import run_tasks
from skhess._utils.sampling import chunks
from skhess.curvature.expected_error import CURVATURE_COLUMNS
from skhess.estimator.series_fitting import SeriesFit, fit_histories, options_of
from skhess.evaluation.held_out import DECILES, Forecasts, Split, cross_fitted, tested
from skhess.evaluation.report import quantile_loss
from skhess.evaluation.trials import Trial, build_candidate
from skhess.forecasting.decomposition import Decomposition, decompose
from skhess.series.history import History

#: Given `lags`, a fit also delivers ``predict``. So its score is multiplied by this power of its
#: windows' expected error, over the least such error.
_WEIGHT_OF_WINDOWS = 0.05


@dataclass(frozen=True)
class SeriesTrials:
    """A search's candidates, with the history and the horizon that they are to forecast."""

    estimator: Any
    candidates: Sequence[dict[str, Any]]
    history: History
    horizon: int | None
    #: None scores a fit's own held-out forecasts.
    splits: Sequence[Split | None]
    #: A metric's name, or None for the scaled quantile loss.
    scoring: str | None

    def run_all(self, n_jobs: int | None, *, verbose: bool) -> list[Trial]:
        """Return every trial, in order of candidate and then of split."""
        numbers, splits = range(len(self.candidates)), range(len(self.splits))
        parts = chunks(len(numbers), ceil(len(numbers) / joblib.effective_n_jobs(n_jobs)))
        tasks = [[Trial(k, split) for k in numbers[part]] for part in parts for split in splits]
        made: dict[Trial, Forecasts | None] = {}
        for done in run_tasks(self._run, tasks, n_jobs, "fit" if verbose else None):
            made.update(done)
        for split in splits:
            self._score({trial: own for trial, own in made.items() if own and trial.split == split})
        return sorted(made, key=lambda trial: (trial.candidate, trial.split))

    def refit(self, candidates: list[int]) -> list[SeriesFit]:
        """Fit the first to the whole history, and those others that can be averaged with it."""
        first, *others = map(self._build, candidates)
        others = [each for each in others if _transform_key(each) == _transform_key(first)]
        return [fit_histories(each, [self.history], self.horizon)[0] for each in [first, *others]]

    def _build(self, candidate: int) -> Any:
        return build_candidate(self.estimator, self.candidates[candidate])

    def _run(self, trials: list[Trial]) -> list[tuple[Trial, Forecasts | None]]:
        shared: dict[str, Decomposition] = {}
        results = []
        for trial in trials:
            candidate, start, forecasts = self._build(trial.candidate), perf_counter(), None
            try:
                fitted, forecasts = self._forecast(candidate, self.splits[trial.split], shared)
            except Exception as error:  # reported by the search, as error_score asks
                trial.error = error
            else:
                trial.curvature = {k: getattr(fitted.curvature_, k) for k in CURVATURE_COLUMNS}
            trial.fit_time = perf_counter() - start
            results.append((trial, forecasts))
        return results

    def _forecast(
        self, candidate: Any, split: Split | None, shared: dict[str, Decomposition]
    ) -> tuple[Any, Forecasts]:
        if split is not None:
            return tested(candidate, self.history, split, self.horizon)
        if (key := _transform_key(candidate)) not in shared:
            shared[key] = decompose(self.history, options_of(candidate))
        return cross_fitted(candidate, shared[key], self.horizon)

    def _score(self, made: dict[Trial, Forecasts]) -> None:
        """Score a split's candidates on the values that all of them forecast."""
        known = np.all([np.isfinite(own.actual + own.values[:, 0]) for own in made.values()], 0)
        if not known.any():
            for trial in made:
                trial.error = ValueError("No value could be held out. Give more rows.")
            return
        for trial, forecasts in made.items():
            trial.scores = {"score": self._metric(Forecasts(*(part[known] for part in forecasts)))}
        if self.scoring is None:
            asked = [trial for trial in made if self._build(trial.candidate).lags is not None]
            errors = np.array([trial.curvature["expected_error"] for trial in asked]) + 1e-300
            for trial, error in zip(asked, errors, strict=True):
                trial.scores["score"] *= (error / errors.min()) ** _WEIGHT_OF_WINDOWS

    def _metric(self, forecasts: Forecasts) -> float:
        actual, scale, values = forecasts
        if self.scoring is None:
            return -float(np.mean(quantile_loss(actual, values[:, 1:], DECILES) / scale))
        return get_scorer(self.scoring)(_Forecasted(), values[:, 0], actual)


class _Forecasted(RegressorMixin, BaseEstimator):
    """Hands scikit-learn's scorers forecasts that are already made."""

    def predict(self, forecasts: np.ndarray) -> np.ndarray:
        return forecasts


def _transform_key(candidate: Any) -> str:
    """Return what candidates must have in common to share their transforms."""
    options = options_of(candidate)
    return joblib.hash([options.recursive, options.seasons, options.power, options.holidays])
