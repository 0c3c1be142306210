"""What keeps wide and large data fast must not change what they give."""

import joblib
import numpy as np
import pandas as pd
import pytest

from helpers import panel, quick, seasonal
from skhess import forecast
from skhess.series.calendar import OFF_CALENDAR, Calendar

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2024", periods=600)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_share_a_panel_and_change_nothing(backend):
    y = pd.DataFrame(RNG.poisson(20, (40, 1000)), DAYS[:40]).unstack()
    serial = quick(max_steps=5).fit_series(y).forecast_table(40)
    with joblib.parallel_config(backend):
        model = quick(max_steps=5, n_jobs=2).fit_series(y)
        model.forecast(1, series=0)  # what this caches must still travel to the workers
        shared = model.forecast_table(40)
    pd.testing.assert_frame_equal(shared, serial, rtol=1e-6)


def test_a_bent_effect_is_found_among_many_regressors():
    exog = pd.DataFrame(RNG.normal(size=(600, 40)), DAYS).add_prefix("x")
    y = 20 + 4 * exog["x33"].abs() + 2 * exog["x7"] + 0.2 * RNG.normal(size=600)
    found = quick(max_steps=0).fit_series(y[:-30], exog=exog).forecast(30, exog)
    assert (found - y[-30:]).abs().mean() < 0.4


def test_a_frame_too_wide_for_windows_still_forecasts_each_column():
    truth = 10 + np.outer(DAYS[:100].day_of_week > 4, np.arange(150) / 50)
    frame = pd.DataFrame(truth + 0.1 * RNG.normal(size=truth.shape), DAYS[:100])
    model = quick().fit_series(frame[:-7], horizon=7)
    assert "windows" not in model.members_
    assert np.abs(model.forecast(7).to_numpy() - truth[-7:]).mean() < 0.1


def test_a_repeated_request_is_never_stale():
    y, exog = seasonal(100), pd.DataFrame({"x": RNG.normal(size=104)}, seasonal(104).index)
    y = y + exog["x"][:100]
    model = quick().fit_series(y, exog=exog)
    first = model.forecast(3, exog)
    np.testing.assert_allclose(model.forecast(3, exog + 1) - first, 1, atol=0.2)
    assert not model.update(y[-1:] + 0.3, exog).forecast(3, exog).equals(first)


def test_updates_of_some_series_equal_the_whole_history():
    whole = panel()
    latest = whole.groupby("shop").tail(5).drop("shop 1")
    model, fitted = (quick().fit_series(whole.drop(latest.index)) for _ in range(2))
    model.update(latest[["shop 3"]]).update(
        whole.groupby("shop").tail(7).drop(["shop 1", "shop 3"])
    )
    np.testing.assert_allclose(model.forecast(4), forecast(fitted, whole, 4))


@pytest.mark.parametrize("freq", ["MS", "2ME", "QE-NOV", "QS", "YE", "YS-JUL", "W-THU", "2W", "3h"])
def test_calendar_arithmetic_agrees_with_pandas(freq):
    times = pd.date_range("1965-03-01 06:00", periods=60, freq=freq)
    calendar, positions = Calendar(times[20], times.freq), np.arange(-20, 40)
    assert (calendar.local_times(positions) == times).all()
    np.testing.assert_array_equal(calendar.positions(times, "y"), positions)
    assert (calendar.positions(times + pd.Timedelta(hours=25), "y") == OFF_CALENDAR).all()
