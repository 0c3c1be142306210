"""Keep a fitted autoregression from exploding when it is rolled forward."""

import numpy as np

#: The fastest growth per step that a fitted recursion may have.
_LARGEST_ROOT = 1.02


def damping(slopes: np.ndarray, level_weights: np.ndarray) -> np.ndarray:
    """Return the factor that keeps each of the (series, lags) slopes on centred windows stable."""
    factor = np.ones(len(slopes))
    suspects = np.arange(len(slopes))
    for _ in range(50):
        damped = slopes[suspects] * factor[suspects, None]
        recursion = damped + (1 - damped.sum(1, keepdims=True)) * level_weights
        suspects = suspects[_explodes(recursion[:, ::-1])]
        if not len(suspects):
            break
        factor[suspects] *= 0.9
    return factor


def _explodes(coefficients: np.ndarray) -> np.ndarray:
    """Test for a root beyond `_LARGEST_ROOT` by the Schur-Cohn recursion; lag 1 comes first."""
    rest = coefficients * _LARGEST_ROOT ** -np.arange(1.0, coefficients.shape[1] + 1)
    reflections = np.empty_like(rest)
    with np.errstate(all="ignore"):
        for order in reversed(range(rest.shape[1])):
            last = rest[:, order:]
            reflections[:, order] = last[:, 0]
            rest = (rest[:, :order] + last * rest[:, :order][:, ::-1]) / (1 - last * last)
    return ~(np.abs(reflections) < 1).all(1)
