"""Series on which a forecaster easily goes wrong, each with the right answer, under defaults."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from skhess import MLPForecaster, forecast, hessian_scorer, make_windows

pytestmark = pytest.mark.filterwarnings("ignore:.*blank or absent")


def fit(y, **how):
    return MLPForecaster(random_state=1).fit_series(y, **how)


def dated(values, freq="D", start="2017-03-01", tz=None):
    index = pd.date_range(start, periods=len(values), freq=freq, tz=tz)
    return pd.Series(values, index, dtype=float)


def noisy(truth, sd=1.0, seed=5):
    return truth + np.random.default_rng(seed).normal(0, sd, len(truth))


def wave(n, period, size=10, level=100):
    return level + size * np.cos(2 * np.pi * np.arange(n) / period)


def error(y, truth, steps, exog=None):
    """Return the mean distance from the truth of a forecast of its last steps."""
    found = fit(y[:-steps], exog=exog).forecast(steps, exog)
    return np.abs(found.to_numpy() - np.asarray(truth)[-steps:]).mean()


# Seasons

MONTHS = np.array([3, -4, 0, 9, -7, 2, 25, 18, -9, -2, 6, 60])


@pytest.mark.parametrize(
    ("truth", "steps"),
    [
        (dated(wave(1460, 365.25, 20)), 365),
        (dated(wave(1095, 365.25, 20)), 365),
        (dated(100 + np.tile(MONTHS, 3), "MS"), 12),
        (pd.Series(100.0 + np.tile(MONTHS, 4)), 12),
        (dated(wave(156, 52.18, 20), "W"), 52),
    ],
    ids=["three years", "two years", "months twice", "undated thrice", "weeks twice"],
)
def test_a_season_seen_two_or_three_times(truth, steps):
    assert error(noisy(truth), truth, steps) < 1.5


@pytest.mark.parametrize(
    ("truth", "seasons"),
    [
        (dated(20 + 15 * (np.arange(800) % 17 == 3)), [17]),
        (dated(wave(900, 29.53)), [pytest.approx(29.53, abs=0.05)]),
        (dated(wave(900, 7) + 8 * (np.arange(900) % 10 < 3)), [7, 10]),
        (pd.Series(wave(1500, 24) - 12 * (np.arange(1500) // 24 % 7 > 4)), [24, 168]),
    ],
    ids=["deliveries", "tides", "week and rota", "undated day and week"],
)
def test_a_cycle_that_the_calendar_does_not_suggest(truth, seasons):
    model = fit(noisy(truth)[:-60])
    assert model.seasons_ == seasons
    assert (model.forecast(60) - truth[-60:]).abs().mean() < 0.7


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("walk", [False, True])
def test_no_season_is_found_where_there_is_none(seed, walk):
    values = noisy(np.zeros(700), seed=seed)
    model = MLPForecaster(max_steps=0).fit_series(dated(values.cumsum() if walk else values))
    assert model.seasons_ == []


@pytest.mark.parametrize("day", ["is_month_start", "is_month_end"])
def test_the_first_or_last_day_of_each_month(day):
    truth = dated(np.full(700, 50))
    truth += 40 * getattr(truth.index, day)
    assert (fit(noisy(truth)[:-70]).forecast(70) - truth[-70:]).abs().max() < 6


def test_a_fixed_and_a_moving_feast():
    truth = dated(np.full(1900, 200), start="2017-01-01")
    truth[["2017-04-14", "2018-03-30", "2019-04-19", "2020-04-10", "2021-04-02"]] = 120
    truth[truth.index.strftime("%m-%d") == "07-14"] = 300
    found = fit(noisy(truth, 3)[:"2021-02-28"]).forecast(200)
    assert (found - truth[found.index]).abs().max() < 15


@pytest.mark.parametrize("start", ["2025-01-10", "2025-08-08"])
@pytest.mark.parametrize("steps_past_change", [-30, 40])
def test_local_time_across_a_clock_change(start, steps_past_change):
    truth = dated(np.full(2200, 30), "h", start, "Europe/Berlin")
    truth += 60 * (truth.index.hour == 18)
    change = np.flatnonzero(np.diff(truth.index.map(lambda time: time.utcoffset())))[0]
    found = fit(noisy(truth)[: change + steps_past_change]).forecast(96)
    assert (found - truth[found.index]).abs().max() < 5


# Wild values

CLEAN = {
    "hourly": noisy(dated(wave(1200, 24, 300, 1000), "h"), 30),
    "monthly": noisy(dated(300 + np.arange(120) / 2 + np.tile(MONTHS, 10), "MS"), 5),
}


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("place", [-70, -6, -1])
@pytest.mark.parametrize("value", [0, 1e6])
def test_a_wild_value_changes_little(name, place, value):
    y, sd = CLEAN[name].copy(), {"hourly": 30, "monthly": 5}[name]
    expected = fit(y).forecast(24)
    y.iloc[place] = value
    assert (fit(y).forecast(24) - expected).abs().mean() < sd


def test_a_wild_value_in_an_update_changes_little():
    y = CLEAN["hourly"]
    expected = fit(y[:-1]).update(y[-1:]).forecast(24)
    assert (fit(y[:-1]).update(1e6).forecast(24) - expected).abs().max() < 30


@pytest.mark.parametrize("factor", [0.4, np.nan])
@pytest.mark.parametrize("year", ["2021", "2025"])
def test_a_bad_or_blank_year_changes_little(factor, year):
    y = CLEAN["monthly"].copy()
    expected = fit(y).forecast(12)
    y[year] *= factor
    assert (fit(y).forecast(12) / expected - 1).abs().mean() < 0.06


# Regressors

WEEKLY = dated(wave(640, 7))
OFFER = dated(np.r_[np.random.default_rng(3).random(540) < 0.12, np.ones(100)]).rename("offer")


def test_a_regressor_that_stays_on():
    truth = WEEKLY + 25 * OFFER
    assert error(noisy(truth), truth, 100, OFFER) < 2


@pytest.mark.parametrize("new_price", [3, 8])
def test_a_regressor_that_leaves_its_range(new_price):
    price = dated(np.r_[5 + np.arange(540) // 45 % 3 / 2, np.full(100, new_price)]).rename("price")
    truth = WEEKLY - 8 * price
    assert error(noisy(truth), truth, 100, price) < 0.2 * 8 * 2


def test_a_rare_flag():
    strike = dated(np.isin(np.arange(640), [60, 215, 382, 498, 630])).rename("strike")
    truth = WEEKLY - 70 * strike
    assert (fit(noisy(truth)[:-20], exog=strike).forecast(20, strike) - truth[-20:]).abs().max() < 7


def test_a_regressor_that_is_constant_up_to_rounding():
    rate = dated(np.r_[np.resize([0.7, 0.1 * 7, 0.7], 620), np.full(20, 0.9)]).rename("rate")
    assert error(noisy(WEEKLY), WEEKLY, 20, rate) < 0.6


# Trends

COLLAPSE = noisy(dated(wave(560, 7, 0.1, 1) * np.interp(range(560), [490, 510], [5000, 400])), 15)
BURSTY = pd.Series(np.exp(noisy(wave(700, 24, 0.6, 5), 0.1) + np.sin(np.arange(700) / 110) / 3))


def test_a_collapse_stays_near_its_new_level():
    assert fit(COLLAPSE).forecast(365).between(150, 2500).all()


def test_a_decay_levels_off():
    y = dated(np.exp(noisy(8 - np.arange(70) / 16, 0.1)), "MS")
    assert fit(y).forecast(24).between(y.iloc[-1] / 10, y.iloc[-1] * 1.2).all()


@pytest.mark.parametrize("since", [10, 60])
def test_a_level_break_is_no_trend(since):
    truth = WEEKLY + 40 * (np.arange(640) >= 540 - since)
    assert error(noisy(truth), truth, 100) < 6


def test_a_share_that_levels_off():
    y = dated(noisy(100 / (1 + np.exp(4 - np.arange(96) / 11)), 0.3), "MS").clip(0, 100)
    assert fit(y).forecast(36).between(92, 106).all()
    bounded = MLPForecaster(bounds=(0, 100), random_state=1).fit_series(y)
    assert bounded.forecast_interval(36, 0.9999).max().max() == 100


@pytest.mark.parametrize("y", [BURSTY, np.exp(pd.Series(noisy(np.zeros(400), 0.05).cumsum()))])
def test_a_thousand_steps_do_not_run_away(y):
    assert fit(y).forecast(1000).between(y.min() / 3, 2 * y.max()).all()


def searched(y, exog=None):
    model, cv = MLPForecaster(random_state=1), TimeSeriesSplit(2)
    search = GridSearchCV(model, {"lags": [7, 28]}, cv=cv, scoring=hessian_scorer)
    return search.fit(*make_windows(y, 28, exog=exog))


def test_a_rolled_search_keeps_a_lasting_regressor_from_becoming_a_trend():
    truth = WEEKLY + 25 * OFFER
    y = noisy(truth)[:540]
    assert (forecast(searched(y, OFFER), y, 100, OFFER) - truth[540:]).abs().mean() < 5


@pytest.mark.parametrize("y", [COLLAPSE[:512], BURSTY])
def test_a_rolled_search_keeps_to_the_bounds(y):
    assert forecast(searched(y), y, 1000).between(0, 1.5 * y.max()).all()


# Counts


def test_counts_get_whole_bounds_and_the_right_total():
    rate = wave(2168, 24, 2.5, 2.6)
    model = fit(dated(np.random.default_rng(2).poisson(rate[:2000]), "h"))
    bounds = model.forecast_interval(168)
    assert bounds.min().min() == 0 and (bounds % 1 == 0).all(axis=None)
    assert model.forecast(168).sum() == pytest.approx(rate[2000:].sum(), rel=0.07)


def test_zeros_at_weekends():
    y = noisy(dated(np.full(500, 80)), 8)
    y *= y.index.day_of_week < 5
    model = fit(y)
    found, upper = model.forecast(28), model.forecast_interval(28)["upper"]
    closed = found.index.day_of_week >= 5
    assert found[closed].between(0, 1).all() and upper[closed].max() < 4
    assert found[~closed].between(75, 85).all()


@pytest.mark.parametrize(("chance", "n"), [(0.25, 84), (0.1, 700), (0.02, 1500), (0.005, 3000)])
def test_rare_demand_keeps_its_mean(chance, n):
    rng = np.random.default_rng(4)
    y = dated((rng.random(n) < chance) * rng.gamma(3, 40, n), "MS" if n < 100 else "D")
    model = fit(y)
    assert model.forecast(24).mean() == pytest.approx(y.mean(), rel=0.35)
    assert model.forecast_quantiles(24, [0.5]).max().item() < 0.2 * y.mean()
    assert model.forecast_interval(24)["upper"].max() < 1.5 * y.max()


# Gaps


@pytest.mark.parametrize("by_update", [False, True])
def test_a_gap_keeps_the_season_and_widens_the_interval(by_update):
    y = noisy(WEEKLY) + noisy(np.zeros(640), 0.4, seed=6).cumsum()
    before = fit(y[:500]).forecast_interval(7)
    blank = y[:531].where(np.arange(531) < 500)
    model = fit(y[:500]).update(blank[-1:]) if by_update else fit(blank)
    found, bounds = model.forecast(7), model.forecast_interval(7)
    assert found.index[0] == y.index[531] and (found - WEEKLY[531:538]).std() < 0.7
    assert np.diff(bounds).mean() > 1.2 * np.diff(before).mean()


def test_an_update_that_skips_weeks():
    y = noisy(WEEKLY)
    model = fit(y[:500])
    before = np.diff(model.forecast_interval(7)).mean()
    assert (model.update(y[530:531]).forecast(7) - WEEKLY[531:538]).abs().max() < 2
    assert np.diff(model.forecast_interval(7)).mean() > 0.9 * before


# Panels


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(7)
    items = {k: dated(rng.poisson(15 + 8 * k, 130), "W") for k in range(25)}
    special = {
        "new": [900, 130, 110, 120, 125, 115],
        "dead": np.r_[rng.poisson(90, 95), np.zeros(35)],
        "rare": (rng.random(130) < 0.06) * 50.0,
    }
    items |= {name: pd.Series(v, items[0].index[-len(v) :], float) for name, v in special.items()}
    y = pd.concat({str(name): item for name, item in items.items()})
    return y, fit(y)


def test_a_new_item_does_not_echo_its_launch(shop):
    assert shop[1].forecast(60)["new"].between(80, 200).all()


def test_a_dead_item_stays_at_zero(shop):
    assert shop[1].forecast(12)["dead"].max() < 2
    assert shop[1].forecast_interval(12).loc["dead", "upper"].max() <= 2


def test_a_rare_item_among_steady_ones_keeps_its_mean(shop):
    y, model = shop
    assert model.forecast(12)["rare"].mean() == pytest.approx(y["rare"].mean(), rel=0.5)


@pytest.mark.parametrize("length", [5, 14, 21, 36])
def test_a_panel_of_short_series_has_calibrated_intervals(length):
    values = np.random.default_rng(8).normal(50, 5, (300, length + 12))
    panel = pd.concat({k: dated(row[:length], "MS") for k, row in enumerate(values)})
    lower, upper = fit(panel, horizon=12).forecast_interval(12).to_numpy().T
    actual = values[:, length:].ravel()
    assert 0.85 < np.mean((lower <= actual) & (actual <= upper)) < 0.98
    assert np.mean(upper - lower) < (2 if length == 5 else 1.4) * 3.29 * 5


@pytest.mark.parametrize("horizon", [None, 1, 3, 30])
def test_noise_has_the_same_interval_at_any_step(horizon):
    widths = np.diff(fit(noisy(np.zeros(800)), horizon=horizon).forecast_interval(300))
    np.testing.assert_allclose(widths, 3.29, rtol=0.25)
