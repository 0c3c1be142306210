"""Displays of curvature."""

from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, ScalarFormatter
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.metrics import mean_squared_error

from skhess.curvature.result import HessianTraces
from skhess.estimator.traces import hessian_traces
from skhess.estimator.unwrapping import unwrap
from skhess.plot.canvas import BLUE, GREY, INK, ORANGE, Display, literal, log_if_wide
from skhess.series.spec import WindowSpec


class TrainingDisplay(Display):
    """The errors, the input trace and the weight trace along training, on three axes.

    The expected error has a scale of its own, since it ranks steps and is no test error.

    Parameters
    ----------
    history : DataFrame
        The ``history_`` of a forecaster with ``record_curvature=True``.
    kept_step : int, optional
        The step to mark as kept.

    Examples
    --------
    >>> from skhess import MLPForecaster
    >>> from skhess.datasets import load_sunspots
    >>> from skhess.plot import TrainingDisplay
    >>> model = MLPForecaster(record_curvature=True, random_state=0).fit_series(load_sunspots())
    >>> [ax.get_title() for ax in TrainingDisplay.from_estimator(model).ax_]
    ['Mean squared error', 'Input trace', 'Weight trace']
    """

    def __init__(self, history: pd.DataFrame, kept_step: int | None = None) -> None:
        if "input_trace" not in history:
            raise ValueError("This history has no traces. Fit with record_curvature=True.")
        self.history, self.kept_step = history, kept_step

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Plot the history of a fitted forecaster, or of a search's best."""
        model = getattr(estimator, "best_estimator_", estimator)
        return cls(model.history_, model.n_steps_ if model.early_stopping else None).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on three axes, or on a new figure, and return the display."""
        errors, inputs, weights = axes = self._axes(ax, 3)
        history, layers = self.history, self.history.filter(regex=r"^layer\d+_trace")
        errors.plot(history["train_error"], color=INK, label="on training rows")
        # It ranks steps well but runs high, so it must not share a scale with real errors.
        ranking = errors.twinx()
        ranking.plot(history["expected_error"], color=ORANGE)
        ranking.set_ylabel("expected error, for ranking", color=ORANGE)
        ranking.tick_params(axis="y", colors=ORANGE)
        inputs.plot(history["input_trace"], color=BLUE)
        weights.plot(history["weight_trace"], color=BLUE, label="all layers")
        for name, column, style in [("first", 0, "--"), ("last", -1, ":")]:
            weights.plot(layers.iloc[:, column], style, color=GREY, label=f"{name} layer")
        for each, title in zip(
            axes, ["Mean squared error", "Input trace", "Weight trace"], strict=True
        ):
            if self.kept_step is not None:
                label = "weights kept" if each is errors else None
                each.axvline(self.kept_step, color=GREY, linewidth=1, label=label)
            each.set_xscale("symlog", linthresh=10, linscale=0.4)
            each.xaxis.set_major_formatter(ScalarFormatter())
            each.set(title=title, xlabel="step", xlim=(-1, None))
        errors.legend(frameon=False, fontsize="small")
        weights.legend(frameon=False, fontsize="small")
        return self


class SearchDisplay(Display):
    """Each candidate's traces and expected error against its test error, on three axes.

    Parameters
    ----------
    candidates : DataFrame
        A row for each, with ``input_trace``, ``weight_trace``, ``expected_error`` and
        ``test_error``.
    chosen : int, optional
        The label of the row to mark.

    Examples
    --------
    >>> from skhess import HessianSearchCV, MLPForecaster, make_windows
    >>> from skhess.datasets import load_sunspots
    >>> from skhess.plot import SearchDisplay
    >>> X, y = make_windows(load_sunspots(), lags=9)
    >>> search = HessianSearchCV(MLPForecaster(), {"lags": [2, 5, 9]}).fit(X[:200], y[:200])
    >>> display = SearchDisplay.from_estimator(search, X[:200], y[:200], X[200:], y[200:])
    >>> display.candidates.shape
    (3, 4)
    """

    def __init__(self, candidates: pd.DataFrame, chosen: int | None = None) -> None:
        self.candidates, self.chosen = candidates, chosen

    @classmethod
    def from_estimator(
        cls, search: Any, X_train: Any, y_train: Any, X_test: Any, y_test: Any, *, ax: Any = None
    ) -> Self:
        """Refit a search's candidates to the training rows, and plot them against the test rows."""
        results, rows = search.cv_results_, {}
        means = np.array([results[key] for key in results if key.startswith("mean_test_")])
        for number in np.flatnonzero(np.isfinite(means).all(0)):
            model = (
                clone(search.estimator)
                .set_params(**results["params"][number])
                .fit(X_train, y_train)
            )
            [inner] = unwrap(model, X_train, y_train)
            rows[number] = {
                "input_trace": inner.model.curvature_.input_trace,
                "weight_trace": inner.model.curvature_.weight_trace,
                "expected_error": inner.model.curvature_.expected_error * inner.squared_unit(),
                "test_error": mean_squared_error(y_test, model.predict(X_test)),
            }
        return cls(
            pd.DataFrame.from_dict(rows, orient="index"), getattr(search, "best_index_", None)
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on three axes, or on a new figure, and return the display."""
        axes, table = self._axes(ax, 3), self.candidates
        for each, name in zip(axes, ["input_trace", "weight_trace", "expected_error"], strict=True):
            points = table[[name, "test_error"]]
            each.scatter(*points.to_numpy().T, color=BLUE, alpha=0.6, linewidth=0)
            if self.chosen in table.index:
                ring: dict = {"s": 140, "c": "none", "edgecolors": ORANGE, "linewidth": 2}
                each.scatter(*points.loc[self.chosen], label="chosen", **ring)
            each.set_xlabel(name.replace("_", " "))
            if points.nunique().min() > 1:
                each.set_title(f"rank correlation {spearmanr(*points.to_numpy().T).statistic:.2f}")
            log_if_wide(each, "x", points[name])
            log_if_wide(each, "y", points["test_error"])
        axes[0].set_ylabel("test error")
        if self.chosen in table.index:
            axes[-1].legend(frameon=False, fontsize="small")
        return self


class TracesDisplay(Display):
    """The weight trace by layer and the input trace by lag, on two axes.

    Parameters
    ----------
    traces : HessianTraces
        As returned by :func:`~skhess.hessian_traces`.

    Examples
    --------
    >>> from skhess import MLPForecaster, make_windows
    >>> from skhess.datasets import load_sunspots
    >>> from skhess.plot import TracesDisplay
    >>> X, y = make_windows(load_sunspots(), lags=9)
    >>> TracesDisplay.from_estimator(MLPForecaster().fit(X, y), X, y).ax_[1].get_xlabel()
    'lag'
    """

    def __init__(self, traces: HessianTraces) -> None:
        self.traces = traces

    @classmethod
    def from_estimator(cls, model: Any, X: Any, y: Any, *, ax: Any = None, **options: Any) -> Self:
        """Run :func:`~skhess.hessian_traces`, which takes any further options, and plot them."""
        return cls(hessian_traces(model, X, y, **options)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on two axes, or on a new figure, and return the display."""
        by_layer, by_input = self._axes(ax, 2)
        traces, values = self.traces, np.array(self.traces.inputs)
        estimated = "" if traces.exact else " (estimated)"
        _bars(by_layer, traces.layer_names, traces.layers)
        by_layer.set_title(f"Weight trace by layer{estimated}")
        spec = WindowSpec.parse(traces.input_names)
        series, others = spec.series, spec.other_columns
        if not series:
            _bars(by_input, traces.input_names, traces.inputs)
            by_input.set_title("Input trace by column")
            return self
        drawn: list[Any] = [
            by_input.plot(list(own), values[list(own.values())], ".-")[0] for own in series.values()
        ]
        labels = list(map(literal, series))
        if others:
            drawn.append(by_input.bar(0, values[others].sum(), color=GREY))
            labels.append("all known regressors")
        if len(labels) > 1:
            by_input.legend(drawn, labels, frameon=False, fontsize="small")
        by_input.xaxis.set_major_locator(MaxNLocator(integer=True))
        by_input.set(title="Input trace by lag", xlabel="lag")
        return self


def _bars(ax: Any, names: tuple[str, ...], values: tuple[float, ...]) -> None:
    ax.bar(range(len(values)), values, color=BLUE, width=0.6)
    labelled = range(0, len(names), 1 + len(names) // 16)
    crowded = sum(len(names[k]) + 1 for k in labelled) > 40
    ax.set_xticks(labelled, [literal(names[k]) for k in labelled], rotation=90 * crowded)
