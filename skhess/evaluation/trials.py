"""Fit and score candidates on splits: as stacks if they are forecasters, else one by one."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from math import ceil
from time import perf_counter
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone
from sklearn.utils import _safe_indexing  # public, despite its name

from skhess._utils.parallel import run_tasks
from skhess._utils.sampling import chunks
from skhess.curvature.expected_error import CURVATURE_COLUMNS
from skhess.estimator.tabular import as_examples, check_table
from skhess.estimator.unwrapping import unwrap
from skhess.forecaster import MLPForecaster
from skhess.network.settings import check_settings
from skhess.regressor.examples import Examples
from skhess.regressor.fitting import fit_models

#: Candidates that differ only in these can stand in one stack.
_FREE_IN_A_STACK = ("max_steps", "learning_rate", "alpha", "dropout", "input_noise", "random_state")
_MOST_RUNS_IN_A_TASK = 40
_MOST_WEIGHTS_IN_A_TASK = 2**26

#: Maps (split, 0 for training or 1 for testing) to those rows' (X, y).
Rows = Callable[[int, int], tuple[Any, Any]]


def build_candidate(estimator: Any, params: dict[str, Any]) -> Any:
    return clone(estimator).set_params(**clone(params, safe=False))


@dataclass(eq=False)
class Trial:
    """One candidate on one split."""

    candidate: int
    split: int
    scores: dict[str, float] = field(default_factory=dict)
    curvature: dict[str, float] = field(default_factory=dict)
    fit_time: float = 0.0
    score_time: float = 0.0
    error: Exception | None = None
    fitted: Any = None


@dataclass(frozen=True)
class Trials:
    """A search's candidates and splits, and how to score them."""

    estimator: Any
    candidates: Sequence[dict[str, Any]]
    X: Any
    y: Any
    #: (training rows, test rows), or None for all rows as both.
    splits: Sequence[tuple[np.ndarray, np.ndarray] | None]
    #: Maps (fitted, X, y) to its named scores.
    score: Callable[[Any, Any, Any], dict[str, float]]
    #: Chooses, from the scored trials of a task, those whose fitted models are worth keeping.
    keep: Callable[[list[Trial]], list[Trial]]
    #: Stands in for random_state=None, so that such candidates can share a run too.
    spare_seed: int

    def run_all(self, n_jobs: int | None, *, verbose: bool) -> list[Trial]:
        """Return every trial, in order of candidate and then of split."""
        trials: list[Trial] = []
        holding: list[Trial] = []
        tasks = self._tasks(effective_n_jobs(n_jobs))
        for done in run_tasks(self._run, tasks, n_jobs, "fit" if verbose else None):
            trials += done
            holding = self._release(holding + done)
        return sorted(trials, key=lambda trial: (trial.candidate, trial.split))

    def refit(self, candidates: list[int]) -> list[Any]:
        """Return the candidates fitted to all rows."""
        whole, trials = replace(self, splits=[None]), [Trial(number, 0) for number in candidates]
        whole._fit(trials, whole._rows)
        for trial in trials:
            if trial.error is not None:
                raise trial.error
        return [trial.fitted for trial in trials]

    def _tasks(self, n_workers: int) -> list[list[Trial]]:
        """Group the trials into bounded tasks, keeping those that can share a stack together."""
        stackable = type(self.estimator) is MLPForecaster
        runs = defaultdict(list)
        for number, params in enumerate(self.candidates):
            shape = repr([item for item in params.items() if item[0] not in _FREE_IN_A_STACK])
            run = repr([item for item in params.items() if item[0] != "max_steps"])
            for split in range(len(self.splits)):
                runs[(shape, split, run) if stackable else (number, split)].append(
                    Trial(number, split)
                )
        ordered = [runs[key] for key in sorted(runs)]
        size = 1
        if stackable:
            per_run = max(map(len, ordered)) * max(map(self._rough_weights, self.candidates))
            fair_share = ceil(len(ordered) / (1 if n_workers == 1 else 2 * n_workers))
            size = min(_MOST_RUNS_IN_A_TASK, _MOST_WEIGHTS_IN_A_TASK // per_run, fair_share)
        return [sum(ordered[part], []) for part in chunks(len(ordered), size)]

    def _run(self, trials: list[Trial]) -> list[Trial]:
        rows = cache(self._rows)
        self._fit(trials, rows)
        for trial in trials:
            if trial.error is None:
                self._assess(trial, *rows(trial.split, 1))
        self._release(trials)
        return trials

    def _release(self, trials: list[Trial]) -> list[Trial]:
        """Drop the fitted models that cannot be among the best, and return the other trials."""
        kept = self.keep(trials)
        for trial in set(trials) - set(kept):
            trial.fitted = None
        return kept

    def _fit(self, trials: list[Trial], rows: Rows) -> None:
        if type(self.estimator) is MLPForecaster:
            self._fit_stacked(trials, rows)
        else:
            for trial in trials:
                self._fit_alone(trial, rows)

    def _build(self, candidate: int) -> Any:
        return build_candidate(self.estimator, self.candidates[candidate])

    def _rough_weights(self, params: dict[str, Any]) -> int:
        try:
            settings = check_settings(vars(self.estimator) | params | {"random_state": 0})
            return 1 + settings.n_networks * sum(width**2 for width in settings.hidden_layer_sizes)
        except (TypeError, ValueError):  # its fit will fail, and name the parameter
            return 1

    def _rows(self, split: int, side: int) -> tuple[Any, Any]:
        if (sides := self.splits[split]) is None:
            return self.X, self.y
        return _safe_indexing(self.X, sides[side]), _safe_indexing(self.y, sides[side])

    def _fit_alone(self, trial: Trial, rows: Rows) -> None:
        model, start = self._build(trial.candidate), perf_counter()
        try:
            trial.fitted = model.fit(*rows(trial.split, 0))
        except Exception as error:  # reported by the search, as error_score asks
            trial.error = error
        trial.fit_time = perf_counter() - start

    def _fit_stacked(self, trials: list[Trial], rows: Rows) -> None:
        start, template = perf_counter(), self.estimator._unfitted()

        @cache
        def examples(split: int) -> Examples:
            X, y = rows(split, 0)
            return as_examples(X, *check_table(template, X, y))

        build, jobs = cache(self._build), []
        for trial in trials:
            model = build(trial.candidate)
            try:
                settings = check_settings(copy.deepcopy(vars(model)), self.spare_seed)
                jobs.append((trial, model, (settings, examples(trial.split))))
            except ValueError as error:
                trial.error = error
        columns = {name: value for name, value in vars(template).items() if name.endswith("_in_")}
        for (trial, model, _), fit in zip(jobs, fit_models([job for *_, job in jobs]), strict=True):
            if isinstance(fit, ValueError):
                trial.error = fit
            else:
                trial.fitted = model._unfitted()._adopt(fit, flat_target=np.ndim(self.y) == 1)
                vars(trial.fitted).update(columns)
        for trial in trials:
            trial.fit_time = (perf_counter() - start) / len(trials)

    def _assess(self, trial: Trial, X: Any, y: Any) -> None:
        start = perf_counter()
        try:
            trial.scores = self.score(trial.fitted, X, y)
        except Exception as error:  # reported by the search, as error_score asks
            trial.error = error
        trial.score_time = perf_counter() - start
        inner = unwrap(trial.fitted, X, y)[0]
        if hasattr(inner.model, "curvature_"):
            unit = inner.squared_unit()
            trial.curvature = {
                name: getattr(inner.model.curvature_, name)
                * (unit if name.endswith("error") else 1)
                for name in CURVATURE_COLUMNS
            }
