import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

from helpers import mse, panel, plain, quick, seasonal
from skhess import HessianSearchCV, backtest, hessian_traces, make_windows
from skhess.plot import (
    BacktestDisplay,
    ComponentsDisplay,
    ForecastDisplay,
    SearchDisplay,
    TracesDisplay,
    TrainingDisplay,
)

Y = seasonal(100)


@pytest.mark.parametrize("y", [Y, Y.to_period(), Y.to_numpy(), Y.tz_localize("Asia/Tokyo")])
def test_a_forecast_is_drawn_on_the_axes_given(y):
    model, ax = quick().fit_series(y), plt.gca()
    assert ForecastDisplay.from_estimator(model, 5, y=y, ax=ax).ax_ is ax
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), Y)
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), model.forecast(5))
    assert (
        ax.collections[1].get_paths()[0].vertices[:, 1].max()
        == model.forecast_interval(5)["upper"].max()
    )


@pytest.mark.parametrize(
    ("data", "series"), [(panel(), "shop 1"), (pd.DataFrame({"a": Y, "b": -Y}), "b")]
)
def test_one_of_several_series_must_be_chosen(data, series):
    model = quick().fit_series(data)
    line = ForecastDisplay.from_estimator(model, 3, series=series).ax_.lines[1]
    np.testing.assert_allclose(line.get_ydata(), model.forecast(3)[series])
    with pytest.raises(ValueError, match="series="):
        ForecastDisplay.from_estimator(model, 3)


def test_a_backtest_has_a_path_for_each_cutoff():
    result = backtest(quick(), Y, 4, n_origins=3)
    paths = [
        line.get_ydata()
        for line in BacktestDisplay.from_backtest(result).ax_.lines
        if "forecast" in line.get_label()
    ]
    np.testing.assert_array_equal(np.ravel(paths), result.forecasts["forecast"])


def test_training_needs_a_record():
    model = quick(record_curvature=True).fit_series(Y)
    line = TrainingDisplay.from_estimator(model).ax_[1].lines[0]
    np.testing.assert_array_equal(line.get_ydata(), model.history_["input_trace"])
    with pytest.raises(ValueError, match="record_curvature=True"):
        TrainingDisplay.from_estimator(quick().fit_series(Y))


@pytest.mark.parametrize("kind", [HessianSearchCV, GridSearchCV])
def test_a_searchs_candidates(kind):
    X, y = make_windows(Y, 6)
    search = kind(plain(), {"max_steps": [1, 20, 90]}).fit(X[:60], y[:60])
    display = SearchDisplay.from_estimator(search, X[:60], y[:60], X[60:], y[60:])
    chosen = display.ax_[2].collections[1].get_offsets()[0].tolist()
    assert chosen == pytest.approx(
        [search.best_estimator_.curvature_.expected_error, mse(y[60:], search.predict(X[60:]))]
    )


def test_users_text_stays_text():
    name = r"_price in $\nonsense$"
    X, y = make_windows(Y, 3, past_exog=(Y**2).rename(name), exog=Y.shift().bfill())
    model = quick().fit(X, y)
    ax = TracesDisplay.from_estimator(model, X, y).ax_[1]
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), hessian_traces(model, X, y).inputs[3:6])
    escaped = r"_price in \$\nonsense\$"
    assert ax.get_legend().texts[1].get_text() == escaped
    assert (
        ForecastDisplay.from_estimator(quick().fit_series(Y.rename(name)), 2).ax_.get_ylabel()
        == escaped
    )


def test_components_get_a_panel_each_and_the_week_is_one_cycle():
    y = seasonal(300, period=7, freq="D")
    offer = pd.Series(
        np.arange(330) % 11 == 0, pd.date_range(y.index[0], periods=330), name="$off$"
    )
    model = quick().fit_series(y + offer[:300], exog=offer)
    axes, parts = (
        ComponentsDisplay.from_estimator(model, 21, exog=offer).ax_,
        model.explain(21, offer),
    )
    drawn = {ax.get_ylabel(): ax.lines[1].get_ydata() for ax in axes[1:]}
    np.testing.assert_allclose(axes[0].lines[0].get_ydata(), model.forecast(21, offer))
    np.testing.assert_allclose(drawn["week"], parts["week"].groupby(parts.index.day_of_week).mean())
    np.testing.assert_allclose(drawn[r"\$off\$"], parts["$off$"])


@pytest.mark.parametrize("title_first", [True, False])
def test_a_title_does_not_collide_with_the_legend(title_first):
    ax = plt.gca()
    ax.set_title("A long title over a forecast" * title_first)
    ForecastDisplay.from_estimator(quick().fit_series(Y), 5, ax=ax)
    if not title_first:
        ax.set_title("A long title over a forecast")
    ax.figure.canvas.draw()
    assert not ax.title.get_window_extent().overlaps(ax.get_legend().get_window_extent())
