"""What holds for every fit of strategy="auto"."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import nonlinear, panel, quick, seasonal
from skhess import HessianSearchCV, MLPForecaster, forecast, hessian_traces

Y = seasonal(90) * np.linspace(1, 3, 90)
X = seasonal(100, period=5, seed=1).rename("x")
few = settings(max_examples=8)


@few
@given(st.floats(1e-6, 1e6), st.floats(1e-3, 1e3))
def test_forecasts_follow_a_change_of_units(scale, regressor_scale):
    model = quick(dtype="float64")
    before = model.fit_series(Y, exog=X).forecast_quantiles(5, exog=X)
    exog = regressor_scale * X
    after = model.fit_series(scale * Y, exog=exog).forecast_quantiles(5, exog=exog)
    assert model.power_ < 0.8
    np.testing.assert_allclose(after / scale, before, rtol=1e-6)


@few
@given(st.floats(-1e4, 1e4))
def test_with_no_transform_or_bounds_forecasts_follow_an_offset(offset):
    model = quick(dtype="float64", power=1, bounds=None)
    before = model.fit_series(Y).forecast_quantiles(5)
    np.testing.assert_allclose(
        model.fit_series(Y + offset).forecast_quantiles(5) - offset, before, atol=1e-4
    )


@pytest.mark.parametrize("y", [Y, panel()])
def test_the_seed_alone_decides_the_forecast(y):
    first, again, other = (
        quick(random_state=seed).fit_series(y).forecast_interval(6) for seed in (1, 1, 2)
    )
    assert first.equals(again) and not first.equals(other)


def test_updates_in_any_parts_agree():
    whole, parts = (quick().fit_series(Y[:70], exog=X) for _ in range(2))
    for start in range(70, 90, 4):
        parts.update(Y[start : start + 4], X)
    pd.testing.assert_frame_equal(
        parts.forecast_interval(6, exog=X), whole.update(Y[70:], X).forecast_interval(6, exog=X)
    )


def test_a_step_does_not_depend_on_how_many_are_asked_for():
    model = quick().fit_series(Y, horizon=4)
    pd.testing.assert_series_equal(model.forecast(40)[:3], model.forecast(3))


def test_the_networks_learn_what_no_linear_model_can():
    y = nonlinear(1500)
    trained, untrained = (
        MLPForecaster(max_steps=n, random_state=0).fit_series(y[:1400], horizon=1) for n in (500, 0)
    )
    errors = [
        np.mean([(forecast(model, y[:t], 1).item() - y[t]) ** 2 for t in range(1400, 1450)])
        for model in (trained, untrained)
    ]
    assert errors[0] < 0.4 * errors[1]


def test_a_skewed_series_gets_its_mean_its_median_and_its_tails():
    y = np.random.default_rng(0).lognormal(3, 0.8, 4000)
    model = MLPForecaster(random_state=0).fit_series(y)
    means = [forecast(model, y[:stop], 3).mean() for stop in range(3000, 4000, 40)]
    assert np.mean(means) == pytest.approx(np.exp(3 + 0.32), rel=0.08)
    levels, normal = [0.05, 0.5, 0.95, 0.995], np.array([-1.645, 0, 1.645, 2.576])
    found = model.forecast_quantiles(20, levels).mean()
    np.testing.assert_allclose(found, np.exp(3 + 0.8 * normal), rtol=0.25)
    median = model.set_params(loss="absolute_error").fit_series(y).forecast(20)
    np.testing.assert_allclose(median, model.forecast_quantiles(20, [0.5])[0.5])


def test_the_fit_says_what_it_decided():
    model = quick().fit_series(Y)
    assert (model.seasons_, model.bounds_, model.lags_) == ([12], (0, np.inf), None)
    assert list(model.members_) == ["networks", "autoregression"]
    assert sum(model.members_.values()) == pytest.approx(1)
    assert quick().fit_series(Y - 20).bounds_ == (-np.inf, np.inf)
    told = quick(seasons=[], power=0, bounds=(None, 29)).fit_series(Y, horizon=7)
    assert (told.seasons_, told.power_, told.horizon_) == ([], 0, 7)
    assert told.forecast_interval(12).max().max() == 29


def test_the_floor_goes_once_a_series_turns_negative():
    model = quick().fit_series(Y).update([-20, -21, -20, -22])
    assert model.bounds_[0] == -np.inf and model.forecast(1).item() < 0


def test_predict_names_forecast_unless_there_are_windows():
    with pytest.raises(ValueError, match=r"forecast\(steps\)"):
        quick().fit_series(Y).predict(np.ones((1, 3)))
    assert "windows" in quick(lags=3).fit_series(Y).members_


def test_a_search_refuses_parameters_that_its_windows_cannot_judge():
    with pytest.raises(ValueError, match="power has no effect"):
        HessianSearchCV(quick(strategy="recursive"), {"power": [0, 1]}).fit_series(Y)


def test_the_exported_module_gives_the_networks_median():
    model = quick(linear_skip=False, power=1, dtype="float64").fit_series(Y)
    rows = model.step_inputs(6)
    assert rows.index.equals(model.forecast(6).index)
    outputs = model.to_torch()(torch.tensor(rows.to_numpy())).detach().numpy()
    networks = model._forecast_model.members["networks"]
    assert np.abs(outputs).min() > 0
    np.testing.assert_allclose(outputs, networks.predictor.predict(rows.to_numpy())[:, :1])


def test_a_series_input_traces_are_twice_the_squared_slopes():
    model = quick(activation="identity", n_networks=1, dtype="float64").fit_series(Y)
    traces = hessian_traces(model, Y)
    first, _, last = model.to_torch().networks[0]
    slopes = (last.weight @ first.weight).detach().numpy()[0]
    assert traces.exact and traces.input_names == tuple(model.step_inputs(1))
    assert slopes.any()
    np.testing.assert_allclose(traces.inputs, 2 * slopes**2)
