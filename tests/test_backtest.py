import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from helpers import panel, quick, seasonal
from skhess import HessianSearchCV, backtest, hessian_scorer, make_windows
from skhess.metrics import hit_rate, hit_rate_scorer

Y = seasonal(120)
PREDICTED = ["forecast", "lower", "upper"]


@pytest.mark.parametrize("window", [None, 60])
@pytest.mark.parametrize("refit", [True, False])
def test_it_equals_a_loop_of_fits_and_updates(window, refit):
    exog, model = seasonal(120, period=5, seed=1).rename("x"), quick(dtype="float64")
    frame = backtest(
        model, Y, 4, n_origins=3, stride=5, window=window, refit=refit, horizon=2, exog=exog
    ).forecasts
    for stop in (106, 111, 116):
        if refit or stop == 106:
            model.fit_series(Y[:stop].tail(window or stop), horizon=2, exog=exog)
        else:
            model.update(Y[stop - 5 : stop], exog)
        rows = frame[frame["cutoff"] == Y.index[stop - 1]]
        expected = pd.concat(
            [model.forecast(4, exog), model.forecast_interval(4, exog=exog)], axis=1
        )
        np.testing.assert_allclose(rows[PREDICTED], expected)
        assert rows["time"].tolist() == expected.index.tolist() and rows["step"].tolist() == [
            1,
            2,
            3,
            4,
        ]
        assert rows["actual"].tolist() == Y[stop : stop + 4].tolist()


def test_the_summary_follows_its_definitions():
    frame, summary = backtest(quick(), Y, 14, n_origins=2)
    np.testing.assert_array_equal(frame["seasonal_naive"][:14], np.resize(Y[80:92], 14))
    scale = [Y[:cutoff].diff(12).abs().mean() for cutoff in frame["cutoff"]]
    last = Y[frame["cutoff"]].to_numpy()
    for row, column in [("forecaster", "forecast"), ("seasonal naive", "seasonal_naive")]:
        error = (frame["actual"] - frame[column]).abs()
        hits = ((frame["actual"] - last) * (frame[column] - last) > 0).mean()
        expected = [error.mean(), np.sqrt((error**2).mean()), (error / scale).mean(), hits]
        assert summary.loc[row, ["MAE", "RMSE", "MASE", "hit_rate"]].tolist() == pytest.approx(
            expected
        )
    inside = (frame["lower"] <= frame["actual"]) & (frame["actual"] <= frame["upper"])
    assert summary.loc["forecaster", "coverage"] == inside.mean()


MODELS = [
    quick(),
    Ridge(),
    HessianSearchCV(quick(), {"lags": [3, 12]}),
    GridSearchCV(quick(), {"lags": [3, 12]}, cv=TimeSeriesSplit(2), scoring=hessian_scorer),
]


@pytest.mark.filterwarnings("ignore:.*blank or absent")
@given(
    st.sampled_from(MODELS),
    st.booleans(),
    st.sampled_from([1, 6]),
    st.integers(0, 2),
    st.booleans(),
)
def test_nothing_after_a_cutoff_changes_its_results(model, refit, horizon, number, as_panel):
    data = panel((120, 120, 110), (1, 9, 3)) if as_panel else Y.copy()
    data.iloc[[50, 107]] = np.nan
    options = {"n_origins": 3, "refit": refit, "horizon": horizon}
    before = backtest(model, data, 6, **options).forecasts
    cutoff = before["cutoff"].unique()[number]
    after = backtest(
        model, data.where(data.index.get_level_values(-1) <= cutoff, 1000 * data), 6, **options
    ).forecasts
    known, columns = before["cutoff"] <= cutoff, [*PREDICTED, "seasonal_naive"]
    np.testing.assert_array_equal(after.loc[known, columns], before.loc[known, columns])


def test_panels_and_joint_series_are_labelled():
    late = seasonal(8, start="2009-05-01")  # begins after the first cutoff
    data = pd.concat({"long": Y, "ended": Y[:112], "late": late})
    for refit in (True, False):
        frame = backtest(quick(), data, 4, n_origins=3, refit=refit).forecasts
        assert frame["series"].value_counts().to_dict() == {"long": 12, "ended": 4, "late": 4}
        assert (
            frame["actual"].tolist()
            == data[list(zip(frame["series"], frame["time"], strict=True))].tolist()
        )
        assert frame[PREDICTED].notna().all(axis=None)
    frame = backtest(quick(), pd.DataFrame({"a": Y, "b": -Y}), 2, coverage=None).forecasts
    assert (
        np.sign(frame["forecast"]) == frame["series"].map({"a": 1, "b": -1})
    ).all() and "lower" not in frame


def test_hit_rate():
    assert hit_rate([1, -1, 0, 2], [3, 0, 1, 1]) == 2 / 3 and np.isnan(hit_rate([0], [1]))
    X, y = make_windows(Y.diff()[1:], 12)
    model = Ridge().fit(X, y)
    assert make_scorer(hit_rate)(model, X, y) == np.mean(model.predict(X) * y > 0)
    last = X["y_lag1"]
    assert hit_rate_scorer(model, X, y) == np.mean((model.predict(X) - last) * (y - last) > 0)


def test_several_coverages_and_the_planners_scores():
    data = panel((120, 120), (1, 5))
    result = backtest(quick(), data, 3, n_origins=4, coverage=[0.5, 0.9])
    frame, scores = result.forecasts, result.summary.loc["forecaster"]
    single = backtest(quick(), data, 3, n_origins=4, coverage=0.5)
    np.testing.assert_array_equal(
        frame[["lower_50", "upper_50"]], single.forecasts[["lower", "upper"]]
    )
    assert (
        scores["coverage_50"]
        == single.summary.loc["forecaster", "coverage"]
        < scores["coverage_90"]
    )
    error = frame["forecast"] - frame["actual"]
    assert scores["bias"] == pytest.approx(error.mean())
    assert scores["WAPE"] == pytest.approx(error.abs().sum() / frame["actual"].sum())
    for view, key in [(result.by_series, "series"), (result.by_step, "step")]:
        np.testing.assert_allclose(view["RMSE"], (error**2).groupby(frame[key]).mean() ** 0.5)
        naive = (frame["seasonal_naive"] - frame["actual"]).abs().groupby(frame[key]).mean()
        np.testing.assert_allclose(view["seasonal_naive_MAE"], naive)


def test_the_quantile_loss_is_twice_the_mean_pinball_loss():
    frame, summary = backtest(quick(loss="absolute_error"), Y, 4, coverage=0.8)
    levels = {"lower": 0.1, "forecast": 0.5, "upper": 0.9}
    each = [mean_pinball_loss(frame["actual"], frame[name], alpha=a) for name, a in levels.items()]
    assert summary.loc["forecaster", "quantile_loss"] == pytest.approx(2 * np.mean(each))


@pytest.mark.parametrize(("weekend", "season"), [(5, 336), (0, 48)])
def test_the_baseline_is_the_best_seasonal_naive(weekend, season):
    y = seasonal(3000, period=48, freq="30min")
    y += (
        weekend * (y.index.day_of_week > 4)
        + np.random.default_rng(0).normal(0, 0.03, 3000).cumsum()
    )
    result = backtest(Ridge(), y, 48, n_origins=1, coverage=None)
    assert result.season == season
    np.testing.assert_array_equal(result.forecasts["seasonal_naive"], y.shift(season)[-48:])
