"""What all displays share: their axes, their colours, and the treatment of users' text."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, pyplot, ticker
from matplotlib.axes import Axes

INK, BLUE, ORANGE, GREY = "#333333", "#0072B2", "#D55E00", "#999999"


class Display:
    """After ``plot``, a display has ``ax_``, its axes or an array of them, and ``figure_``."""

    def _axes(self, ax: Any, count: int = 1, *, stacked: bool = False) -> list[Axes]:
        if ax is None and stacked:
            heights = [2, *[1] * (count - 1)]
            size = (8.0, 1.35 * sum(heights))
            _, ax = pyplot.subplots(
                count, figsize=size, height_ratios=heights, layout="constrained"
            )
        elif ax is None:
            size = (8, 3.6) if count == 1 else (3.9 * count, 3.6)
            _, ax = pyplot.subplots(1, count, figsize=size, layout="constrained")
        axes = list(np.ravel(ax))
        if len(axes) != count:
            raise ValueError(f"ax must be {count} axes for this display; got {len(axes)}.")
        for each in axes:
            each.spines[["top", "right"]].set_visible(False)
        self.ax_, self.figure_ = axes[0] if count == 1 else np.array(axes), axes[0].figure
        return axes


def literal(text: object) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return str(text).replace("$", r"\$")


def times(values: Any) -> Any:
    index = pd.Index(values)
    return index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index


def finish_time_axis(ax: Axes, index: Any, name: object, *, legend: bool = True) -> None:
    if isinstance(index, pd.DatetimeIndex):
        locator = dates.AutoDateLocator(maxticks=9, tz=index.tz)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=index.tz))
    ax.set_ylabel("" if name is None else literal(name))
    ax.margins(x=0.01)
    if legend:  # inside, over a strip kept free for it, so that any title has room
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + 0.12 * (high - low))
        style = {"frameon": False, "fontsize": "small", "columnspacing": 1.2, "borderaxespad": 0}
        ax.legend(ncols=4, loc="upper left", **style)


def log_if_wide(ax: Axes, axis: str, values: Any) -> None:
    """Use a logarithmic axis for positive values that span more than a factor of 30."""
    values = np.asarray(values, dtype=float)
    if np.nanmin(values) > 0 and np.nanmax(values) > 30 * np.nanmin(values):
        ax.set(**{f"{axis}scale": "log"})
        getattr(ax, f"{axis}axis").set_major_formatter(ticker.FormatStrFormatter("%g"))
