"""A grid search that can do without held-out rows."""

from functools import partial
from math import prod
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, indexable

from skhess._utils.arguments import integer, reject
from skhess._utils.limits import MAX_CANDIDATES
from skhess._utils.warning import warn
from skhess.estimator.base import BaseForecaster
from skhess.estimator.series_fitting import SeriesFit, options_of
from skhess.estimator.tabular import require_targets, row_times, target_horizon
from skhess.estimator.unwrapping import final_estimator
from skhess.evaluation.held_out import time_splits
from skhess.evaluation.results import report_failures, tabulate
from skhess.evaluation.series_trials import SeriesTrials
from skhess.evaluation.trials import Trial, Trials, build_candidate
from skhess.forecaster import MLPForecaster
from skhess.forecasting.options import SERIES_PARAMETERS, Options
from skhess.forecasting.window_member import Predict, predictor_for
from skhess.network.settings import fresh_seed
from skhess.scorer import HessianGeneralizationScorer, hessian_scorer
from skhess.series.history import History
from skhess.series.splits import apart


class HessianSearchCV(BaseForecaster):
    """Choose among networks by their curvature, from one fit each and with no rows held out.

    Given `cv`, it is a faster ``GridSearchCV``: candidates and folds of one shape train as a
    stack, and those that differ only in ``max_steps`` share a run.

    ``fit`` ranks regressors on windows. ``fit_series`` ranks default forecasters by the quantile
    loss of their held-out forecasts over the whole horizon: see :doc:`/guide/search`.

    Parameters
    ----------
    estimator : estimator
        An :class:`MLPForecaster`, ``MLPRegressor`` or skorch net, bare or wrapped. With `cv` and an
        ordinary `scoring`, any regressor.
    param_grid : dict or list of dict
        The values to try, as for ``GridSearchCV``.
    cv : splitter, iterable of splits, int or None, default=None
        None fits each candidate once, to all rows. An int means ``KFold``, as in scikit-learn;
        prefer ``TimeSeriesSplit``. Where rows have several steps as targets, training rows that
        share one with a test row are left out.
    scoring : str, callable, list or dict, optional
        As for ``GridSearchCV``. By default :data:`hessian_scorer` or, with ``cv=None``, the
        "expected_error" criterion. With ``cv=None`` only a
        :class:`HessianGeneralizationScorer` can rank.
    n_best : int, default=1
        Predict with the average of this many of the best candidates.
    refit : bool, str or callable, default=True
        Whether to keep the best candidates, fitted to all rows; with several scores, the name of
        the one that ranks; or a function from ``cv_results_`` to the best index.
    n_jobs : int, optional
        The joblib workers that share the fits.
    verbose : bool, default=False
        Show a progress bar.
    error_score : float or "raise", default=nan
        The score of a fit that fails. Such a candidate always ranks last.

    Attributes
    ----------
    cv_results_ : dict of arrays
        The keys of ``GridSearchCV``, and ``mean_train_error``, ``mean_input_trace``,
        ``mean_weight_trace`` and ``mean_expected_error``, all measured on training rows.
    best_estimator_ : estimator
        The best candidate, fitted to all rows.
    best_estimators_ : list of estimator
        The `n_best` best.
    best_params_, best_score_, best_index_ : dict, float, int
        The best candidate's parameters, mean score and row in `cv_results_`.
    scorer_, multimetric_, n_splits_, refit_time_, n_features_in_, feature_names_in_ : object
        As in ``GridSearchCV``.

    Examples
    --------
    >>> from skhess import HessianSearchCV, MLPForecaster
    >>> from skhess.datasets import load_sunspots
    >>> search = HessianSearchCV(MLPForecaster(random_state=0), {"lags": [1, 9]})
    >>> search.fit_series(load_sunspots()).best_params_
    {'lags': 9}
    >>> search.forecast(2).index.year.tolist()
    [2009, 2010]
    """

    # With metadata routing on, groups reach the splitter unasked, as in scikit-learn's searches.
    __metadata_request__fit = {"groups": True}

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        cv: Any = None,
        scoring: Any = None,
        n_best: int = 1,
        refit: Any = True,
        n_jobs: int | None = None,
        verbose: bool = False,
        error_score: float | str = np.nan,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.scoring = scoring
        self.n_best = n_best
        self.refit = refit
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.error_score = error_score

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit and rank every candidate.

        Parameters
        ----------
        X : DataFrame or array-like of shape (rows, columns)
            Windows, as from :func:`make_windows`.
        y : array-like of shape (rows,) or (rows, outputs)
            Their targets.
        groups : array-like of shape (rows,), optional
            For splitters that need them.

        Returns
        -------
        self
            The fitted search.
        """
        require_targets(self, y)
        fitted = self._unfitted()
        fitted._search(*indexable(X, y, groups))
        return self._take_fit(fitted)

    def predict(self, X: Any) -> np.ndarray:
        """Predict with the average of the best candidates.

        Parameters
        ----------
        X : DataFrame or array-like of shape (rows, columns)
            Windows with the columns of the fit.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs)
            Shaped like the y of the fit.
        """
        return np.mean([best.predict(X) for best in self._best()], axis=0)

    def score(self, X: Any, y: Any, sample_weight: None = None) -> float:
        """Score rows by `scoring` or, where that is None, by :data:`hessian_scorer`.

        Parameters
        ----------
        X, y : array-like
            Windows and their targets.
        sample_weight : None
            Not supported. Pipelines pass it.

        Returns
        -------
        float
            Greater is better.
        """
        if sample_weight is not None:
            reject("sample_weight", "weights", "None")
        best = self._best()
        # The default with no splits, the expected error, would ignore the rows given.
        scorer = hessian_scorer if self.scoring is None else self.scorer_
        scores = _named_scores(scorer, best[0] if len(best) == 1 else self, X, y)
        return scores[self.refit if self.multimetric_ else "score"]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        tags.regressor_tags.poor_score = True  # the score is no R²
        return tags

    @property
    def _scores_forecasts(self) -> bool:
        """Whether ``fit_series`` ranks forecasts of the series, and not predictions of windows."""
        if type(self.estimator) is not MLPForecaster or not isinstance(self.scoring, str | None):
            return False
        return self.estimator.strategy == "auto" or "strategy" in self._searched()

    def _searched(self) -> set[str]:
        grids = ParameterGrid(self.param_grid).param_grid
        return {key.rpartition("__")[2] for grid in grids for key in grid}

    def _forecast_options(self) -> Options:
        idle = self._searched().intersection(SERIES_PARAMETERS)
        if idle and not self._scores_forecasts:
            raise ValueError(
                f"This search scores windows, on which {min(idle)} has no effect. To score "
                'forecasts, search a bare MLPForecaster with strategy="auto" and no scoring.'
            )
        return options_of(getattr(self, "best_estimator_", self.estimator))

    def _best(self) -> list[Any]:
        check_is_fitted(self)
        if not self.refit:
            raise ValueError(
                "With refit=False the search keeps no model. Use refit=True to predict."
            )
        return self.best_estimators_

    def _predict_rows(self) -> Predict:
        each = [predictor_for(best) for best in self._best()]
        return lambda rows: np.mean([predict(rows) for predict in each], axis=0)

    def _search(self, X: Any, y: Any, groups: Any) -> None:
        candidates, splits = self._checked_candidates(), self._splits(X, y, groups)
        self.scorer_, self.n_splits_ = self._scorers(), len(splits)
        metric = self.refit if isinstance(self.refit, str) else "score"
        n_kept = 0 if self.cv is not None or not self.refit else self.n_best
        keep = list if n_kept and callable(self.refit) else partial(_best_trials, n_kept, metric)
        score = partial(_named_scores, self.scorer_, error_score=self.error_score)
        plan = Trials(self.estimator, candidates, X, y, splits, score, keep, fresh_seed())

        trials = plan.run_all(self.n_jobs, verbose=bool(self.verbose))
        best, start = self._rank(candidates, trials, metric), perf_counter()
        if self.refit:
            kept = [trials[k].fitted for k in best] if self.cv is None else plan.refit(best)
            self._keep(kept, start)

    def _search_history(self, history: History, horizon: int | None) -> SeriesFit:
        """Return a fitted copy, and the model of its best candidates."""
        if not self.refit:
            raise ValueError("With refit=False the search keeps no model to forecast with.")
        search, candidates = self._unfitted(), self._checked_candidates()
        strategies = [each.get("strategy", self.estimator.strategy) for each in candidates]
        if self.cv is None and "recursive" in strategies:
            raise ValueError('To compare strategy="recursive", pass cv=TimeSeriesSplit().')
        splits: list[Any] = [None] if self.cv is None else time_splits(history, self.cv)
        search.scorer_ = hessian_scorer if self.scoring is None else get_scorer(self.scoring)
        search.n_splits_ = len(splits)
        estimator = clone(self.estimator)
        if estimator.random_state is None:  # the fit that is kept must be the one that was scored
            estimator.set_params(random_state=fresh_seed())
        plan = SeriesTrials(estimator, candidates, history, horizon, splits, self.scoring)
        trials = plan.run_all(self.n_jobs, verbose=bool(self.verbose))
        best, start = search._rank(candidates, trials, "score"), perf_counter()
        fits = plan.refit(best)
        kept = [each._unfitted()._take_fit(each, _forecast_model=model) for each, model in fits]
        search._keep(kept, start)
        return SeriesFit(search, fits[0].model.averaged_with([fit.model for fit in fits[1:]]))

    def _checked_candidates(self) -> list[dict[str, Any]]:
        integer("n_best", self.n_best)
        if self.error_score != "raise" and not isinstance(self.error_score, int | float):
            reject("error_score", self.error_score, "a number or 'raise'")
        return _candidates(self.param_grid)

    def _rank(
        self, candidates: list[dict[str, Any]], trials: list[Trial], metric: str
    ) -> list[int]:
        """Tabulate the trials, and return the candidates to keep."""
        report_failures(trials, self.error_score)
        self.cv_results_ = tabulate(candidates, trials, self.error_score)
        self.multimetric_ = "rank_test_score" not in self.cv_results_
        if self.multimetric_ and not self.refit:
            return []
        return self._choose(metric, failed={trial.candidate for trial in trials if trial.error})

    def _keep(self, best: list[Any], start: float) -> None:
        self.best_estimators_, self.best_estimator_ = best, best[0]
        self.refit_time_ = perf_counter() - start
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.best_estimator_, name):
                setattr(self, name, getattr(self.best_estimator_, name))

    def _choose(self, metric: str, failed: set[int]) -> list[int]:
        """Set the best candidate's attributes, and return the rows of the `n_best`."""
        results = self.cv_results_
        if callable(self.refit):
            best = [
                integer(
                    "The index that refit returns",
                    self.refit(results),
                    0,
                    len(results["params"]) - 1,
                )
            ]
        else:
            metric = metric if self.multimetric_ else "score"
            if f"rank_test_{metric}" not in results:
                reject(
                    "With several scores, refit",
                    self.refit,
                    "the name of one, a function, or False",
                )
            ranked = np.argsort(results[f"rank_test_{metric}"], kind="stable").tolist()
            best = [k for k in ranked if k not in failed][: self.n_best] or ranked[:1]
            self.best_score_ = results[f"mean_test_{metric}"][best[0]]
        self.best_index_, self.best_params_ = best[0], results["params"][best[0]]
        return best

    def _scorers(self) -> Any:
        scoring = self.scoring
        if scoring is None:
            return (
                HessianGeneralizationScorer("expected_error") if self.cv is None else hessian_scorer
            )
        if isinstance(scoring, list | tuple | set):
            scoring = {name: name for name in scoring}
        several = isinstance(scoring, dict)
        if several and self.refit and not callable(self.refit) and self.refit not in scoring:
            reject(
                "With several scores, refit",
                self.refit,
                f"one of {list(scoring)}, a function, or False",
            )
        ranking = scoring.get(self.refit, hessian_scorer) if several else scoring
        if self.cv is None and not isinstance(ranking, HessianGeneralizationScorer):
            raise ValueError(
                f"With cv=None, scoring={ranking!r} would rank candidates on their training rows, "
                "and reward overfitting. Pass cv=TimeSeriesSplit(), or a "
                "HessianGeneralizationScorer."
            )
        if self.cv is None and ranking == hessian_scorer and not self._records_curvature():
            raise ValueError(
                "With cv=None, hessian_scorer would rank this model by its training error. Leave "
                "scoring out, or pass cv=TimeSeriesSplit()."
            )
        if several:
            return {name: check_scoring(self.estimator, each) for name, each in scoring.items()}
        return check_scoring(self.estimator, scoring)

    def _records_curvature(self) -> bool:
        candidate = build_candidate(self.estimator, _candidates(self.param_grid)[0])
        return isinstance(final_estimator(candidate), MLPForecaster)

    def _splits(self, X: Any, y: Any, groups: Any) -> list[Any]:
        if self.cv is None:
            return [None]
        rows = np.arange(len(y))
        splits = [
            (rows[train], rows[test]) for train, test in check_cv(self.cv).split(X, y, groups)
        ]
        if not splits:
            raise ValueError("cv gave no splits. Pass a splitter or a list, not a spent generator.")
        if (horizon := target_horizon(X, y)) == 1:
            return splits
        times = row_times(X)
        return [(train[apart(times[train], times[test], horizon)], test) for train, test in splits]


def _candidates(param_grid: Any) -> list[dict[str, Any]]:
    grid = ParameterGrid(param_grid)
    count = sum(prod(map(len, part.values())) for part in grid.param_grid)
    if not 0 < count <= MAX_CANDIDATES:
        raise ValueError(
            f"param_grid has {count:,} candidates, and must have from 1 to {MAX_CANDIDATES:,}. "
            "For a larger one, use RandomizedSearchCV with hessian_scorer."
        )
    return list(grid)


def _named_scores(
    scorer: Any, model: Any, X: Any, y: Any, error_score: float | str = "raise"
) -> dict[str, float]:
    """One of several scorers may fail without spoiling the others."""
    if not isinstance(scorer, dict):
        score = scorer(model, X, y)
        return score if isinstance(score, dict) else {"score": score}
    scores = {}
    for name, each in scorer.items():
        try:
            scores[name] = each(model, X, y)
        except Exception as error:
            if isinstance(error_score, str):
                raise
            warn(f"Scoring by {name!r} failed, and gives {error_score}: {error}")
            scores[name] = error_score
    return scores


def _best_trials(count: int, metric: str, trials: list[Trial]) -> list[Trial]:
    def rank(trial: Trial) -> tuple[float, int]:
        score = trial.scores.get(metric, trial.scores.get("score", np.nan))
        return np.inf if np.isnan(score) else -score, trial.candidate

    return sorted((trial for trial in trials if trial.scores), key=rank)[:count]
