"""A scikit-learn scorer that looks at a model's curvature as well as its errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skhess._utils.arguments import choice, number
from skhess.estimator.expectation import measure_curvature
from skhess.estimator.tabular import check_targets
from skhess.estimator.traces import hessian_traces
from skhess.estimator.unwrapping import final_estimator, unwrap

CRITERIA = ("generalization", "expected_error", "noise_robustness", "input_trace", "weight_trace")


@dataclass(frozen=True)
class HessianGeneralizationScorer:
    """Score a fitted network by how well its curvature says it will generalize.

    Greater is better, so each score is minus its criterion. Errors are in the squared units of
    the y given. A negative trace counts by its size: it is a sign of no minimum, not of a flat
    one. The model may be inside a pipeline, a target transform or a search.

    Parameters
    ----------
    criterion : str, default="generalization"
        ``"generalization"``
            (2 x the MSE on the given rows + the expected error) / 3. Any model but an
            :class:`MLPForecaster` has no record of its training, and is scored by that MSE alone.
        ``"expected_error"``
            The training error plus a charge for curvature, as recorded by the fit. Any other
            network gets :func:`measure_curvature`, with the given rows as its training rows.
        ``"noise_robustness"``
            The MSE plus ``noise**2 / 2`` times the input trace: the error to expect with noisy
            inputs.
        ``"input_trace"``, ``"weight_trace"``
            The raw traces. They favour a network that has learned nothing.

        All of them also take an ``MLPRegressor`` or a skorch net.
    noise : float, default=0.1
        For "noise_robustness": the noise's standard deviation, in the units of the network's
        inputs, which for a forecaster are standardised.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
    >>> from skhess import MLPForecaster, hessian_scorer, make_windows
    >>> from skhess.datasets import load_sunspots
    >>> hessian_scorer
    HessianGeneralizationScorer(criterion='generalization', noise=0.1)
    >>> model, grid = MLPForecaster(random_state=0), {"lags": [1, 9]}
    >>> search = GridSearchCV(model, grid, cv=TimeSeriesSplit(3), scoring=hessian_scorer)
    >>> search.fit(*make_windows(load_sunspots(), lags=9)).best_params_
    {'lags': 9}
    """

    criterion: str = "generalization"
    noise: float = 0.1

    def __post_init__(self) -> None:
        choice("criterion", self.criterion, CRITERIA)
        number("noise", self.noise)

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        """Return the estimator's score on the rows (X, y)."""
        match self.criterion:
            case "generalization":
                value = _error(estimator, X, y)
                if hasattr(final_estimator(estimator), "curvature_"):
                    value = (2 * value + _expected_error(estimator, X, y)) / 3
            case "expected_error":
                value = _expected_error(estimator, X, y)
            case "noise_robustness":
                value = _error(estimator, X, y) + self.noise**2 / 2 * _sensitivity(estimator, X, y)
            case "input_trace":
                value = abs(hessian_traces(estimator, X, y).input)
            case _:
                value = abs(hessian_traces(estimator, X, y).weight)
        return -value if np.isfinite(value) else -np.inf


hessian_scorer = HessianGeneralizationScorer()


def _error(estimator: Any, X: Any, y: Any) -> float:
    predictions = np.asarray(estimator.predict(X))
    return float(np.mean((predictions - check_targets(y, predictions.shape)) ** 2))


def _expected_error(estimator: Any, X: Any, y: Any) -> float:
    errors = []
    for inner in unwrap(estimator, X, y):
        curvature = getattr(inner.model, "curvature_", None)
        curvature = curvature or measure_curvature(inner.model, inner.X, inner.y)
        errors.append(curvature.expected_error * inner.squared_unit())
    return sum(errors) / len(errors)


def _sensitivity(estimator: Any, X: Any, y: Any) -> float:
    """Return the input trace, with the loss in the squared units of y."""
    traces = []
    for inner in unwrap(estimator, X, y):
        unit = inner.squared_unit()
        if (predictor := getattr(inner.model, "_predictor", None)) is not None:
            _, _, scale = predictor.scaler.transform(predictor.read(np.asarray(inner.X)))
            unit *= float(np.mean(scale**2))
        traces.append(abs(hessian_traces(inner.model, inner.X, inner.y).input) * unit)
    return sum(traces) / len(traces)
