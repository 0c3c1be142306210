"""Calendars and tables as people have them, through every way in."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from helpers import quick, seasonal
from skhess import HessianSearchCV, MLPForecaster, backtest, forecast, hessian_traces, make_windows
from skhess.metrics import hit_rate_scorer

pytestmark = pytest.mark.filterwarnings("ignore:.*blank or absent")
FITTED = quick().fit(*make_windows(seasonal(60, period=7), 7))


def as_table(y):
    return pd.DataFrame({"when": y.index, "units": y.to_numpy()})


def next_times(way, y, later):
    """Return the times of a forecast from the end of y. `later` has the next three values."""
    if way == "forecast":
        return forecast(FITTED, y, 3).index
    if way == "backtest":
        return backtest(quick(), pd.concat([y, later]), 3, n_origins=1).forecasts["time"]
    if way == "table":
        return (
            quick().fit_series(as_table(y), target="units", time="when").forecast_table(3)["when"]
        )
    if way == "update":
        return quick().fit_series(y[:-4]).update(y[-4:-1]).update(y[-1:]).forecast(3).index
    model = HessianSearchCV(quick(), {"lags": [3]}) if way == "search" else quick()
    return model.fit_series(y).forecast_interval(3).index


def values_on(index):
    return pd.Series(seasonal(len(index), period=7, freq="h").to_numpy(), index)


HOURS = pd.date_range("2024-02-05", "2024-04-08 23:00", freq="h")
DAYS = pd.date_range("2019-01-01", "2023-06-06")
SHOP = HOURS[(HOURS.hour >= 7) & (HOURS.hour <= 17)][:-9]
OFFICE = HOURS[(HOURS.day_of_week < 5) & (HOURS.hour >= 10) & (HOURS.hour <= 16)][:-5]
SHORT_SATURDAYS = SHOP[(SHOP.day_of_week < 5) | ((SHOP.day_of_week == 5) & (SHOP.hour < 13))]
THIRTIETHS = pd.DatetimeIndex(
    [pd.Timestamp("2019-01-30") + pd.DateOffset(months=k) for k in range(52)]
)
TOKYO = pd.date_range("2019", periods=50, freq="MS", tz="Asia/Tokyo")
BERLIN = pd.date_range("2024-02-01", "2024-04-05", tz="Europe/Berlin")
CALENDARS = {
    "opening hours": (SHOP, SHOP),
    "weekday hours": (OFFICE, OFFICE),
    "zoned opening hours": (OFFICE.tz_localize("Europe/Rome"),) * 2,
    "opening hours with gaps": (SHOP.delete([5, 6, 100, 333]), SHOP),
    "five days of opening hours": (SHOP[:57],) * 2,
    "short Saturdays": (SHORT_SATURDAYS,) * 2,
    "half hours past": (OFFICE + pd.Timedelta("30min"),) * 2,
    "business hours": (pd.date_range("2024-01-01 09:00", periods=122, freq="bh"),) * 2,
    "the 30th": (THIRTIETHS,) * 2,
    "the 30th, from February": (THIRTIETHS[:-11],) * 2,
    "Arrow": (pd.Index(DAYS[-60:], dtype=pd.ArrowDtype(pa.timestamp("us"))), DAYS),
    "Arrow in a zone": (
        pd.Index(TOKYO, dtype=pd.ArrowDtype(pa.timestamp("us", "Asia/Tokyo"))),
        TOKYO,
    ),
    "Arrow dates": (pd.Index(DAYS[-60:].date, dtype=pd.ArrowDtype(pa.date32())), DAYS),
    "datetime objects in a zone": (pd.Index(TOKYO.to_pydatetime(), dtype=object), TOKYO),
    "changing offsets": (pd.Index(map(str, BERLIN)), BERLIN.tz_localize(None)),
    "slashes": (DAYS[-60:].strftime("%Y/%m/%d"), DAYS),
    "month names": (DAYS[-30:].strftime("%d %b %Y"), DAYS),
}
WAYS = ["fit_series", "forecast", "backtest", "table", "update", "search"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", CALENDARS)
def test_a_calendar_is_continued(name, way):
    given, expected = CALENDARS[name]
    y = values_on(given)
    assert list(next_times(way, y[:-3], y[-3:])) == list(expected[-3:])


@pytest.mark.parametrize("way", WAYS)
def test_weekends_that_stopped_years_ago_are_closed(way):
    y = values_on(DAYS[(DAYS.day_of_week < 5) | (DAYS.year < 2020)])
    with pytest.warns(UserWarning, match="104 old rows"):
        assert list(next_times(way, y[:-3], y[-3:])) == list(y.index[-3:])


@pytest.mark.parametrize("index", [SHOP, OFFICE, SHORT_SATURDAYS])
def test_the_shape_of_an_opening_day_is_forecast(index):
    truth = pd.Series(50 + 30 * (index.hour == 12) + 10 * (index.day_of_week == 4), index, float)
    y = truth + np.random.default_rng(0).normal(size=len(index))
    assert (quick().fit_series(y[:-40]).forecast(40) - truth[-40:]).abs().max(skipna=False) < 4


@pytest.mark.parametrize("share", [0.05, 0.3])
@pytest.mark.parametrize("days", [4, 15, 40])
def test_hours_that_are_absent_by_chance_are_not_closed(share, days):
    for seed in range(5):
        index = HOURS[: 24 * days]
        index = index[np.random.default_rng(seed).random(len(index)) > share]
        found = forecast(FITTED, values_on(index), 200).index
        assert (np.diff(found) == pd.Timedelta("1h")).all()


DAILY = values_on(DAYS[:90])
STORES = pd.concat({21: DAILY, 22: DAILY}, names=["store", "date"])
WITH_TITLE = pd.read_csv(
    io.StringIO(
        "Sales report\n"
        + "date,a,b,c,d,e,f,g,h,i,j,k,y\n"
        + "".join(f"d{k}" + f",{k}" * 12 + "\n" for k in range(80))
    )
)
AMBIGUOUS = {
    "year and month": (values_on(pd.Index(range(202301, 202313))), "Build dates"),
    "year and week": (values_on(pd.Index(range(202301, 202353))), "Build dates"),
    "year, month and day": (values_on(pd.Index(range(20230101, 20230131))), "Build dates"),
    "levels of year and month": (
        values_on(pd.MultiIndex.from_product([range(2019, 2024), range(1, 13)])),
        "Build dates",
    ),
    "date strings first": (STORES.rename(str, level="date").swaplevel(), "level 'date'"),
    "dates in the middle": (pd.concat({"north": STORES.swaplevel()}), "level 'date'"),
    "descending row numbers": (DAILY.reset_index(drop=True)[::-1], "Set the dates.*reset_index"),
    "a monthly series among daily ones": (
        pd.concat({"a": values_on(DAYS[:300]), "b": values_on(DAYS[:300][DAYS[:300].day == 1])}),
        "Series 'b'.*every 28 steps",
    ),
    "a code for missing": (DAILY.mask(np.arange(90) % 5 == 0, -200), "-200 in 18 rows.*NaN"),
    "a title row": (WITH_TITLE, "index of y holds"),
}


@pytest.mark.parametrize("way", ["fit_series", "forecast", "backtest", "search"])
@pytest.mark.parametrize("name", AMBIGUOUS)
def test_what_is_ambiguous_is_refused_with_its_cause(name, way):
    y, message = AMBIGUOUS[name]
    with pytest.raises(ValueError, match=message):
        next_times(way, y, y[:0])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_long_table_as_y_is_told_to_name_its_columns(library):
    table = (
        STORES.rename("units").reset_index().assign(store=lambda t: "s" + t["store"].astype(str))
    )
    with pytest.raises(ValueError, match="target=, time= and id="):
        quick().fit_series(library(table))


def test_wholly_empty_rows_are_dropped():
    text = as_table(DAILY).to_csv(index=False) + ",\n,\n"
    table, expected = pd.read_csv(io.StringIO(text)), quick().fit_series(DAILY).forecast(3)
    np.testing.assert_allclose(
        quick().fit_series(table.set_index("when")).forecast(3), expected, 1e-6
    )
    np.testing.assert_allclose(
        quick().fit_series(table, target="units", time="when").forecast(3), expected, 1e-6
    )


def test_polars_frames_go_by_their_names_and_their_dates():
    rng = np.random.default_rng(0)
    exog = pd.DataFrame(rng.normal(size=(93, 2)), DAYS[:93], ["a", "b"]).rename_axis("day")
    y = (DAILY + 3 * exog["a"][:90]).rename("units").rename_axis("day")
    expected = quick().fit_series(y, exog=exog).forecast(3, exog)
    dated = pl.from_pandas(exog.reset_index()).with_columns(pl.col("day").cast(pl.Date))
    model = quick().fit_series(pl.from_pandas(y.reset_index()), exog=dated)
    for future in (dated.select("b", "day", "a"), dated.tail(3).select("b", "a")):
        found = model.forecast(3, future)
        assert found.index.tolist() == expected.index.tolist() and found.name == "units"
        np.testing.assert_allclose(found, expected)


@pytest.mark.skipif(
    not hasattr(StandardScaler().fit(pl.DataFrame({"a": [0.0, 1.0]})), "feature_names_in_"),
    reason="this scikit-learn cannot read the names of this polars",
)
def test_a_polars_table_of_windows_keeps_its_names():
    X, y = make_windows(DAILY, 9, exog=values_on(DAYS[:90]).rename("x") ** 2)
    expected, model = quick(lags=4).fit(X, y), quick(lags=4)
    pipeline = make_pipeline(StandardScaler(with_mean=False, with_std=False), model)
    pipeline.set_output(transform="polars").fit(pl.from_pandas(X), pl.from_pandas(y))
    np.testing.assert_allclose(pipeline.predict(pl.from_pandas(X)), expected.predict(X))
    assert hessian_traces(model, pl.from_pandas(X), y).input_names[-2:] == ("y_lag1", "x")
    assert hit_rate_scorer(model, pl.from_pandas(X), y) == hit_rate_scorer(expected, X, y)


@pytest.mark.parametrize("label", ["Fair", 1, True])
def test_a_holiday_name_that_is_blank_on_ordinary_days(label):
    is_fair = DAYS[:400].day_of_year % 23 == 0
    name = pd.Series(label, DAYS[:400], name="holiday").where(is_fair)
    truth = pd.Series(100.0 - 50 * is_fair, name.index)
    y = truth + np.random.default_rng(0).normal(size=400)
    found = quick().fit_series(y[:380], exog=name).forecast(20, name)
    assert is_fair[380:].any() and (found - truth[380:]).abs().max() < 4


@pytest.mark.parametrize("strategy", ["auto", "recursive"])
def test_a_regressor_that_begins_late_costs_no_rows(strategy):
    rng, days = np.random.default_rng(0), DAYS[:1030]
    truth = pd.Series(100 + 30 * np.sin(np.arange(1030) / 58.1) + 9 * (days.day_of_week > 4), days)
    y = truth[:1000] + rng.normal(0, 2, 1000)
    late = pd.Series(rng.normal(size=1030), days, name="x").where(np.arange(1030) >= 980)
    model = MLPForecaster(strategy=strategy, random_state=0)
    without, given = (
        (model.fit_series(y, exog=x).forecast(30, x) - truth[1000:]).abs().mean()
        for x in (None, late)
    )
    assert given < 1.25 * without + 0.2


@pytest.mark.parametrize("regressor", [quick(), Ridge()])
def test_a_past_regressor_in_the_history_is_not_taken_for_a_target(regressor):
    both = pd.DataFrame({"y": DAILY, "x": 100 * values_on(DAILY.index) ** 2})
    regressor.fit(*make_windows(both["y"], 7, horizon=4, past_exog=both["x"]))
    with pytest.raises(ValueError, match="past_exog="):
        forecast(regressor, both, 4)


def test_a_nameless_pipeline_with_a_regressor_is_told_to_keep_the_names():
    offer = pd.Series(np.arange(90) % 9 == 0, DAILY.index, float)
    y = 90 + DAILY + 10 * offer
    X, targets = (part.to_numpy() for part in make_windows(y, 7, exog=offer))
    with pytest.raises(ValueError, match="Keep the names"):
        forecast(make_pipeline(StandardScaler(), Ridge()).fit(X, targets), y, 3)
    lags_alone = make_pipeline(StandardScaler(), Ridge()).fit(X[:, :7], targets)
    assert forecast(lags_alone, y, 3).between(90, 120).all()


def test_dates_may_be_objects_with_changing_offsets():
    fixed = [
        time.astimezone(datetime.timezone(time.utcoffset())) for time in BERLIN.to_pydatetime()
    ]
    found = forecast(FITTED, values_on(pd.Index(fixed, dtype=object)), 1)
    assert found.index[0] == pd.Timestamp("2024-04-06")
