"""Searches that score the forecasts of a series."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

from helpers import panel, quick, seasonal
from skhess import HessianSearchCV, backtest, forecast

Y = seasonal(150, period=17, freq="D")
DECILES = np.arange(1, 10) / 10


@pytest.mark.parametrize("cv", [None, TimeSeriesSplit(2), 2])
def test_it_ranks_by_what_only_the_multi_step_forecast_shows(cv):
    grid = {"seasons": [[], [17], [5]], "linear_skip": [False]}
    search = HessianSearchCV(quick(), grid, cv=cv).fit_series(Y, horizon=20)
    assert search.best_params_["seasons"] == search.seasons_ == [17]
    own = quick(**search.best_params_).fit_series(Y, horizon=20)
    assert search.forecast_table(20).equals(own.forecast_table(20))
    assert search.best_estimator_.forecast(20).equals(own.forecast(20))


def test_a_splits_score_is_that_of_forecasts_from_each_test_origin():
    Y = seasonal(150)
    split = [(np.arange(140), np.arange(140, 150))]
    model, actual, quantiles, points = quick().fit_series(Y[:140], horizon=3), [], [], []
    for origin in range(140, 150):
        model.update(Y[:origin])
        actual += Y[origin : origin + 3].tolist()
        points += model.forecast(3)[: 150 - origin].tolist()
        quantiles.append(model.forecast_quantiles(3, DECILES)[: 150 - origin])
    losses = [mean_pinball_loss(actual, each, alpha=k) for k, each in pd.concat(quantiles).items()]

    def score(scoring):
        search = HessianSearchCV(quick(), {"alpha": [0]}, cv=split, scoring=scoring)
        return -search.fit_series(Y, horizon=3).best_score_

    assert score(None) == pytest.approx(2 * np.mean(losses) / Y[:-1].diff().abs().mean())
    assert score("neg_mean_absolute_error") == pytest.approx(
        np.abs(np.subtract(actual, points)).mean()
    )


def test_with_no_split_it_sees_through_a_memorised_series():
    noise = pd.Series(np.random.default_rng(0).normal(size=150))
    wide = quick(hidden_layer_sizes=(64, 64), early_stopping=None, linear_skip=False)
    search = HessianSearchCV(wide, {"max_steps": [800, 30]}).fit_series(noise, horizon=2)
    assert search.best_params_ == {"max_steps": 30}


def test_the_best_are_averaged_and_survive_saving():
    median = quick(loss="absolute_error", power=1)
    search = HessianSearchCV(median, {"random_state": [0, 1, 2]}, n_best=2).fit_series(Y)
    each = [best.forecast(6) for best in search.best_estimators_]
    assert len(each) == 2 and not each[0].equals(each[1])
    np.testing.assert_allclose(search.forecast(6), np.mean(each, axis=0))
    np.testing.assert_allclose(search.explain(6).sum(axis=1), search.forecast(6))
    assert forecast(pickle.loads(pickle.dumps(search)), Y, 6).equals(search.forecast(6))


def test_strategies_compare_on_splits_only():
    grid = {"strategy": ["auto", "recursive"]}
    search = HessianSearchCV(quick(), grid, cv=TimeSeriesSplit(2)).fit_series(panel(), horizon=3)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    with pytest.raises(ValueError, match="pass cv=TimeSeriesSplit"):
        HessianSearchCV(quick(), grid).fit_series(Y)
    with pytest.raises(ValueError, match="consecutive times"):
        HessianSearchCV(quick(), grid, cv=ShuffleSplit(random_state=0)).fit_series(Y)


def test_a_backtest_of_a_search_sees_no_future():
    search, changed = HessianSearchCV(quick(), {"power": [0, 1]}), Y.copy()
    changed.iloc[-5:] *= 3
    first, second = (backtest(search, y, 5, n_origins=1).forecasts for y in (Y, changed))
    assert first["forecast"].equals(second["forecast"])
