"""Ridge regression with the penalty of least leave-one-out error, for one table or a batch."""

from typing import NamedTuple

import numpy as np

#: Candidate penalties, as multiples of the columns' mean sum of squares.
_PENALTIES = 10.0 ** np.array(
    [-11, -8, -6, -5, -4, -3.5, -3, -2.5, -2, -1.5, -1, -0.5, 0, 0.5, 1, 2]
)


class Ridge(NamedTuple):
    """A fitted ridge regression, or a batch of them."""

    #: (..., inputs + 1, outputs), with the intercept last.
    coefficients: np.ndarray
    penalty: np.ndarray
    #: The mean squared leave-one-out error of each output.
    error: np.ndarray
    #: (..., 1, inputs): the weighted mean of the inputs.
    centre: np.ndarray

    def damped(self, factor: np.ndarray) -> np.ndarray:
        """Return the coefficients with each fit's slopes times its factor."""
        slopes, intercept = self.coefficients[..., :-1, :], self.coefficients[..., -1:, :]
        kept = slopes * factor[..., None, None]
        return np.concatenate([kept, intercept + self.centre @ (slopes - kept)], -2)


def fit_ridge(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None, *, intercept: bool = True
) -> Ridge:
    """Fit (..., rows, inputs) to (..., rows, outputs). Rows of weight 0 are padding."""
    weights = np.ones((*X.shape[:-1], 1)) if weights is None else weights[..., None]
    total = np.maximum(weights.sum(-2, keepdims=True), 1e-300)
    share = weights / total * intercept
    x_mean, y_mean = share.mT @ X, share.mT @ y
    root = np.sqrt(weights)
    X, y = (X - x_mean) * root, (y - y_mean) * root

    spectrum, basis = np.linalg.eigh(X.mT @ X)
    spectrum = np.maximum(spectrum, 0)[..., None]
    size = spectrum.mean(-2, keepdims=True)
    penalties = np.where(size > 0, size, 1) * _PENALTIES
    inverse = 1 / (spectrum + penalties)  # (..., inputs, penalties)
    rotated = X @ basis
    moments = rotated.mT @ y
    slack = np.maximum(1 - share - rotated**2 @ inverse, 1e-12)  # 1 - leverage

    errors = np.empty((*y.shape[:-2], len(_PENALTIES), y.shape[-1]))
    for output in range(y.shape[-1]):
        misses = (y[..., [output]] - rotated @ (inverse * moments[..., [output]])) / slack
        errors[..., output] = np.einsum("...rp,...rp->...p", misses, misses)
    best = errors.sum(-1).argmin(-1)[..., None, None]
    slopes = basis @ (np.take_along_axis(inverse, best, -1) * moments)
    return Ridge(
        np.concatenate([slopes, y_mean - x_mean @ slopes], -2),
        np.take_along_axis(penalties, best, -1)[..., 0, 0],
        (np.take_along_axis(errors, best, -2) / total)[..., 0, :],
        x_mean,
    )


def refit_ridge(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, penalty: float, *, intercept: bool
) -> np.ndarray:
    """Return the coefficients for a penalty that is already chosen."""
    share = weights / weights.sum() * intercept
    x_mean, y_mean = share @ X, share @ y
    X = X - x_mean
    weighted = X.T * weights
    slopes = np.linalg.solve(weighted @ X + penalty * np.eye(X.shape[1]), weighted @ (y - y_mean))
    return np.vstack([slopes, y_mean - x_mean @ slopes])


def inverse_variance_weights(variances: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Weigh rows (the last axis) down as their windows vary more, since errors grow with that."""
    total, count = (variances * present).sum(-1, keepdims=True), present.sum(-1, keepdims=True)
    return present / (variances * count / np.where(total > 0, total, 1) + 0.5)
