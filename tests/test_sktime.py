import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler
from sktime.forecasting.base import ForecastingHorizon
from sktime.forecasting.compose import (
    ForecastingPipeline,
    TransformedTargetForecaster,
    make_reduction,
)
from sktime.forecasting.model_evaluation import evaluate
from sktime.forecasting.model_selection import ForecastingGridSearchCV
from sktime.split import ExpandingWindowSplitter
from sktime.transformations.series.adapt import TabularToSeriesAdaptor
from sktime.transformations.series.boxcox import LogTransformer
from sktime.utils.estimator_checks import check_estimator

from helpers import panel, quick, rolled, seasonal
from skhess import HessianSearchCV, forecast, hessian_scorer, make_windows
from skhess.sktime import SktimeMLPForecaster

Y, TRUTH = seasonal(120).to_period(), seasonal(123, noise=0).to_period()[120:]
FH = [1, 2, 3]
CV = ExpandingWindowSplitter(FH, initial_window=100, step_length=8)


@pytest.mark.filterwarnings("ignore")
def test_sktimes_checks():
    results = check_estimator(SktimeMLPForecaster, verbose=False)
    assert len(results) > 500 and {k: v for k, v in results.items() if v != "PASSED"} == {}


@pytest.mark.parametrize("data", [Y, panel().to_frame(), pd.DataFrame({"a": Y, "b": Y**2})])
def test_it_gives_the_forecasters_own_results(data):
    adapter, own = (
        SktimeMLPForecaster(quick(), horizon=2).fit(data),
        quick().fit_series(data, horizon=2),
    )
    assert adapter.predict(FH).index.equals(own.forecast(3).index)
    np.testing.assert_allclose(np.squeeze(adapter.predict(FH)), own.forecast(3))
    np.testing.assert_allclose(
        adapter.predict_interval(FH, coverage=0.8), own.forecast_interval(3, 0.8)
    )


@pytest.mark.parametrize(
    "forecaster",
    [
        TransformedTargetForecaster([LogTransformer(), SktimeMLPForecaster(quick())]),
        ForecastingGridSearchCV(SktimeMLPForecaster(quick()), CV, {"regressor__lags": [1, 13]}),
        SktimeMLPForecaster(HessianSearchCV(quick(), {"lags": [1, 13]})),
        SktimeMLPForecaster(
            GridSearchCV(quick(), {"lags": [1, 13]}, cv=TimeSeriesSplit(2), scoring=hessian_scorer)
        ),
        make_reduction(quick(), window_length=13),
        make_reduction(quick(), window_length=13, strategy="multioutput"),
    ],
)
def test_compositions(forecaster):
    assert (forecaster.fit(Y, fh=FH).predict() - TRUTH).abs().max(skipna=False) < 0.25


def test_a_pipeline_with_regressors():
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=120)}, Y.index)
    pipeline = ForecastingPipeline(
        [TabularToSeriesAdaptor(StandardScaler()), SktimeMLPForecaster(quick())]
    )
    np.testing.assert_allclose(
        pipeline.fit(2 * X["x"][:117], X[:117]).predict(FH, X[117:]), 2 * X["x"][117:], atol=0.1
    )


@pytest.mark.parametrize("strategy", ["refit", "update"])
def test_evaluate(strategy):
    results = evaluate(SktimeMLPForecaster(quick()), CV, Y, strategy=strategy, error_score="raise")
    assert len(results) == 3 and (results["test_MeanAbsolutePercentageError"] < 0.03).all()


@pytest.mark.filterwarnings("ignore:.*blank or absent")
def test_in_sample_predictions_stay_on_their_dates_through_gaps_and_updates():
    y = Y.copy()
    y.iloc[[30, 60, 61]] = np.nan
    adapter = SktimeMLPForecaster(rolled(lags=6)).fit(y[:100]).update(y[100:])
    fits, (X, _) = (
        adapter.predict(ForecastingHorizon(y.index, is_relative=False)),
        make_windows(y, 6),
    )
    np.testing.assert_allclose(fits[X.index], adapter.regressor_.predict(X))
    assert fits.index.equals(y.index) and fits.isna().tolist() == [True] * 6 + [False] * 114


@pytest.mark.filterwarnings("ignore:.*blank or absent")
def test_in_sample_predictions_are_forecasts_from_the_values_before():
    y = Y.copy()
    y.iloc[[30, 104]] = np.nan
    adapter = SktimeMLPForecaster(quick()).fit(y[:100]).update(y[100:])
    fits = adapter.predict(ForecastingHorizon(y.index, is_relative=False))
    model = quick().fit_series(y[:100])
    for row in (31, 70, 105, 119):
        assert fits.iloc[row] == pytest.approx(forecast(model, y[:row], 1).item())
    assert fits.isna().tolist() == [True] + [False] * 119


def test_update_refits_where_the_data_are_remembered():
    adapter = (
        SktimeMLPForecaster(quick()).set_config(remember_data=True).fit(Y[:100]).update(Y[100:])
    )
    np.testing.assert_allclose(adapter.predict(FH), quick().fit_series(Y).forecast(3))


@pytest.mark.parametrize("make", [quick, rolled])
def test_update_goes_back_and_revises(make):
    adapter, model = SktimeMLPForecaster(make()).fit(Y), make().fit_series(Y)
    revised = Y.copy()
    revised.iloc[55:60] += 0.2
    adapter.update(revised[55:60])
    pd.testing.assert_series_equal(
        adapter.predict(FH), forecast(model, revised[:60], 3), check_names=False
    )
    np.testing.assert_allclose(adapter.update(Y[-1:]).predict(FH), forecast(model, revised, 3))


def test_update_predict_over_known_and_new_values():
    adapter, model = SktimeMLPForecaster(quick()).fit(Y[:110]), quick().fit_series(Y[:110])
    found = adapter.update_predict(Y, CV, update_params=False)
    for cutoff, column in found.items():
        np.testing.assert_allclose(column.dropna(), forecast(model, Y[:cutoff], 3))
    assert found.shape[1] == 3


def test_arrays_update_and_a_refused_update_changes_nothing():
    values = Y.to_numpy()
    adapter = SktimeMLPForecaster(quick()).fit(values[:100]).update(values)
    expected = forecast(quick().fit_series(values[:100]), values, 3)
    np.testing.assert_allclose(adapter.predict(FH).ravel(), expected)
    adapter = SktimeMLPForecaster(quick()).fit(Y[:100])
    with pytest.raises(ValueError, match="inf"):
        adapter.update(Y[100:] * np.inf)
    assert adapter.cutoff[0] == Y.index[99]


def test_a_horizon_on_integers_counts_in_labels():
    y = Y.set_axis(pd.RangeIndex(0, 240, 2))
    adapter = SktimeMLPForecaster(quick()).fit(y)
    found = adapter.predict([2, 4])
    assert found.index.equals(ForecastingHorizon([2, 4]).to_absolute_index(adapter.cutoff))
    np.testing.assert_allclose(found, quick().fit_series(y).forecast(2))
    with pytest.raises(ValueError, match="multiples of 2"):
        adapter.predict([1, 2])
