import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import panel, rolled, seasonal
from skhess import make_windows


def test_the_smallest_case():
    X, y = make_windows([1, 1, 2, 3], 2)
    assert X.to_dict("list") == {"y_lag2": [1, 1], "y_lag1": [1, 2]} and y.tolist() == [2, 3]


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=12, max_size=40), st.integers(1, 6), st.integers(1, 6)
)
def test_windows_equal_shifts_and_round_trip(values, lags, horizon):
    series = pd.Series(values)
    X, y = make_windows(series, lags, horizon=horizon)
    shifts = pd.concat([series.shift(k) for k in range(lags, -horizon, -1)], axis=1).dropna()
    table = np.column_stack([X, y])
    np.testing.assert_array_equal(table, shifts)
    assert X.index.equals(shifts.index) and [*table[0], *table[1:, -1]] == values


def test_regressors_stand_at_the_right_times():
    y = pd.Series(np.arange(6.0), pd.date_range("2020", periods=6))
    exog = pd.DataFrame({"price": 100 + y, "day": list("abaaba")})
    X, targets = make_windows(y, 2, horizon=2, exog=exog[::-1], past_exog=(y + 10).rename("rate"))
    assert X.iloc[0].to_dict() == {
        "y_lag2": 0, "y_lag1": 1, "rate_lag2": 10, "rate_lag1": 11,
        "price_step1": 102, "day=a_step1": 1, "day=b_step1": 0,
        "price_step2": 103, "day=a_step2": 1, "day=b_step2": 0,
    }  # fmt: skip
    assert targets.iloc[0].to_dict() == {"y_step1": 2, "y_step2": 3} and X.index[0] == y.index[2]


def test_a_regressor_named_like_a_lag_is_not_taken_for_one():
    y = seasonal(40)
    X, targets = make_windows(y, 4, exog=pd.DataFrame({"price_lag9": y * 2}))
    assert rolled(lags=2).fit(X, targets).to_torch().networks[0][0].in_features == 3


def test_a_panels_windows_stay_within_a_series_and_run_in_time():
    data = panel()
    X, y = make_windows(data, 5)
    assert X.index.get_level_values("month").is_monotonic_increasing
    for shop in data.index.unique("shop"):
        own_X, own_y = make_windows(data[shop], 5)
        assert X.loc[shop].equals(own_X) and y[shop].equals(own_y)
    with pytest.raises(ValueError, match="swaplevel"):
        make_windows(data.swaplevel(), 5)


@pytest.mark.parametrize(
    ("freq", "period", "n"),
    [("h", 24, 600), ("30min", 48, 600), ("D", 7, 200), ("B", 5, 200), ("W", 52, 300),
     ("MS", 12, 100), ("QS", 4, 50), ("D", 365, 1800), ("h", 168, 1500), (None, 30, 400),
     (None, 7, 100)],
)  # fmt: skip
def test_automatic_lags_find_the_season(freq, period, n):
    rng = np.random.default_rng(0)
    truth = np.resize(rng.normal(size=period), n + period) + np.arange(n + period) / n
    y = pd.Series(truth[:n] + 0.1 * rng.normal(size=n))
    if freq:
        y.index = pd.date_range("2001", periods=n, freq=freq)
    model = rolled().fit_series(y)
    assert model.lags_ >= period
    assert np.abs(model.forecast(period) - truth[n:]).mean() < 0.25
