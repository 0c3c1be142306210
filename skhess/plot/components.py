"""The display of a forecast's components."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from skhess.forecasting.explanation import components
from skhess.plot.canvas import BLUE, GREY, INK, Display, finish_time_axis, literal, times
from skhess.plot.forecasts import one_series


class ComponentsDisplay(Display):
    """A forecast with its level, and below it a panel for each other component.

    The day and the week are drawn as one average cycle. A component that is always 0 is left out.

    Parameters
    ----------
    components : DataFrame
        One series' rows of :meth:`~skhess.MLPForecaster.explain`, indexed by time.
    name : label, optional
        What is forecast.

    Examples
    --------
    >>> from skhess import MLPForecaster
    >>> from skhess.datasets import load_sea_temperatures
    >>> from skhess.plot import ComponentsDisplay
    >>> model = MLPForecaster(random_state=0).fit_series(load_sea_temperatures())
    >>> ComponentsDisplay.from_estimator(model, 24).ax_[1].get_ylabel()
    'year'
    """

    def __init__(self, components: pd.DataFrame, name: Hashable = None) -> None:
        self.components, self.name = components, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        steps: int,
        *,
        exog: Any = None,
        series: Hashable = None,
        ax: Any = None,
    ) -> Self:
        """Explain a forecast, and plot it.

        Parameters
        ----------
        estimator : MLPForecaster or HessianSearchCV
            Fitted by ``fit_series``.
        steps : int
            How far ahead. A year of steps shows the whole yearly season.
        exog : Series, DataFrame or table, optional
            The regressors at those steps.
        series : label, optional
            Which of a panel's or a frame's series; for both at once, (id, column).
        ax : array of Axes, optional
            Where to draw, one for each panel.

        Returns
        -------
        ComponentsDisplay
            The plotted display.
        """
        model = estimator._fitted_model()
        request, target = one_series(model, steps, exog, series)
        parts, names = components(model, request)
        frame = pd.DataFrame(parts[0, :, target], request.labels().get_level_values(-1), names)
        return cls(frame, model.tail.schema.targets[target]).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on the axes `ax`, or on a new figure, and return the display."""
        frame = self.components.set_axis(times(self.components.index))
        sizes = frame.abs().max()
        names = [name for name in frame.columns[1:] if sizes[name] > 1e-6 * sizes.max()]
        top, *others = self._axes(ax, 1 + len(names), stacked=True)
        top.plot(frame.index, frame.sum(axis=1), color=BLUE, linewidth=1, label="forecast")
        top.plot(frame.index, frame["level"], "--", color=INK, linewidth=1, label="level")
        finish_time_axis(top, frame.index, self.name)
        for name, each in zip(names, others, strict=True):
            each.axhline(0, color=GREY, linewidth=0.5)
            if name in ("day", "week"):
                _draw_cycle(each, frame[name], name)
            else:
                each.plot(frame.index, frame[name], color=BLUE, linewidth=1)
                finish_time_axis(each, frame.index, name, legend=False)
        self.figure_.align_ylabels()
        return self


def _draw_cycle(ax: Axes, effect: pd.Series, name: str) -> None:
    hours = effect.index.hour + effect.index.minute / 60
    places = hours if name == "day" else effect.index.day_of_week + hours / 24
    cycle = effect.groupby(np.asarray(places)).mean()
    ax.plot(cycle.index, cycle, ".-" if len(cycle) < 15 else "-", color=BLUE, linewidth=1)
    if name == "day":
        ax.set_xticks(range(0, 25, 6), [f"{hour:02}:00" for hour in range(0, 25, 6)])
    else:
        ax.set_xticks(range(7), ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
    ax.set_ylabel(literal(name))
