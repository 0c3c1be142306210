"""Reach the estimator inside pipelines, target transforms and searches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skhess._utils.arguments import optional_integer


@dataclass(frozen=True)
class Inner:
    """An innermost model, and the rows as it sees them."""

    model: Any
    X: Any
    y: Any
    #: Takes its (rows, outputs) predictions to the caller's units; None if they are in those.
    outward: Callable[[np.ndarray], np.ndarray] | None = None

    def squared_unit(self) -> float:
        """Return what turns its squared errors into the caller's: the mean squared slope."""
        if self.outward is None:
            return 1.0
        targets = np.asarray(self.y, dtype=np.float64).reshape(len(self.y), -1)
        # Stepping inwards keeps within the range where the transform is defined.
        middle = np.median(targets, axis=0)
        size = 1e-5 * (np.ptp(targets, axis=0) + 1e-3 * np.abs(middle))
        step = np.where(targets > middle, -1, 1) * np.where(size > 0, size, 1e-8)
        return float(np.mean(((self.outward(targets + step) - self.outward(targets)) / step) ** 2))


def unwrap(model: Any, X: Any, y: Any) -> list[Inner]:
    """Return the innermost model, or several if a search averages its best."""
    return _descend(Inner(model, X, y))


def _descend(outer: Inner) -> list[Inner]:
    model = outer.model
    if isinstance(model, Pipeline):
        X = outer.X
        for _, step in model.steps[:-1]:
            if step not in (None, "passthrough"):
                X = step.transform(X)
        return _descend(replace(outer, model=model[-1], X=X))
    if isinstance(model, TransformedTargetRegressor):
        check_is_fitted(model)
        transformer, further = model.transformer_, outer.outward or np.asarray
        y = transformer.transform(np.asarray(outer.y, dtype=np.float64).reshape(len(outer.y), -1))

        def outward(values: np.ndarray) -> np.ndarray:
            return further(np.asarray(transformer.inverse_transform(values)))

        return _descend(Inner(model.regressor_, outer.X, np.asarray(y), outward))
    if _is_search(model):
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise ValueError("The search kept no fitted model. Fit it with refit=True.")
        best = getattr(model, "best_estimators_", [model.best_estimator_])
        return [inner for each in best for inner in _descend(replace(outer, model=each))]
    return [outer]


def chosen_estimator(model: Any) -> Any:
    """Return a fitted search's best candidate, or any other model itself."""
    return getattr(model, "best_estimator_", model)


def final_estimator(model: Any) -> Any:
    """Return the estimator that predicts at the end of any wrappers, fitted or not."""
    inner = _wrapped(model)
    return model if inner is None else final_estimator(inner)


def candidate_lags(model: Any) -> set[int | None]:
    """Return the values of `lags` that a fit of the model may use. None stands for any."""
    if not _is_search(model):
        inner = _wrapped(model)
        if inner is not None:
            return candidate_lags(inner)
        return {optional_integer("lags", getattr(model, "lags", None))}
    grids = model.param_grid if hasattr(model, "param_grid") else model.param_distributions
    found: set[int | None] = set()
    for grid in [grids] if isinstance(grids, dict) else grids:
        for variant in _variants(model.estimator, grid):
            found |= candidate_lags(variant)
    return found


def _variants(estimator: Any, grid: dict[str, Any]) -> list[Any]:
    """Return the estimator under each setting of a grid that can change its lags."""
    variants = [estimator]
    for name in sorted(grid):  # a pipeline's step comes before its parameters
        values = grid[name]
        if name.rpartition("__")[2] == "lags":
            if hasattr(values, "ppf"):  # a distribution, which may have no largest value
                values = [int(values.ppf(1 - 1e-9))]
        elif not isinstance(values, list | tuple) or not any(hasattr(v, "fit") for v in values):
            continue
        variants = [
            clone(variant).set_params(**{name: clone(value, safe=False)})
            for variant in variants
            for value in values
        ]
    return variants or [estimator]


def _wrapped(model: Any) -> Any:
    """Return the estimator just inside a wrapper, or None if the model is no wrapper."""
    if isinstance(model, Pipeline):
        return model[-1]
    if isinstance(model, TransformedTargetRegressor):
        return getattr(model, "regressor_", model.regressor)
    return getattr(model, "best_estimator_", getattr(model, "estimator", None))


def _is_search(model: Any) -> bool:
    return hasattr(model, "refit") and hasattr(model, "estimator")
