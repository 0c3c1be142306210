"""Displays of forecasts."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from skhess._utils.arguments import central_levels, reject
from skhess.backtest import backtest
from skhess.evaluation.report import Backtest
from skhess.forecasting.model import ForecastModel, Request
from skhess.plot.canvas import BLUE, GREY, INK, Display, finish_time_axis, times
from skhess.series.libraries import to_pandas
from skhess.series.reading import read_history
from skhess.series.tables import read_table_again


def one_series(model: ForecastModel, steps: int, exog: Any, series: Any) -> tuple[Request, int]:
    """Return the request for the series to draw, and which of its targets that is."""
    schema, target = model.tail.schema, 0
    joint = len(schema.targets) > 1
    if series is None and (joint or schema.n_ids > 1):
        raise ValueError("The model forecasts several series. Choose one with series=.")
    if joint:
        series, name = (None, series) if schema.ids is None else series
        if name not in schema.targets:
            reject("series", name, f"one of {schema.targets}")
        target = schema.targets.index(name)
    return model.request(steps, exog, None if series is None else [series]), target


class ForecastDisplay(Display):
    """A forecast with its bands, after the end of its series.

    Parameters
    ----------
    forecast : Series
        The point forecast.
    bands : dict of float to DataFrame, optional
        For each coverage, the columns ``lower`` and ``upper``.
    observed : Series, optional
        The values to show beside it.

    Examples
    --------
    >>> from skhess import MLPForecaster
    >>> from skhess.datasets import load_sea_temperatures
    >>> from skhess.plot import ForecastDisplay
    >>> y = load_sea_temperatures()
    >>> model = MLPForecaster(random_state=0).fit_series(y[:-12])
    >>> ForecastDisplay.from_estimator(model, 12, y=y[-60:]).ax_.get_ylabel()
    'sea_temperature'
    """

    def __init__(
        self,
        forecast: pd.Series,
        bands: dict[float, pd.DataFrame] | None = None,
        observed: pd.Series | None = None,
    ) -> None:
        self.forecast, self.bands, self.observed = forecast, bands or {}, observed

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        steps: int,
        *,
        y: Any = None,
        exog: Any = None,
        coverage: float | Sequence[float] = (0.5, 0.9),
        series: Hashable = None,
        ax: Any = None,
    ) -> Self:
        """Forecast, and plot.

        Parameters
        ----------
        estimator : MLPForecaster or HessianSearchCV
            Fitted by ``fit_series``.
        steps : int
            How far ahead.
        y : Series or DataFrame, optional
            The values to show, which may run past the origin. By default, the latest values.
        exog : Series or DataFrame, optional
            The regressors at those steps.
        coverage : float or sequence of float, default=(0.5, 0.9)
            The bands to draw.
        series : label, optional
            Which of a panel's or a frame's series; for both at once, (id, column).
        ax : Axes, optional
            Where to draw.

        Returns
        -------
        ForecastDisplay
            The plotted display.
        """
        model = estimator._fitted_model()
        request, target = one_series(model, steps, exog, series)
        coverages = np.atleast_1d(coverage).tolist()
        levels = np.ravel([central_levels(each) for each in coverages])
        values = model.point_and_quantiles(request, levels if coverages else None)
        point, quantiles = values[..., 0], values[..., 1:]
        index, name = request.labels().get_level_values(-1), model.tail.schema.targets[target]
        bands = {
            each: pd.DataFrame(
                quantiles[0, :, target, 2 * k : 2 * k + 2], index, ["lower", "upper"]
            )
            for k, each in enumerate(coverages)
        }
        history = model.tail.tail(max(4 * steps, 24))
        if y is not None:
            table = read_table_again(y, history.schema, "y")
            history = read_history(y if table is None else table[history.schema.targets])
        observed = history.to_frame()
        observed = observed[name] if observed.shape[1] > 1 else observed.iloc[:, 0]
        if observed.index.nlevels > 1:
            observed = observed.loc[request.labels().droplevel(-1)[0]]
        return cls(pd.Series(point[0, :, target], index, name=name), bands, observed).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        [ax] = self._axes(ax)
        ahead = times(self.forecast.index)
        if self.observed is not None:
            ax.plot(
                times(self.observed.index), self.observed, color=INK, linewidth=1, label="observed"
            )
        ax.plot(
            ahead, self.forecast, ".-" if len(ahead) < 15 else "-", color=BLUE, label="forecast"
        )
        for rank, (coverage, band) in enumerate(sorted(self.bands.items())):
            style = {"color": BLUE, "alpha": 0.3 / (1 + rank), "linewidth": int(len(ahead) == 1)}
            ax.fill_between(
                ahead, band["lower"], band["upper"], label=f"{100 * coverage:g}% interval", **style
            )
        finish_time_axis(ax, ahead, self.forecast.name)
        return self


class BacktestDisplay(Display):
    """Each cutoff's forecast and interval, over what happened.

    Parameters
    ----------
    result : Backtest
        As returned by :func:`~skhess.backtest`.
    series : label, optional
        Which series, if there are several.

    Examples
    --------
    >>> from skhess import MLPForecaster
    >>> from skhess.datasets import load_sea_temperatures
    >>> from skhess.plot import BacktestDisplay
    >>> y = load_sea_temperatures()
    >>> display = BacktestDisplay.from_estimator(MLPForecaster(random_state=0), y, 12, n_origins=3)
    >>> len(display.result.forecasts)
    36
    """

    def __init__(self, result: Backtest, *, series: Hashable = None) -> None:
        self.result, self.series = result, series

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        y: Any,
        steps: int,
        *,
        series: Hashable = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Run :func:`~skhess.backtest`, which takes any further options, and plot it."""
        return cls.from_backtest(backtest(estimator, y, steps, **options), series=series, ax=ax)

    @classmethod
    def from_backtest(cls, result: Backtest, *, series: Hashable = None, ax: Any = None) -> Self:
        """Plot the result of :func:`~skhess.backtest`."""
        return cls(result, series=series).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        forecasts = to_pandas(self.result.forecasts)
        forecasts = self.result.forecasts if forecasts is None else forecasts
        frames = dict(list(forecasts.groupby("series", sort=False)))
        name = next(iter(frames)) if self.series is None and len(frames) == 1 else self.series
        if name not in frames:
            raise ValueError(f"Choose a series with series=, such as {next(iter(frames))!r}.")
        frame, [ax] = frames[name], self._axes(ax)
        actual = frame.drop_duplicates("time").sort_values("time")
        ax.plot(times(actual["time"]), actual["actual"], color=INK, linewidth=1, label="observed")
        paths = (
            [frame] if frame["step"].max() == 1 else [path for _, path in frame.groupby("cutoff")]
        )
        for number, path in enumerate(paths):
            when, hide = times(path["time"]), "_" * bool(number)  # one legend entry serves all
            ax.plot(
                when, path["forecast"], ".-", markevery=[0], color=BLUE, label=f"{hide}forecast"
            )
            for rank, lower in enumerate(path.filter(like="lower")):
                band = path[lower], path[lower.replace("lower", "upper")]
                label = "_" * bool(number or rank) + "interval"
                ax.fill_between(when, *band, color=BLUE, alpha=0.2, linewidth=0, label=label)
            ax.plot(when, path["seasonal_naive"], ":", color=GREY, label=f"{hide}seasonal naive")
        finish_time_axis(ax, when, name)
        return self
