"""Components, holidays and the summary of a fit."""

import holidays
import numpy as np
import pandas as pd
import pytest

from helpers import panel, quick, rolled, seasonal
from skhess import MLPForecaster, backtest

DAYS = pd.date_range("2020-01-01", periods=1460)
RNG = np.random.default_rng(0)
EXOG = pd.DataFrame({"offer": RNG.random(1460) < 0.1, "heat": RNG.normal(15, 5, 1460)}, DAYS)
US = holidays.country_holidays("US", years=range(2019, 2025))
PLANTED = pd.DataFrame(
    {
        "level": 200.0,
        "week": 14 * ((DAYS.day_of_week > 4) - 2 / 7),
        "year": 20 * np.cos(2 * np.pi * DAYS.day_of_year / 365.25),
        "special days": -40.0 * np.isin(DAYS.date, list(US)),
        "offer": 25.0 * EXOG["offer"],
        "heat": 2 * (EXOG["heat"] - EXOG["heat"].median()),
    },
    DAYS,
)
Y = PLANTED.sum(axis=1) + RNG.normal(0, 2, 1460)


def test_components_recover_planted_effects():
    model = MLPForecaster(holidays="US", random_state=0).fit_series(Y[:-365], exog=EXOG)
    parts = model.explain(365, EXOG)
    assert parts.columns.tolist() == [*PLANTED, "network"]
    assert ((parts[PLANTED.columns] - PLANTED[-365:]).abs().mean() < 1.5).all()
    assert (parts["special days"] - PLANTED["special days"][-365:]).abs().max() < 8
    assert parts["network"].abs().mean() < 1.5
    assert parts["offer"][~EXOG["offer"]].abs().mean() < 0.3


def test_an_effect_that_multiplies_is_given_in_the_units_of_the_data():
    level = np.geomspace(200, 1000, 1460)
    y = level * (1 + 0.5 * EXOG["offer"]) * np.exp(RNG.normal(0, 0.02, 1460))
    offer = EXOG["offer"].rename("level")
    parts = quick().fit_series(y[:-30], exog=offer).explain(30, offer)
    on = EXOG["offer"][-30:]
    np.testing.assert_allclose(parts["level (regressor)"][on], 0.5 * parts["level"][on], rtol=0.25)


@pytest.mark.parametrize(
    "y",
    [
        seasonal(100),
        seasonal(100).to_numpy(),
        seasonal(500, period=24, freq="h") ** 6,
        panel(),
        pd.DataFrame({"a": seasonal(60), "b": -seasonal(60)}),
        pd.Series(RNG.poisson(0.2, 300), DAYS[:300]),
        np.zeros(30),
    ],
)
def test_components_sum_to_the_forecast(y):
    model = quick().fit_series(y)
    parts, expected = model.explain(30), model.forecast(30)
    total = parts.sum(axis=1) if expected.ndim == 1 else parts.T.groupby(level=0).sum().T
    assert parts.index.equals(expected.index) and parts.notna().all(axis=None)
    np.testing.assert_allclose(total, expected, atol=1e-9)


def test_a_rolled_model_has_no_components_and_no_holidays():
    with pytest.raises(ValueError, match='strategy="auto"'):
        rolled().fit_series(Y[:50]).explain(3)
    with pytest.raises(ValueError, match='strategy="auto"'):
        rolled(holidays="US").fit_series(Y[:50])
    with pytest.raises(ValueError, match="needs a series with dates"):
        quick(holidays="US").fit_series(Y.to_numpy())


NEW_YEARS = pd.to_datetime(["2020-01-25", "2021-02-12", "2022-02-01", "2023-01-22"])


@pytest.mark.parametrize(
    "given",
    [
        NEW_YEARS,
        list(NEW_YEARS.strftime("%Y-%m-%d")),
        pd.Series(NEW_YEARS),
        set(NEW_YEARS),
        pd.DataFrame({"holiday": "New Year", "ds": NEW_YEARS}),
        dict.fromkeys(NEW_YEARS.date, "New Year"),
        pd.Series("New Year", NEW_YEARS),
        pd.Series(DAYS.isin(NEW_YEARS), DAYS),
    ],
)
def test_a_moving_feast_and_its_eve_are_learned_from_three_sights(given):
    truth = pd.Series(100.0 - 60 * DAYS.isin(NEW_YEARS), DAYS)
    truth[NEW_YEARS - pd.Timedelta(days=1)] += 30
    y = (truth + np.random.default_rng(1).normal(0, 2, 1460))[:"2022-12-31"]
    assert (quick(holidays=given).fit_series(y).forecast(60) - truth).abs().max() < 7


@pytest.mark.parametrize("given", ["US", "us-ny", holidays.country_holidays("US")])
def test_a_holiday_never_seen_borrows_from_the_others(given):
    y = (200 + PLANTED["special days"] + RNG.normal(0, 2, 1460))["2023-01-01":"2023-10-31"]
    found = quick(holidays=given).fit_series(y).forecast(30)
    assert found["2023-11-23"] == pytest.approx(160, abs=12) and found["2023-11-16"] > 193


def test_a_holiday_changes_the_shape_of_the_day():
    hours = pd.date_range("2023-01-01", "2023-11-24 23:00", freq="h", tz="America/Chicago")
    working = ~np.isin(hours.date, list(US))
    truth = pd.Series(50 + 40 * working * np.sin(np.pi * hours.hour / 24) ** 2, hours)
    y = truth[:-72] + RNG.normal(0, 2, len(hours) - 72)
    assert (quick(holidays="US").fit_series(y).forecast(72) - truth).abs().max() < 8


@pytest.mark.parametrize("rule", ["W-SUN", "W-MON", "ME"])
def test_a_holiday_moves_between_weeks_and_months(rule):
    days = pd.date_range("2012-01-01", "2023-12-31")
    feasts = [
        day
        for day, name in holidays.country_holidays("CN", years=range(2012, 2024)).items()
        if day.month < 3 and day.day > 3 * (day.month == 1)
    ]
    truth = pd.Series(100.0 - 60 * np.isin(days.date, feasts), days).resample(rule).sum()[1:-1]
    y = truth * np.exp(np.random.default_rng(2).normal(0, 0.003, len(truth)))
    steps = len(y["2023":])
    without, given = (
        backtest(quick(holidays=each), y, steps, n_origins=1).summary["MAE"].iloc[0]
        for each in (None, feasts)
    )
    assert given < 0.7 * without


def test_the_summary_says_what_was_decided():
    model = quick(holidays="US", power=0.5).fit_series(Y, exog=EXOG, horizon=9)
    lines = {
        name: text.strip()
        for name, text in (line.split(":", 1) for line in model.summary().splitlines())
    }
    assert lines["seasons"] == "week (7 steps), year (365 steps)"
    assert (lines["transform"], lines["bounds"]) == ("Box-Cox, power 0.50", "at least 0")
    assert (lines["horizon"], lines["known regressors"]) == ("9 steps", "offer, heat")
    assert lines["members"].startswith(f"networks {model.members_['networks']:.0%}")
    assert "1 ended early" in rolled().fit_series(panel((60, 50), (1, 1))).summary()
