"""The default forecaster's parts, against independent oracles."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize_scalar
from sklearn.linear_model import BayesianRidge

from skhess.forecasting.bayes_ridge import Moments, Prior
from skhess.forecasting.box_cox import BoxCox, choose_power
from skhess.forecasting.combination import Combination
from skhess.series import filters
from skhess.series.reading import read_history

RNG = np.random.default_rng(0)
GAPPY = pd.Series(np.where(RNG.random(60) < 0.2, np.nan, RNG.normal(size=60)))
GAPPY[0] = 1.0


@given(st.floats(0.5, 100), st.integers(1, 70))
def test_filters_equal_pandas(half_life, width):
    lines = GAPPY.to_numpy()[None]
    by_phase = GAPPY.groupby(GAPPY.index % width).transform(
        lambda v: v.ewm(halflife=half_life).mean()
    )
    for found, expected in [
        (filters.ewma(lines, half_life), GAPPY.ewm(halflife=half_life).mean()),
        (filters.seasonal_ewma(lines, width, half_life), by_phase),
        (filters.moving_mean(lines, width), GAPPY.rolling(width, min_periods=1).mean()),
        (filters.delay(lines, width), GAPPY.shift(width)),
        (filters.fill_forward(lines), GAPPY.ffill()),
    ]:
        np.testing.assert_allclose(found[0], expected, atol=1e-12)


def test_the_previous_median_skips_blanks():
    expected = GAPPY.dropna().rolling(3).median().shift().dropna()
    found = filters.previous_median(GAPPY.to_numpy()[None])[0]
    np.testing.assert_allclose(found[expected.index], expected)


@given(st.floats(0, 2))
def test_box_cox_equals_scipys_and_inverts_anywhere(power):
    values = np.exp(np.sin(np.arange(40.0)))
    transform, numbers = BoxCox.fit(read_history(values), power), np.zeros(40, dtype=int)
    size = transform.parameters[0, 0, 0]
    expected = stats.boxcox(values / size + 0.05, power) - stats.boxcox([0.05, 1], power)[0]
    np.testing.assert_allclose(transform.forward(values[:, None], numbers)[:, 0], expected)
    anything = np.linspace(-50, 50, 40)[:, None]
    there = transform.forward(anything, numbers)
    np.testing.assert_allclose(transform.backward(there, numbers), anything)
    assert (np.diff(there[:, 0]) > 0).all()


@pytest.mark.parametrize(("growth", "power"), [(0, 1), (0.5, 0.6), (1, 0.15)])
def test_the_power_follows_the_growth_of_the_spread(growth, power):
    level = np.repeat(np.geomspace(100, 1000, 50), 14)
    y = level + 5 * (level / 100) ** growth * np.random.default_rng(1).normal(size=700)
    assert choose_power(read_history(y), 7) == pytest.approx(power, abs=0.1)


def block_moments(X, y):
    table = np.column_stack([X, y]).T[None]
    return [Moments.of(part, np.ones((1, part.shape[2]))) for part in np.split(table, 5, axis=2)]


def test_the_ridge_equals_scikit_learns_bayesian_ridge():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(300, 60))
    y = X @ rng.normal(0, 0.15, 60) + rng.normal(size=300)
    blocks = block_moments(X, y)
    found = Prior.fit(blocks, np.zeros(60, dtype=int)).coefficients(Moments.total(blocks))[0]
    expected = BayesianRidge(fit_intercept=False).fit(X, y).coef_
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert np.abs(np.linalg.lstsq(X, y)[0] - expected).max() > 0.05


def test_an_effect_on_which_blocks_of_time_disagree_is_switched_off():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(1000, 2))
    y = 0.5 * X[:, 0] + np.repeat([2, -1.5, 1, -1, 1], 200) * X[:, 1] + rng.normal(size=1000)
    blocks = block_moments(X, y)
    steady, fickle = Prior.fit(blocks, np.arange(2)).coefficients(Moments.total(blocks))[0]
    assert steady == pytest.approx(0.5, abs=0.1)
    assert abs(fickle) < 0.05 and np.linalg.lstsq(X, y)[0][1] > 0.25


def test_members_get_the_weights_of_least_error_or_with_no_evidence_their_priors():
    rng = np.random.default_rng(4)
    errors = rng.normal(size=(2, 5000, 1, 1)) * np.array([1, 2])[:, None, None, None]
    steps, priors = np.array([1]), np.array([1.0, 3.0])
    best = minimize_scalar(lambda w: np.abs(w * errors[0] + (1 - w) * errors[1]).mean()).x
    assert Combination.fit(errors, steps, priors, 5000).weights[0].item() == pytest.approx(
        best, abs=0.05
    )
    alike = Combination.fit(errors[[0, 0]], steps, priors, 5000)
    np.testing.assert_allclose(alike.weights.ravel(), [0.25, 0.75], atol=1e-6)


def test_a_member_with_no_forecast_is_left_out():
    first = np.array([1.0, 0, 2]) * np.ones((1, 2, 1, 1))
    second = np.array([5, np.nan]).reshape(1, 2, 1, 1)
    found = Combination.fixed(0.75, 0.25).combine([first, second], np.array([1, 2]))
    assert found[0, :, 0].tolist() == [[2, 1, 3], [1, 0, 2]]
