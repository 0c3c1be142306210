import io
import json
import pickle
from datetime import timedelta, timezone
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

from helpers import panel, quick, seasonal
from saved import make_format_1, make_format_2
from skhess import HessianSearchCV
from skhess.saving import state
from skhess.sktime import SktimeMLPForecaster

SAVED = Path(__file__).parent / "saved"


def through_joblib(model):
    joblib.dump(model, buffer := io.BytesIO())
    return joblib.load(io.BytesIO(buffer.getvalue()))


def through_skops(model):
    data = skops.io.dumps(model)
    return skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))


ROUTES = [lambda model: pickle.loads(pickle.dumps(model)), through_joblib, through_skops]
SERIES = {
    "monthly": seasonal(60),
    "periods": seasonal(60).to_period(),
    "zoned": seasonal(60, freq="h").tz_localize("Asia/Kolkata"),
    "mid-month": seasonal(60, freq=pd.DateOffset(months=1), start="2000-01-15"),
    "six-day week": seasonal(60, freq=pd.offsets.CDay(weekmask="1111110", holidays=["2000-03-13"])),
    "a named offset": seasonal(60, freq="h").tz_localize(timezone(timedelta(hours=-7), "PDT")),
    "a fixed CET": seasonal(60, freq="h", start="2024-03-28 12:00").tz_localize(
        timezone(timedelta(hours=1), "CET")
    ),
    "a dateutil zone": seasonal(60, freq="h").tz_localize("dateutil/Europe/Paris"),
    "a business calendar": seasonal(
        60, freq=pd.offsets.CDay(calendar=np.busdaycalendar("0111110"))
    ),
    "opening hours": seasonal(400, freq="h").between_time("09:00", "17:00"),
    "undated": seasonal(60).to_numpy(),
    "panel": panel(),
    "hierarchy": pd.concat({1: panel(), 2: panel()}),
    "joint": pd.DataFrame({"a": seasonal(60), "b": seasonal(60, seed=1)}),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", SERIES)
def test_a_forecaster_round_trips(route, name):
    model = quick().fit_series(SERIES[name])
    loaded = route(model)
    found, expected = loaded.forecast_interval(30), model.forecast_interval(30)
    np.testing.assert_array_equal(found, expected)
    assert found.index.names == expected.index.names and found.columns.equals(expected.columns)
    assert list(map(str, found.index)) == list(map(str, expected.index))
    assert loaded.history_.equals(model.history_) and loaded.curvature_ == model.curvature_


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("y", [seasonal(60), seasonal(60).to_period()])
def test_the_other_estimators_round_trip(route, y):
    exog = pd.DataFrame({"month": y.index.strftime("%b")}, y.index)
    for cv in (None, TimeSeriesSplit(2)):
        search = HessianSearchCV(quick(), {"lags": [3, 6]}, cv=cv, n_best=2).fit_series(
            y[:57], exog=exog
        )
        assert route(search).forecast(3, exog).equals(search.forecast(3, exog))
    adapter = SktimeMLPForecaster(quick()).fit(y, fh=[-1, 0, 2])
    assert route(adapter).predict().equals(adapter.predict())
    assert route(quick()).get_params() == quick().get_params()


def test_the_state_is_plain_and_does_not_grow_with_the_data():
    small, large = (quick(lags=5).fit_series(seasonal(n, freq="h")) for n in (12_000, 60_000))
    assert len(pickle.dumps(large)) < 1.05 * len(pickle.dumps(small))
    assert skops.io.get_untrusted_types(data=skops.io.dumps(large)) == [
        "skhess.forecaster.MLPForecaster"
    ]


def test_a_model_forecasts_without_its_device():
    model = quick().fit_series(seasonal())
    expected = model.forecast_interval(3)
    assert ROUTES[0](model.set_params(device="cuda:99")).forecast_interval(3).equals(expected)


def test_format_1_still_opens():
    model = pickle.loads((SAVED / "format_1.pickle").read_bytes())
    expected = json.loads((SAVED / "format_1.json").read_text())
    exog = pd.DataFrame({"promotion": ["no", "yes", "no"]}, pd.to_datetime(expected["dates"]))
    np.testing.assert_allclose(model.forecast(3, exog), expected["forecast"], rtol=1e-9)
    np.testing.assert_allclose(
        model.forecast_interval(3, exog=exog), expected["interval"], rtol=1e-9
    )
    assert model.curvature_.expected_error == pytest.approx(expected["expected_error"])
    assert model.history_.index[-1] == model.max_steps


@pytest.mark.parametrize(
    "name", ["series", "regressors", "panel", "joint", "search", "table", "sktime"]
)
@pytest.mark.parametrize("route", [lambda model: model, *ROUTES])
def test_every_kind_of_model_migrates_from_format_1(name, route):
    model = route(pickle.loads((SAVED / "format_1" / f"{name}.pickle").read_bytes()))
    expected = json.loads((SAVED / "format_1" / "expected.json").read_text())[name]
    assert clone(model).get_params().keys() == model.get_params().keys()
    results = make_format_1.results(name, model)
    if name == "table":  # the input trace now goes through the centring, and has its own tests
        del results[2], expected[2]
    for found, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5 if name == "table" else 1e-9)


@pytest.mark.parametrize("name", ["series", "shop", "joint", "recursive", "search", "sktime"])
@pytest.mark.parametrize("route", [lambda model: model, *ROUTES])
def test_every_kind_of_model_opens_from_format_2(name, route):
    model = route(pickle.loads((SAVED / "format_2" / f"{name}.pickle").read_bytes()))
    expected = json.loads((SAVED / "format_2" / "expected.json").read_text())[name]
    for found, wanted in zip(make_format_2.results(name, model), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("route", ROUTES)
def test_torchs_own_settings_round_trip(route):
    model = quick(dtype=torch.float32, device=torch.device("cpu")).fit_series(seasonal(60))
    assert route(model).get_params() == model.get_params()


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(state, "FORMAT", state.FORMAT + 1)
        data = pickle.dumps(quick())
    with pytest.raises(ValueError, match="format 3.*Upgrade skhess"):
        pickle.loads(data)
