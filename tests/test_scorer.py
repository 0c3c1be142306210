import pickle

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
    TimeSeriesSplit,
    cross_validate,
    learning_curve,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers import mse, nonlinear, plain, quick, seasonal
from skhess import (
    HessianGeneralizationScorer,
    HessianSearchCV,
    forecast,
    hessian_scorer,
    hessian_traces,
    make_windows,
)
from skhess.datasets import load_sea_temperatures, load_sunspots, make_noise
from skhess.scorer import CRITERIA

SERIES = seasonal(300)
X, y = make_windows(SERIES, 12)
CV = TimeSeriesSplit(3)
GRID = {"lags": [1, 12]}


def score(criterion, model, X=X, y=y, **options):
    return HessianGeneralizationScorer(criterion, **options)(model, X, y)


def test_each_criterion_follows_its_formula():
    model = plain(scaling="standard").fit(X[:200], y[:200])
    error, traces, expected = (
        mse(y, model.predict(X)),
        hessian_traces(model, X, y),
        model.curvature_.expected_error,
    )
    assert -score("generalization", model) == pytest.approx((2 * error + expected) / 3)
    assert -score("expected_error", model) == expected > mse(y[:200], model.predict(X[:200]))
    assert (-score("input_trace", model), -score("weight_trace", model)) == (
        traces.input,
        traces.weight,
    )
    jittered = np.tile(X, (200, 1)) + 0.2 * X[:200].values.std() * np.random.default_rng(0).normal(
        size=(200 * len(X), 12)
    )
    noisy_error = mse(np.tile(y, 200), model._predictor.predict(jittered)[:, 0])
    assert -score("noise_robustness", model, noise=0.2) - error == pytest.approx(
        noisy_error - error, 0.15
    )


def test_the_expected_error_of_a_linear_model_has_no_roughness():
    curvature = plain(activation="identity", dtype="float64").fit(X, y).curvature_
    assert curvature.roughness == pytest.approx(0, abs=1e-12)
    assert curvature.noise_variance == pytest.approx(
        mse(y, LinearRegression().fit(X, y).predict(X)), 0.15
    )
    assert (
        plain(lags=2, scaling=None).fit(X, y).curvature_.noise_variance == curvature.noise_variance
    )


@pytest.mark.parametrize("criterion", ["generalization", "expected_error", "noise_robustness"])
def test_errors_are_in_the_callers_squared_units(criterion):
    def scaled(model):
        return TransformedTargetRegressor(
            make_pipeline(StandardScaler(), model), transformer=StandardScaler()
        )

    for model in (quick(), quick(scaling="standard"), scaled(quick()), scaled(quick(scaling=None))):
        small = score(criterion, model.fit(X, y))
        assert score(criterion, model.fit(1000 * X, 1000 * y), 1000 * X, 1000 * y) == pytest.approx(
            1e6 * small, 1e-3
        )
    logged = TransformedTargetRegressor(quick(), func=np.log, inverse_func=np.exp)
    assert score(criterion, logged.fit(X, y)) == pytest.approx(
        score(criterion, quick(scaling="standard").fit(X, y)), 0.2
    )


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_scorer_pickles_and_sees_through_a_search(criterion):
    scorer = pickle.loads(pickle.dumps(HessianGeneralizationScorer(criterion)))
    search = GridSearchCV(
        quick(), GRID, cv=CV, scoring={"ours": scorer, "r2": "r2"}, refit="r2"
    ).fit(X, y)
    assert scorer(search, X, y) == scorer(search.best_estimator_, X, y) < 0
    assert np.isfinite(search.cv_results_["mean_test_ours"]).all()


@pytest.mark.parametrize("scoring", [hessian_scorer, "neg_mean_squared_error"])
class TestScikitLearnTools:
    @pytest.mark.parametrize(
        "make",
        [
            lambda **k: GridSearchCV(quick(), GRID, **k),
            lambda **k: GridSearchCV(quick(), GRID, n_jobs=2, **k),
            lambda **k: RandomizedSearchCV(quick(), GRID, n_iter=2, **k),
            lambda **k: HalvingGridSearchCV(
                quick(), GRID, min_resources=140, factor=2, random_state=0, **k
            ),
            lambda **k: HalvingRandomSearchCV(
                quick(), GRID, min_resources=140, factor=2, random_state=0, **k
            ),
            lambda **k: GridSearchCV(
                make_pipeline(StandardScaler(), quick()), {"mlpforecaster__lags": [1, 12]}, **k
            ),
            lambda **k: GridSearchCV(
                TransformedTargetRegressor(quick(), transformer=StandardScaler()),
                {"regressor__lags": [1, 12]},
                **k,
            ),
        ],
    )
    def test_searches(self, scoring, make):
        search = make(cv=CV, scoring=scoring, error_score="raise").fit(X, y)
        assert list(search.best_params_.values()) == [12]
        truth = seasonal(306, noise=0)[300:]
        assert (forecast(search, SERIES, 6) - truth).abs().mean(skipna=False) < 0.15

    def test_inspection(self, scoring):
        assert (cross_validate(quick(), X, y, cv=CV, scoring=scoring)["test_score"] > -0.05).all()
        _, _, scores = learning_curve(quick(), X, y, cv=CV, scoring=scoring, train_sizes=[5, 70])
        assert scores[0].mean() < scores[1].mean()
        importance = permutation_importance(
            quick(lags=6).fit(X, y), X, y, scoring=scoring, random_state=0
        )
        assert (
            not importance.importances_mean[:6].any() and importance.importances_mean[6:].max() > 0
        )


def test_short_folds_work():
    search = GridSearchCV(
        quick(), {"lags": [3, 24]}, cv=TimeSeriesSplit(5, gap=2), scoring=hessian_scorer
    )
    assert np.isfinite(
        search.fit(*make_windows(SERIES[:144], 24)).cv_results_["mean_test_score"]
    ).all()


def logistic_map(n):
    values = [0.3]
    while len(values) < n:
        values.append(3.9 * values[-1] * (1 - values[-1]))
    return values


@pytest.mark.parametrize(
    "series",
    [load_sunspots(), load_sea_temperatures(), nonlinear(), seasonal(noise=0), logistic_map(400)],
)
@pytest.mark.parametrize("scaling", ["window", "standard"])
def test_planted_networks_never_win(series, scaling):
    grid = [{"max_steps": [0, 1]}, {"alpha": [100]}, {"max_steps": [300, 1000]}]
    model = plain(hidden_layer_sizes=(32, 32), max_steps=1000, scaling=scaling)
    for search in (
        GridSearchCV(model, grid, cv=CV, scoring=hessian_scorer),
        HessianSearchCV(model, grid),
    ):
        assert search.fit(*make_windows(series, 12)).best_index_ >= 3


def test_a_network_that_memorises_noise_loses():
    search = HessianSearchCV(plain(hidden_layer_sizes=(64, 64)), {"max_steps": [30, 2000]})
    assert search.fit(*make_windows(make_noise(200, random_state=0), 8)).best_index_ == 0


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_a_diverged_fit_never_wins():
    search = GridSearchCV(quick(), {"learning_rate": [1e3, 1e-3]}, cv=CV, scoring=hessian_scorer)
    with pytest.warns(FitFailedWarning, match="learning_rate"):
        assert search.fit(X, y).best_index_ == 1


def test_an_unknown_criterion_is_named():
    with pytest.raises(ValueError, match="criterion must be one of 'generalization'"):
        HessianGeneralizationScorer("flatness")


@pytest.mark.parametrize("kind", [GridSearchCV, HessianSearchCV])
@pytest.mark.parametrize("gap", [0, 5])
def test_all_lags_are_scored_on_the_same_dates(kind, gap):
    dates = {3: [], 24: []}

    def note(model, X, y):
        dates[model.lags] += y.index.tolist()
        return hessian_scorer(model, X, y)

    kind(quick(), {"lags": [3, 24]}, cv=TimeSeriesSplit(3, gap=gap), scoring=note).fit(
        *make_windows(SERIES, 24)
    )
    assert dates[3] == dates[24] == SERIES.index[-207:].tolist()
