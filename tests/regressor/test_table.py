import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from helpers import seasonal
from skhess import make_windows
from skhess.estimator.tabular import as_examples
from skhess.regressor.ridge import fit_ridge, refit_ridge
from skhess.regressor.stability import damping
from skhess.series.splits import apart, cross_fit


@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_and_its_leave_one_out_error_equal_scikit_learn(intercept):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(25, 6)), rng.normal(size=(25, 2)), rng.uniform(0.5, 2, 25)
    y[:, 0] += X[:, 0] + 3
    ours = fit_ridge(X, y, weights, intercept=intercept)
    peer = Ridge(float(ours.penalty), fit_intercept=intercept).fit(X, y, weights)
    np.testing.assert_allclose(X @ ours.coefficients[:-1] + ours.coefficients[-1], peer.predict(X))
    np.testing.assert_allclose(
        refit_ridge(X, y, weights, ours.penalty, intercept=intercept), ours.coefficients
    )
    left_out = cross_val_predict(peer, X, y, cv=LeaveOneOut(), params={"sample_weight": weights})
    np.testing.assert_allclose(ours.error, np.average((left_out - y) ** 2, axis=0, weights=weights))


@given(st.integers(0, 1000), st.integers(2, 14))
def test_damping_acts_on_just_the_explosive_recursions(seed, lags):
    slopes, level = (
        np.random.default_rng(seed).normal(size=lags) / lags**0.5,
        np.full(lags, 1 / lags),
    )

    def growth(slopes):
        return np.abs(np.roots([1, *-(slopes + (1 - slopes.sum()) * level)[::-1]])).max()

    [factor] = damping(slopes[None], level)
    assert growth(slopes * factor) <= 1.02 and (factor == 1) == (growth(slopes) <= 1.02)


@given(st.integers(60, 200), st.integers(1, 6), st.integers(1, 7))
def test_held_out_blocks_share_no_target_with_training_rows(n_rows, horizon, n_networks):
    times = np.sort(np.random.default_rng(n_rows).integers(0, 100, n_rows))
    folds = cross_fit(times, horizon, n_networks)
    assert len(folds) == n_networks and folds[-1][1].stop == n_rows
    for train, held in folds:
        assert np.abs(times[train, None] - times[held]).min() >= horizon
    distance = np.abs(times[:, None] - times[::30]).min(1)
    np.testing.assert_array_equal(apart(times, times[::30], horizon), distance >= horizon)


def continues(X, y):
    return as_examples(X, np.asarray(X), np.asarray(y)).spec.n_targets == 1


def test_the_values_tell_whether_y_continues_the_windows():
    X, y = (part.to_numpy() for part in make_windows(seasonal(600), 12))
    some = np.random.default_rng(0).permutation(len(X))[:80]
    assert continues(X, y) and continues(X[some], y[some]) and continues(X.astype("float32"), y)
    assert not continues(StandardScaler().fit_transform(X), y)
    assert not continues(MinMaxScaler().fit_transform(X), y)
    assert not continues(X, np.log(y))
    assert not continues(np.column_stack([y[::-1], X]), y)
    rng = np.random.default_rng(0)
    assert not continues(rng.normal(size=(200, 5)), rng.normal(size=200))


def test_runs_of_zeros_do_not_hide_a_target_transform():
    rng = np.random.default_rng(0)
    X, y = make_windows(rng.poisson(3, 800) * (rng.random(800) < 0.1), 8)
    assert continues(X, y) and not continues(X, np.log1p(y))
