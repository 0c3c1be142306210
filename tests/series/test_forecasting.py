"""Horizons, regressors, panels and updates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers import mse, panel, quick, rolled, seasonal
from skhess import HessianSearchCV, MLPForecaster, backtest, forecast, hessian_traces, make_windows
from skhess.sktime import SktimeMLPForecaster

T = np.arange(224)
SHAPES = {
    "constant": (np.full(224, 7.3), 1e-9),
    "line": (3 + 0.5 * T, 1e-3),
    "line and season": (3 + 0.5 * T + 4 * np.sin(T * np.pi / 6), 0.03),
    "sine on a high level": (1e9 + np.sin(T * np.pi / 6), 0.01),
    "tiny sine": (1e-12 * np.sin(T * np.pi / 6), 1e-14),
    "growth": (1.03**T, 0.02 * 1.03**224),
}
WAYS = {
    "fit_series": lambda model, y: model.fit_series(y).forecast(24),
    "direct": lambda model, y: model.fit_series(y, horizon=5).forecast(24),
    "recursive": lambda model, y: model.set_params(strategy="recursive").fit_series(y).forecast(24),
    "forecast": lambda model, y: forecast(model.fit(*make_windows(y, 13)), y, 24),
    "search": lambda model, y: (
        HessianSearchCV(model, {"lags": [13, 24]}).fit_series(y).forecast(24)
    ),
    "sktime": lambda model, y: SktimeMLPForecaster(model).fit(y).predict(np.arange(1, 25)),
    "backtest": lambda model, y: backtest(
        model, np.append(y, np.ones(24)), 24, n_origins=1
    ).forecasts["forecast"],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("way", WAYS)
def test_clean_shapes_continue(shape, way):
    values, tolerance = SHAPES[shape]
    if way == "direct" and shape.startswith("line"):  # most steps are past those it trained for
        tolerance *= 5
    found = WAYS[way](MLPForecaster(max_steps=100, random_state=0), pd.Series(values[:200]))
    np.testing.assert_allclose(found, values[200:], rtol=0, atol=tolerance)


@pytest.mark.parametrize("values", [np.full(80, 2.0), np.zeros(80), np.eye(80)[30] * 5])
def test_degenerate_data_give_finite_results(values):
    model = quick(lags=4).fit_series(values, exog=np.zeros(80))
    traces = hessian_traces(model, *make_windows(values, 4, exog=np.zeros(80)))
    bounds = model.forecast_interval(5, exog=np.zeros(5))
    assert np.isfinite([traces.input, traces.weight, model.curvature_.expected_error]).all()
    assert np.isfinite(bounds).all(axis=None)


@pytest.mark.parametrize("n", [2, 3, 5, 9])
def test_very_short_series_still_forecast(n):
    found = MLPForecaster(random_state=0).fit_series(10.0 + np.arange(n) % 2).forecast(3)
    assert found.between(7, 14).all()


@pytest.mark.parametrize("horizon", [1, 3])
def test_forecasts_equal_a_loop_over_predict(horizon):
    y = seasonal(80)
    model = rolled(lags=6).fit_series(y, horizon=horizon)
    path = y.tolist()
    while len(path) < 87:
        path += np.ravel(
            model.predict(pd.DataFrame([path[-6:]], columns=model.feature_names_in_))
        ).tolist()
    np.testing.assert_allclose(model.forecast(7), path[80:87])
    twin = quick().fit(*make_windows(y, 6, horizon=horizon))
    pd.testing.assert_series_equal(forecast(twin, y, 7), model.forecast(7))
    assert model.forecast(7).name == "sales"


@given(st.floats(1e-6, 1e6), st.floats(-1e4, 1e4), st.sampled_from(["window", "standard"]))
def test_a_rolled_forecast_follows_a_change_of_units(scale, offset, scaling):
    y, model = seasonal(60), rolled(scaling=scaling, dtype="float64")
    before = model.fit_series(y).forecast_quantiles(5)
    after = model.fit_series(scale * (y + offset)).forecast_quantiles(5)
    np.testing.assert_allclose(after / scale - offset, before, atol=1e-6)


def test_forecast_goes_through_the_outermost_predict():
    y = np.exp(seasonal(224, noise=0) / 2)
    inner = make_pipeline(StandardScaler(), quick())
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(
        *make_windows(y[:200], 12)
    )
    np.testing.assert_allclose(forecast(model, y[:200], 24), y[200:], rtol=0.01)


def test_forecast_refuses_columns_it_cannot_rebuild():
    X, y = make_windows(seasonal(), 4)
    with pytest.raises(ValueError, match="make_windows"):
        forecast(LinearRegression().fit(X.drop(columns="y_lag2"), y), seasonal(), 3)
    with pytest.raises(ValueError, match="no names"):
        forecast(quick().fit(np.column_stack([X, y[::-1]]), y), seasonal(), 3)
    nameless = forecast(quick().fit(X.values, y.values), seasonal(), 3)
    assert nameless.equals(forecast(quick().fit(X, y), seasonal(), 3))
    with pytest.raises(NotFittedError, match="fit_series"):
        quick().fit_series(seasonal()).fit(X, y).forecast(1)


@pytest.fixture
def driven():
    rng, index = np.random.default_rng(0), pd.date_range("2020-01-01", periods=306)
    exog = pd.DataFrame(
        {
            "x": rng.normal(size=306),
            "kind": rng.choice(["a", "b"], 306),
            "open": rng.random(306) < 0.5,
        },
        index,
    )
    return 2 * exog["x"] + 3 * (exog["kind"] == "b") - exog["open"], exog


REGRESSOR_WAYS = {
    "fit_series": lambda y, exog: quick().fit_series(y, exog=exog).forecast,
    "direct": lambda y, exog: quick().fit_series(y, horizon=4, exog=exog).forecast,
    "search": lambda y, exog: (
        HessianSearchCV(quick(), {"lags": [3, 8]}).fit_series(y, exog=exog).forecast
    ),
    "forecast": lambda y, exog: (
        lambda steps, future: forecast(
            quick().fit(*make_windows(y, 8, horizon=2, exog=exog)), y, steps, future
        )
    ),
    "sktime": lambda y, exog: (
        lambda steps, future: (
            SktimeMLPForecaster(quick()).fit(y, exog[:300]).predict(np.arange(1, steps + 1), future)
        )
    ),
}


@pytest.mark.parametrize("way", REGRESSOR_WAYS)
def test_known_regressors(driven, way):
    y, exog = driven
    ahead, future = REGRESSOR_WAYS[way](y[:300], exog), exog[300:]
    np.testing.assert_allclose(ahead(6, future), y[300:], atol=0.1)
    assert ahead(6, future.iloc[:, ::-1].astype({"kind": "category"})).equals(ahead(6, future))
    for wrong, message in [
        (None, "Pass exog"),
        (future.drop(columns="open"), "lacks the column 'open'"),
        (future[:1], "from 2020-10-27 to 2020-10-29, but has none for 2020-10-28"),
        (future[1:], "has none for 2020-10-27"),
        (future.assign(x=np.nan), "has none for 2020-10-27"),
        (future.assign(kind="c"), "category 'c' at 2020-10-27"),
    ]:
        with pytest.raises(ValueError, match=message):
            ahead(3, wrong)


def test_regressors_that_do_not_fit_the_series_are_refused(driven):
    y, exog = driven
    for wrong, message in [
        (exog[:200], "no row for 2020-11-01"),
        (exog.reset_index(drop=True), "indexed by integers"),
        (exog["x"].to_numpy()[1:], "305 rows and y has 306"),
        (exog["x"].astype(str).where(exog.index != "2020-01-05", "."), r"'\.' at 2020-01-05"),
        (exog.assign(date=exog.index.astype(str)), "'date' of exog is text"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_windows(y, 3, exog=wrong)
    with pytest.raises(ValueError, match="fitted without exog"):
        quick().fit_series(y).forecast(1, exog)


@pytest.mark.parametrize("make", [quick, rolled])
def test_past_regressors(driven, make):
    x = driven[1][["x"]]
    y = x["x"].shift(2).fillna(0)
    model = make().fit_series(y[:300], horizon=2, past_exog=x)
    np.testing.assert_allclose(model.forecast(2), y[300:302], atol=0.05)
    np.testing.assert_allclose(forecast(model, y[:303], 2, past_exog=x), y[303:305], atol=0.05)
    np.testing.assert_allclose(
        model.update(y[300:303], past_exog=x).forecast(2), y[303:305], atol=0.05
    )


def test_only_the_step_networks_reach_past_the_horizon_with_past_regressors(driven):
    x = driven[1][["x"]]
    y = 5 + x["x"].shift(2).fillna(0)
    assert quick().fit_series(y, horizon=2, past_exog=x).forecast(9)[2:].between(4, 6).all()
    model = rolled().fit_series(y, horizon=2, past_exog=x)
    for too_far in (lambda: model.forecast(3), lambda: backtest(rolled(), y, 3, past_exog=x)):
        with pytest.raises(ValueError, match="horizon=3"):
            too_far()


@pytest.mark.parametrize("horizon", [1, 2])
@pytest.mark.parametrize("make", [quick, rolled])
def test_series_forecast_jointly(driven, horizon, make):
    lead = driven[1]["x"]
    both = pd.DataFrame({"lead": lead, "follower": 500 + 100 * lead.shift(2).fillna(0)})
    model = make().fit_series(both[:300], horizon=horizon)
    np.testing.assert_allclose(
        model.forecast(4)["follower"][:2], both["follower"][300:302], atol=10
    )
    assert forecast(model, both[:300].iloc[:, ::-1], 4).equals(model.forecast(4))
    assert model.forecast_interval(2).columns[-1] == ("follower", "upper")
    X, y = make_windows(both[:300], model.lags_, horizon=horizon if make is rolled else 1)
    same = quick(**{"learning_rate": 0.01, "batch_size": 128} if make is quick else {})
    np.testing.assert_allclose(same.fit(X, y).predict(X), model.predict(X))


@pytest.mark.parametrize("horizon", [1, 6])
def test_a_panel_of_unequal_lengths_and_scales(horizon):
    lengths, scales = (90, 70, 120, 60, 14, 3, 1), (1, 1000, 0.01, 50, 7, 2, 300)
    model = quick(max_steps=200).fit_series(panel(lengths, scales), horizon=horizon)
    found, bounds = model.forecast(6), model.forecast_interval(6)
    assert found.index.names == ["shop", "month"] and bounds.index.equals(found.index)
    assert (bounds["upper"] > bounds["lower"]).all()
    for k, (n, scale) in enumerate(zip(lengths, scales, strict=True)):
        truth, own = seasonal(n + 6, noise=0)[n:], found[f"shop {k}"] / scale
        assert own.index.equals(truth.index)
        assert mse(own, truth) < (0.05 if n > 12 else 4)


def test_a_panel_learns_each_series_own_response_to_a_regressor():
    rng, index = np.random.default_rng(0), pd.period_range("2000", periods=123, freq="M")
    price = pd.Series(rng.normal(size=123), index, name="price")
    y = pd.concat({("north", k): 50 + effect * price for k, effect in enumerate([2, -30, 5])})
    past = y.index.get_level_values(-1) < index[120]
    found = quick().fit_series(y[past], exog=price).forecast(3, price)
    assert found.index.equals(y[~past].index)
    np.testing.assert_allclose(found, y[~past], atol=0.5)


def test_update_moves_the_origin_without_refitting():
    y = seasonal(120)
    for new in (y[100:], y[100:].to_numpy(), y, y[:99:-1]):
        model = quick().fit_series(y[:100])
        expected = forecast(model, y, 4)
        pd.testing.assert_series_equal(model.update(new).forecast(4), expected)
    assert model.update(10.0).forecast_interval(1).index[0] == expected.index[1]
    with pytest.warns(UserWarning, match="2 of"):
        model.update(seasonal(124)[-1:])
    before = model.forecast(2)
    for wrong, message in [
        (y[:50], "before the last known"),
        (seasonal(130).shift(3, "D")[-1:], "not a series and step"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.update(wrong)
    assert model.forecast(2).equals(before)


def test_a_panel_updates_just_the_series_given():
    model = quick().fit_series(panel((90, 70), (1, 5)))
    before = model.forecast(2)
    after = model.update(panel((90, 73), (1, 5))[-3:]).forecast(2)
    assert after["shop 0"].equals(before["shop 0"])
    assert after["shop 1"].index[0] == seasonal(74).index[-1]
