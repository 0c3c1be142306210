"""Every way to a forecast goes through the same model."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline

from helpers import panel, quick, seasonal
from skhess import HessianSearchCV, MLPForecaster, backtest, forecast, make_windows
from skhess.sktime import SktimeMLPForecaster

Y, PANEL = seasonal(120), panel((90, 90, 90), (1, 1000, 0.01))


@pytest.mark.parametrize("horizon", [1, 4])
@pytest.mark.parametrize("make", [quick, lambda: HessianSearchCV(quick(), {"lags": [3, 12]})])
def test_all_routes_agree_on_a_panel(make, horizon):
    known = PANEL[PANEL.index.get_level_values("month") < "2007"]
    model = make().fit_series(known, horizon=horizon)
    expected = model.forecast(6)
    assert 0 < model.members_["autoregression"] < 1
    pd.testing.assert_series_equal(forecast(model, known, 6), expected)
    one = known.loc[["shop 1"]]
    np.testing.assert_allclose(forecast(model, one, 6), expected["shop 1"])
    replayed = backtest(make(), PANEL, 6, n_origins=1, horizon=horizon).forecasts
    np.testing.assert_allclose(replayed["forecast"], expected)
    adapter = SktimeMLPForecaster(make(), horizon=horizon).fit(known.to_frame())
    np.testing.assert_allclose(adapter.predict(np.arange(1, 7))["sales"], expected)


def test_another_history_gets_its_own_parameters():
    model = quick().fit_series(PANEL)
    others = pd.concat({"shop 0": 7 * seasonal(90, 4), "new": seasonal(90, 3)})
    found = forecast(model, others, 6)
    assert (found["shop 0"] / 7 - seasonal(96, 4, noise=0)[90:]).abs().mean() < 0.5
    assert (found["new"] - seasonal(96, 3, noise=0)[90:]).abs().mean() < 0.5


class Capped(MLPForecaster):
    def predict(self, X):
        return np.minimum(super().predict(X), 9.5)


def capped():
    return Capped(**quick().get_params())


@pytest.mark.parametrize(
    "route",
    [
        lambda: capped().fit_series(Y).forecast(12),
        lambda: forecast(capped().fit(*make_windows(Y, 12)), Y, 12),
        lambda: forecast(make_pipeline("passthrough", capped()).fit(*make_windows(Y, 12)), Y, 12),
        lambda: HessianSearchCV(capped(), {"lags": [3, 12]}).fit_series(Y).forecast(12),
        lambda: backtest(capped(), Y, 12, n_origins=1).forecasts["forecast"],
        lambda: SktimeMLPForecaster(capped()).fit(Y).predict(np.arange(1, 13)),
    ],
)
def test_no_route_skips_a_subclasss_predict(route):
    assert route().max() == 9.5


def test_a_subclasss_intervals_come_from_its_own_errors():
    assert capped().fit_series(Y).forecast_interval(1)["upper"].item() > 10.5


def test_a_subclasss_fit_is_called():
    class Noting(MLPForecaster):
        def fit(self, X, y):
            super().fit(X, y).rows_ = len(X)
            return self

    assert Noting(**quick(lags=5).get_params()).fit_series(Y).rows_ == 115


@pytest.mark.parametrize(
    ("regressor", "lags"),
    [
        (make_pipeline(quick(lags=7)), 7),
        (GridSearchCV(TransformedTargetRegressor(quick()), {"regressor__lags": [2, 31]}, cv=2), 31),
        (GridSearchCV(make_pipeline(Ridge()), {"ridge": [quick(lags=4), quick(lags=5)]}, cv=2), 5),
        (RandomizedSearchCV(quick(), {"lags": stats.randint(2, 9)}, n_iter=2, cv=2), 8),
        (RandomizedSearchCV(quick(), {"lags": stats.poisson(1, loc=1)}, n_iter=2, cv=2), 12),
    ],
)
def test_windows_are_as_wide_as_a_wrapped_models_lags(regressor, lags):
    assert SktimeMLPForecaster(regressor).fit(Y).regressor_.n_features_in_ == lags


def test_a_panels_networks_average_their_direct_and_recursive_forecasts():
    model = quick(lags=6).fit_series(PANEL, horizon=3)

    def predict(values):
        return model.predict(pd.DataFrame([values[-6:]], columns=model.feature_names_in_))[0]

    path = PANEL["shop 0"].tolist()
    direct = predict(path)
    for _ in range(3):
        path.append(predict(path)[0])
    inner = model._forecast_model
    found = inner.window_member.paths(inner.tail, inner.tail.latest, np.arange(1, 4))[0, :, 0, 0]
    assert np.abs(direct - path[-3:]).max() > 0.01
    np.testing.assert_allclose(found, (direct + path[-3:]) / 2)
