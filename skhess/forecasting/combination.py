"""The weights of a model's members."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from skhess.series.filters import or_zero, ratio

#: The priors count as this many independent errors.
_WEIGHT_OF_PRIOR = 6


def interpolation(steps: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return (knots, steps) weights that interpolate in the log of the step."""
    place = np.interp(np.log(steps), np.log(knots), np.arange(len(knots)))
    return np.maximum(0, 1 - np.abs(place - np.arange(len(knots))[:, None]))


def mean_by_step(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Average (origins, steps, targets) over origins and over nearby steps, skipping NaN."""
    kernel = np.exp(-(np.log(steps[:, None] / steps) ** 2))
    return ratio(kernel @ or_zero(values).sum(0), kernel @ np.isfinite(values).sum(0))


@dataclass(frozen=True)
class Combination:
    """A weighted average of the members' central forecasts."""

    #: The steps that have weights of their own. Others are interpolated.
    steps: np.ndarray
    #: (members, steps, targets), summing to 1 over members.
    weights: np.ndarray

    @classmethod
    def fixed(cls, *weights: float) -> Self:
        return cls(np.ones(1), np.array(weights, dtype=np.float64)[:, None, None])

    @classmethod
    def fit(cls, errors: np.ndarray, steps: np.ndarray, priors: np.ndarray, n_values: int) -> Self:
        """Find the weights of least error, for held-out (members, origins, steps, targets) errors.

        Errors of neighbouring origins overlap, so far steps and short series give little evidence.
        The weights then shrink to each member's prior over its mean squared error.
        """
        row_weights = 1 / (np.abs(or_zero(errors)).mean(0) + 0.2)  # as for absolute errors
        products = np.array(
            [[mean_by_step(a * b * row_weights, steps) for a in errors] for b in errors]
        )
        independent = np.minimum(n_values / steps, errors.shape[1])
        weights = np.zeros(products.shape[1:])
        for step, target in np.ndindex(weights.shape[1:]):
            present = ~np.isnan(errors[:, :, step, target]).all(1)
            present[0] = True
            covariance = products[..., step, target][np.ix_(present, present)]
            penalty = (
                _WEIGHT_OF_PRIOR
                / independent[step]
                * np.diag(covariance)
                * priors.sum()
                / priors[present]
            )
            weights[present, step, target] = _least_variance(
                covariance + np.diag(penalty), priors[present]
            )
        return cls(steps, weights)

    def at(self, steps: np.ndarray) -> np.ndarray:
        """Return the (members, steps, targets) weights."""
        return interpolation(steps, self.steps).T @ self.weights

    def combine(self, members: Sequence[np.ndarray], steps: np.ndarray) -> np.ndarray:
        """Move the first member's paths, quantiles and all, to the average.

        A member that has no forecast for a step, and gives NaN, is left out there.
        """
        first = members[0]
        if len(members) == 1:
            return first
        moves = np.array([paths[..., 0] - first[..., 0] for paths in members])
        weights = self.at(steps)[:, None] * ~np.isnan(moves)
        return first + ratio(np.sum(weights * or_zero(moves), 0), weights.sum(0))[..., None]


def _least_variance(covariance: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """Return the w that minimises wᵀCw, among those of no negative part that sum to 1."""
    if not covariance.any():
        return priors / priors.sum()
    values, vectors = np.linalg.eigh(covariance / covariance.max())
    root = np.sqrt(values.clip(0))[:, None] * vectors.T
    # Least squares with a soft constraint on the sum gives a multiple of the answer.
    weights, _ = nnls(np.vstack([root, np.ones(len(root))]), np.eye(len(root) + 1)[-1])
    weights[0] += 1e-9  # the first member stands in where the others give no forecast
    return weights / weights.sum()
