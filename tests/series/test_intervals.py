import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import plain, quick, rolled, seasonal
from skhess import backtest

NOISE = np.random.default_rng(0).normal(size=3000)
FITTED = quick().fit_series(seasonal())


def widths(model, steps):
    return np.diff(model.forecast_interval(steps))[:, 0]


@pytest.mark.parametrize("make", [quick, rolled])
def test_widths_grow_as_the_errors_do(make):
    walk = widths(make().fit_series(NOISE.cumsum()), 100)
    np.testing.assert_allclose(walk[[0, 8, 99]], 3.29 * np.sqrt([1, 9, 100]), rtol=0.35)
    steady = widths(make().fit_series(seasonal(1000)), 24)
    assert (np.diff(walk) > -1e-9).all() and steady[-1] < 1.5 * steady[0]


@pytest.mark.parametrize(
    "y", [NOISE, NOISE.cumsum(), np.exp(NOISE), NOISE * np.linspace(1, 4, 3000)]
)
@pytest.mark.parametrize("horizon", [1, 6])
@pytest.mark.parametrize("make", [quick, rolled])
def test_coverage_is_near_nominal(y, horizon, make):
    result = backtest(make(), y, 6, n_origins=1500, stride=1, refit=False, horizon=horizon)
    assert 0.86 < result.summary.loc["forecaster", "coverage"] < 0.94


@pytest.mark.parametrize("strategy", ["auto", "recursive"])
def test_an_overfitted_network_does_not_get_narrow_intervals(strategy):
    model = plain(lags=8, hidden_layer_sizes=(64, 64), max_steps=1500, input_noise=0)
    model.set_params(strategy=strategy).fit_series(NOISE[:150])
    assert model.curvature_.train_error < 0.1 and widths(model, 1)[0] > 2.3


@given(st.lists(st.floats(1e-4, 1 - 1e-4), min_size=2, max_size=8, unique=True), st.integers(1, 80))
def test_quantiles_never_cross(levels, steps):
    quantiles = FITTED.forecast_quantiles(steps, sorted(levels))
    assert quantiles.columns.tolist() == sorted(levels) and (np.diff(quantiles) >= 0).all()


def test_intervals_are_pairs_of_quantiles():
    np.testing.assert_allclose(
        FITTED.forecast_interval(4, 0.8), FITTED.forecast_quantiles(4, [0.1, 0.9])
    )
    with pytest.raises(ValueError, match=r"coverage must be a number in \(0, 1\)"):
        FITTED.forecast_interval(4, coverage=90)
    with pytest.raises(ValueError, match="too short"):
        rolled().fit_series([1, 2, 4]).forecast_interval(1)


@pytest.mark.parametrize("values", [[1, 2], [1, 2, 4], [3, 1, 4, 1, 5, 9]])
def test_every_default_fit_has_intervals(values):
    model = quick().fit_series(values)
    lower, upper = model.forecast_interval(5).to_numpy().T
    assert (lower < model.forecast(5)).all() and (model.forecast(5) < upper).all()
