"""Series as users bring them, through every way in."""

import warnings

import numpy as np
import pandas as pd
import pytest

from helpers import quick, seasonal
from skhess import HessianSearchCV, backtest, forecast, make_windows
from skhess.sktime import SktimeMLPForecaster

CLEAN = (10 * seasonal(60, period=7, freq="D")).round()
FITTED = quick().fit(*make_windows(CLEAN, 7))
WAYS_IN = {
    "make_windows": lambda y: make_windows(y, 7)[0],
    "fit_series": lambda y: quick(lags=7).fit_series(y).forecast(3),
    "intervals": lambda y: quick(lags=7).fit_series(y).forecast_interval(3),
    "forecast": lambda y: forecast(FITTED, y, 3),
    "backtest": lambda y: backtest(quick(lags=7), y, 3, n_origins=2, season=7).forecasts.set_index(
        "time"
    )["forecast"],
    "search": lambda y: HessianSearchCV(quick(), {"lags": [6, 7]}).fit_series(y).forecast(3),
    "sktime": lambda y: SktimeMLPForecaster(quick(lags=7)).fit(y).predict([1, 2, 3]),
}


@pytest.fixture(params=WAYS_IN)
def way(request):
    return WAYS_IN[request.param]


def read_only(y):
    values = y.to_numpy().copy()
    values.flags.writeable = False
    return values


SAME_VALUES = {
    "integers": lambda y: y.astype(int),
    "float32": lambda y: y.astype("float32"),
    "nullable integers": lambda y: y.astype("Int64"),
    "nullable floats": lambda y: y.astype("Float64"),
    "numbers as text": lambda y: y.astype(str),
    "frame": lambda y: y.to_frame(),
    "array": lambda y: y.to_numpy(),
    "read-only array": read_only,
    "list": lambda y: y.tolist(),
    "no freq": lambda y: y.set_axis(pd.DatetimeIndex(y.index.values)),
    "time zone": lambda y: y.tz_localize("Australia/Melbourne"),
    "periods": lambda y: y.to_period(),
    "integer index": lambda y: y.set_axis(np.arange(1900, 1960)),
    "ISO strings": lambda y: y.set_axis(y.index.strftime("%Y-%m-%d")),
    "date objects": lambda y: y.set_axis(y.index.date),
    "newest first": lambda y: y[::-1],
    "shuffled": lambda y: y.sample(frac=1, random_state=0),
}
UNDATED = {"array", "read-only array", "list", "integer index"}
#: sktime refuses these itself, before any forecaster sees them.
NOT_SKTIME = {"numbers as text", "list", "ISO strings", "date objects", "newest first", "shuffled"}


@pytest.mark.parametrize("form", SAME_VALUES)
def test_other_forms_give_the_same_result(way, form):
    given = SAME_VALUES[form](CLEAN)
    if way is WAYS_IN["sktime"] and form in NOT_SKTIME:
        with pytest.raises(TypeError):
            way(given)
    else:  # without dates, the week is a cycle that the data show
        expected = way(CLEAN.reset_index(drop=True) if form in UNDATED else CLEAN)
        np.testing.assert_allclose(
            np.ravel(way(given)).astype(float),
            np.ravel(expected),
            rtol=1e-3 * (form == "integer index"),
        )


def with_value(value):
    y = CLEAN.astype(object if isinstance(value, str) else float)
    y.iloc[[20, 30]] = value
    return y


IRREGULAR = pd.Timestamp("2020") + pd.to_timedelta(
    np.random.default_rng(0).integers(1, 9999, 60).cumsum(), "s"
)
FAULTS = {
    "day or month": (
        CLEAN.set_axis(CLEAN.index.strftime("%d/%m/%Y")),
        "'01/01/2000'.*Parse the dates",
    ),
    "repeated": (pd.concat([CLEAN, CLEAN.iloc[[9, 20]]]).sort_index(), "repeats 2000-01-10"),
    "irregular": (CLEAN.set_axis(IRREGULAR), "no regular step.*resample.*values alone"),
    "months as integers": (
        CLEAN.set_axis(200001 + np.arange(60) // 12 * 100 + np.arange(60) % 12),
        "no regular step",
    ),
    "dot": (with_value("."), r"'\.' at 2000-01-21"),
    "question mark": (with_value("?0.2"), r"'\?0.2' at 2000-01-21"),
    "thousands": (with_value("4,124.51"), "'4,124.51' at 2000-01-21.*thousands"),
    "infinity": (with_value(np.inf), "'inf' at 2000-01-21"),
    "dates as a column": (CLEAN.reset_index(), "column 'index'.*Dates belong in the index"),
    "blank date": (CLEAN.set_axis(CLEAN.index.where(np.arange(60) != 5)), "no date in row 5"),
    "all blank": (CLEAN * np.nan, "no values at all"),
    "too short": (CLEAN[:5], "5 (were given|rows)"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_named(way, fault):
    given, message = FAULTS[fault]
    if way is WAYS_IN["sktime"] and fault in (
        "day or month",
        "dot",
        "question mark",
        "thousands",
        "blank date",
        "dates as a column",
    ):
        message = None  # sktime's own refusal
    if way is WAYS_IN["forecast"] and fault == "dates as a column":
        message = "history has the columns"
    with pytest.raises((ValueError, TypeError), match=message):
        way(given)


def test_blanks_and_absent_dates_are_the_same_and_warn_once(way):
    blank = with_value(np.nan)
    results = []
    for given in (blank, blank.dropna()):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results.append(way(given))
        [warning] = [w for w in caught if "blank" in str(w.message)]
        assert "2 of 60" in str(warning.message) and "2000-01-21" in str(warning.message)
        assert warning.filename == __file__ or way is WAYS_IN["sktime"]
    assert results[0].equals(results[1]) and results[0].index[-1] == way(CLEAN).index[-1]


def test_the_callers_data_are_untouched(way):
    given = with_value(np.nan)
    with pytest.warns(UserWarning):
        way(given)
    pd.testing.assert_series_equal(given, with_value(np.nan))


def dated(freq, start="2021-02-01", tz=None):
    return pd.date_range(start, periods=63, freq=freq, tz=tz, name="when")


INDEXES = [
    *map(
        dated,
        [
            "s",
            "15min",
            "h",
            "D",
            "2D",
            "B",
            "W-WED",
            "MS",
            "ME",
            "BME",
            "QS-FEB",
            "QE",
            "YS",
            "YE-JUN",
        ],
    ),
    dated(pd.DateOffset(months=1), "2021-02-15"),
    dated(pd.offsets.CDay(weekmask="Sun Mon Tue Wed Thu")),
    dated("MS", "1723-01-01"),
    dated("8YS", "1700-01-01").as_unit("ns"),
    dated("2000D", "1700-01-01").as_unit("ns"),
    dated("D", "2021-01-27 09:30", "Europe/Berlin"),  # the clocks change among the last three
    dated("h", "2021-10-28 13:00", "Europe/Berlin"),
    dated("D", tz="UTC").tz_convert("America/New_York"),
    pd.period_range("2020", periods=63, freq="Q", name="when"),
    pd.period_range("2020", periods=63, freq="2M"),
    pd.Index(np.arange(63) * 5 + 1700),
]


@pytest.mark.filterwarnings("ignore:.*blank or absent")
@pytest.mark.parametrize("index", INDEXES, ids=lambda index: f"{index[0]}|{index[1]}")
@pytest.mark.parametrize("absent", [[], [10, 11, 40]])
def test_forecasts_continue_the_index(index, absent):
    y = pd.Series(CLEAN.values, pd.Index(list(index[:60]), name=index.name).delete([])).drop(
        index[absent]
    )
    found = forecast(FITTED, y, 3).index
    assert found.tolist() == index[60:].tolist() and found.name == index.name


@pytest.mark.filterwarnings("ignore:.*blank or absent")
def test_filled_values_are_inputs_but_never_targets():
    nan = np.nan
    X, y = make_windows([nan, 1, 2, 3, nan, 5, 6, nan, nan, 9, 10, 11, 12], 3)
    assert y.to_dict() == {5: 5, 6: 6, 11: 11, 12: 12}  # 9 and 10 follow mostly filled windows
    assert X.loc[[5, 11]].to_numpy().tolist() == [[2, 3, 3], [6, 9, 10]]


def test_a_blank_end_does_not_shift_the_dates():
    y = CLEAN.copy()
    y.iloc[-2:] = np.nan
    with pytest.warns(UserWarning, match="2 of 60"):
        assert forecast(FITTED, y, 1).equals(forecast(FITTED, y.ffill(), 1))


@pytest.mark.parametrize("pattern", ["%Y", "%Y%m", "%Y%m%d"])
def test_dates_read_as_a_column_of_integers_are_not_forecast(pattern):
    dates = pd.date_range("1950", periods=60, freq="YS").strftime(pattern).astype(int)
    with pytest.raises(ValueError, match="'when' of y looks like dates"):
        quick().fit_series(pd.DataFrame({"when": dates, "value": CLEAN.to_numpy()}))
