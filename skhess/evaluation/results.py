"""Tabulate trials as GridSearchCV's ``cv_results_``."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from skhess.curvature.expected_error import CURVATURE_COLUMNS
from skhess.evaluation.trials import Trial


def report_failures(trials: Sequence[Trial], error_score: float | str) -> None:
    errors = [trial.error for trial in trials if trial.error is not None]
    if not errors:
        return
    if error_score == "raise":
        raise errors[0]
    causes = "\n".join(list(dict.fromkeys(f"{type(e).__name__}: {e}" for e in errors))[:5])
    if len(errors) == len(trials):
        raise ValueError(f"All {len(trials)} fits failed:\n{causes}") from errors[0]
    message = f"{len(errors)} of {len(trials)} fits failed, and score {error_score}:\n{causes}"
    warnings.warn(message, FitFailedWarning, stacklevel=3)


def tabulate(
    candidates: list[dict[str, Any]], trials: Sequence[Trial], error_score: float | str
) -> dict[str, Any]:
    """Take the trials in order of candidate and then of split."""

    def table(values: list[Any]) -> np.ndarray:
        return np.array(values, dtype=np.float64).reshape(len(candidates), -1)

    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        times = table([getattr(trial, name) for trial in trials])
        results |= {f"mean_{name}": times.mean(1), f"std_{name}": times.std(1)}
    for name in dict.fromkeys(name for params in candidates for name in params):
        results[f"param_{name}"] = _parameter_column(candidates, name)
    results["params"] = candidates

    failed = table([trial.error is not None for trial in trials]).any(1)
    for metric in next(trial.scores for trial in trials if trial.scores):
        scores = table([trial.scores.get(metric, error_score) for trial in trials])
        results |= {f"split{k}_test_{metric}": column for k, column in enumerate(scores.T)}
        with np.errstate(invalid="ignore"):
            means, deviations = scores.mean(1), scores.std(1)
        # Whatever error_score is, a failed fit ranks last.
        ranks = rankdata(np.where(failed | np.isnan(means), np.inf, -means), method="min")
        results[f"mean_test_{metric}"], results[f"std_test_{metric}"] = means, deviations
        results[f"rank_test_{metric}"] = ranks.astype(np.int32)
    for name in CURVATURE_COLUMNS:
        results[f"mean_{name}"] = table([t.curvature.get(name, np.nan) for t in trials]).mean(1)
    return results


def _parameter_column(candidates: list[dict[str, Any]], name: str) -> np.ma.MaskedArray:
    given = {k: params[name] for k, params in enumerate(candidates) if name in params}
    numeric = all(isinstance(value, int | float | np.number) for value in given.values())
    dtype = np.array(list(given.values())).dtype if numeric else object
    column = np.ma.MaskedArray(np.zeros(len(candidates), dtype), mask=True)
    for k, value in given.items():
        column[k] = value
    return column
