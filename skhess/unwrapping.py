"""Reach the networks inside pipelines, target transforms and searches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted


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
        X = model[:-1].transform(outer.X) if len(model) > 1 else outer.X
        return _descend(replace(outer, model=model[-1], X=X))
    if isinstance(model, TransformedTargetRegressor):
        check_is_fitted(model)
        transformer, further = model.transformer_, outer.outward or np.asarray
        y = transformer.transform(np.asarray(outer.y, dtype=np.float64).reshape(len(outer.y), -1))

        def outward(values: np.ndarray) -> np.ndarray:
            return further(np.asarray(transformer.inverse_transform(values)))

        return _descend(Inner(model.regressor_, outer.X, np.asarray(y), outward))
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise ValueError("The search kept no fitted model. Fit it with refit=True.")
        best = getattr(model, "best_estimators_", [model.best_estimator_])
        return [inner for each in best for inner in _descend(replace(outer, model=each))]
    return [outer]
