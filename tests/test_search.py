import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers import mse, nonlinear, panel, plain, quick, seasonal
from skhess import HessianSearchCV, hessian_scorer, hessian_traces, make_windows
from skhess.network.stack import Stack

X, y = make_windows(nonlinear(160), 6)
GRID = [
    {"max_steps": [15, 60], "learning_rate": [1e-3, 1e-2], "lags": [2, 6], "batch_size": [8, None]},
    {"dropout": [0, 0.2], "early_stopping": [None, "curvature"], "hidden_layer_sizes": [(4, 4)]},
]
BOTH = {"ours": hessian_scorer, "mae": "neg_mean_absolute_error"}


@pytest.mark.parametrize(
    ("cv", "scoring", "refit"),
    [
        (TimeSeriesSplit(3, gap=2), hessian_scorer, True),
        (KFold(2), BOTH, "mae"),
        (ShuffleSplit(2, random_state=0), ["r2", "neg_max_error"], "r2"),
        ([(np.arange(100), np.arange(100, 150))], "r2", lambda results: 3),
    ],
)
def test_results_equal_grid_search(cv, scoring, refit):
    ours, theirs = (
        kind(quick(dtype="float64"), GRID, cv=cv, scoring=scoring, refit=refit).fit(X, y)
        for kind in (HessianSearchCV, GridSearchCV)
    )
    for key, expected in theirs.cv_results_.items():
        if "_test_" in key and "rank" not in key:
            np.testing.assert_allclose(ours.cv_results_[key], expected, rtol=1e-8, atol=1e-12)
        elif "param" in key:
            assert list(map(str, ours.cv_results_[key])) == list(map(str, expected))
    assert set(theirs.cv_results_) < set(ours.cv_results_)
    assert {
        name
        for name in dir(theirs)
        if name.endswith("_") and name[0] != "_" and hasattr(theirs, name)
    } <= set(dir(ours))
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    if not callable(refit):
        assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.parametrize(
    ("model", "grid", "scoring"),
    [
        (
            make_pipeline(StandardScaler(), quick()),
            {"mlpforecaster__max_steps": [5, 50]},
            hessian_scorer,
        ),
        (Ridge(), {"alpha": [0.1, 100]}, "r2"),
    ],
)
def test_what_cannot_be_stacked_still_works(model, grid, scoring):
    ours, theirs = (
        kind(model, grid, cv=3, scoring=scoring).fit(X, y)
        for kind in (HessianSearchCV, GridSearchCV)
    )
    for key in ("mean_test_score", "rank_test_score"):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])


def test_with_no_split_one_run_serves_every_length_and_nothing_is_refitted(monkeypatch):
    work, advance = [], Stack.advance
    monkeypatch.setattr(
        Stack, "advance", lambda self, n: work.append((n, len(self.weights))) or advance(self, n)
    )
    search = HessianSearchCV(
        plain(), {"max_steps": [10, 35, 80], "learning_rate": [1e-3, 1e-2]}
    ).fit(X, y)
    assert sum(n for n, _ in work) == 80 and {size for _, size in work} == {2}
    results = search.cv_results_
    alone = [plain(**params).fit(X, y) for params in results["params"]]
    for name in ("train_error", "input_trace", "weight_trace", "expected_error"):
        np.testing.assert_allclose(
            results[f"mean_{name}"], [getattr(m.curvature_, name) for m in alone], 1e-5
        )
    assert search.best_index_ == results["mean_expected_error"].argmin()
    assert search.best_score_ == -results["mean_expected_error"].min()


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(2)])
def test_n_best_averages_the_best(cv):
    search = HessianSearchCV(
        plain(), {"max_steps": [1, 30, 90], "lags": [2, 6]}, cv=cv, n_best=3
    ).fit(X, y)
    ranked = np.argsort(search.cv_results_["rank_test_score"])[:3]
    best = [plain(**search.cv_results_["params"][k]).fit(X, y) for k in ranked]
    np.testing.assert_allclose(
        search.predict(X), np.mean([m.predict(X) for m in best], 0), atol=1e-5
    )
    expected = np.mean([hessian_traces(m, X, y).input for m in best])
    assert hessian_traces(search, X, y).input == pytest.approx(expected, 1e-4)


def test_a_failed_candidate_ranks_last_and_harms_no_other():
    grid = {"learning_rate": [1e4, 1e-2, -1]}
    with pytest.warns(FitFailedWarning, match="(?s)2 of 3 fits.*diverged.*learning_rate must"):
        search = HessianSearchCV(plain(solver="sgd"), grid, error_score=0, n_best=3).fit(X, y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1, 2]
    np.testing.assert_allclose(
        search.predict(X), plain(solver="sgd", learning_rate=1e-2).fit(X, y).predict(X)
    )
    with pytest.raises(ValueError, match="^Training diverged"):
        search.set_params(error_score="raise").fit(X, y)
    with pytest.raises(ValueError, match="All 1 fits failed"):
        HessianSearchCV(plain(), {"lags": [99]}).fit(X, y)


@pytest.mark.parametrize("as_array", [False, True])
def test_no_training_target_lies_in_a_test_fold(as_array):
    class Spy(Ridge):
        def fit(self, X, y):
            self.targets_ = np.asarray(y)
            return super().fit(X, y)

    def shared_targets(model, X, y):
        return np.isin(y, model.targets_).sum()

    data = [
        part.to_numpy() if as_array else part for part in make_windows(seasonal(), 8, horizon=6)
    ]
    ours, theirs = (
        kind(Spy(), {}, cv=KFold(3), scoring=shared_targets).fit(*data)
        for kind in (HessianSearchCV, GridSearchCV)
    )
    assert ours.best_score_ == 0 < theirs.best_score_


def test_ranking_by_training_error_is_refused():
    with pytest.raises(ValueError, match="reward overfitting"):
        HessianSearchCV(quick(), {"lags": [2]}, scoring="r2").fit(X, y)
    with pytest.raises(ValueError, match="refit must be one of"):
        HessianSearchCV(quick(), {"lags": [2]}, cv=2, scoring=BOTH).fit(X, y)
    search = HessianSearchCV(quick(), {"lags": [2]}, refit=False).fit(X, y)
    assert search.best_params_ == {"lags": 2} and not hasattr(search, "best_estimator_")


@pytest.mark.parametrize("series", [seasonal(), panel(scales=(1, 1, 1, 1))])
def test_a_search_forecasts(series):
    search = HessianSearchCV(quick(), {"lags": [2, 14]}).fit_series(series, horizon=2)
    found, bounds = search.forecast(5), search.forecast_interval(5)
    truth = 10 + np.sin((found.index.get_level_values(-1).month - 1) * np.pi / 6)
    assert search.best_params_ == {"lags": 14} and mse(found, truth) < 0.02
    assert found.between(bounds["lower"], bounds["upper"]).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_average_of_estimated_traces_says_that_it_is_one():
    peer = MLPRegressor(hidden_layer_sizes=(4,), max_iter=2, random_state=0)
    search = HessianSearchCV(peer, {"alpha": [0, 1]}, cv=2, scoring="r2", n_best=2).fit(X, y)
    traces = hessian_traces(search, X, y, exact=False, n_probes=10)
    assert not traces.exact and traces.input_standard_error > 0 < traces.weight_standard_error
    assert hessian_traces(search, X, y).exact


def test_it_works_with_metadata_routing():
    X, y = make_windows(nonlinear(60), 3)
    search, groups = HessianSearchCV(quick(), {"alpha": [0]}), np.arange(len(X)) % 4
    nested, outer = clone(search).set_params(cv=GroupKFold(2)), GroupKFold(2)
    expected = cross_val_score(make_pipeline(search), X, y, cv=2, error_score="raise")
    with config_context(enable_metadata_routing=True):
        found = cross_val_score(make_pipeline(search), X, y, cv=2, params={})
        np.testing.assert_array_equal(found, expected)
        assert np.isfinite(cross_val_score(nested, X, y, cv=outer, params={"groups": groups})).all()


def test_one_failing_scorer_leaves_the_others():
    def picky(model, X, y):
        return 1 / model.alpha

    search = HessianSearchCV(
        quick(), {"alpha": [0, 1]}, cv=2, scoring={"picky": picky, "r2": "r2"}, refit="r2"
    )
    with pytest.warns(UserWarning, match="'picky' failed"):
        results = search.fit(*make_windows(nonlinear(60), 3)).cv_results_
    assert np.isfinite(results["mean_test_r2"]).all() and np.isnan(
        results["mean_test_picky"]
    ).tolist() == [True, False]
