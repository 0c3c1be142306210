"""How much of y no smooth function of X explains."""

import numpy as np
from scipy.spatial.distance import cdist

from skhess._utils.sampling import evenly_spaced
from skhess.regressor.ridge import fit_ridge
from skhess.regressor.scaling import spread

_ROWS, _LAGS, _CENTRES = 1024, 8, 48


def noise_variance(X: np.ndarray, y: np.ndarray, lags: np.ndarray) -> float:
    """Return a ridge fit's leave-one-out error, which stays sound with few rows.

    The fit may add radial functions of the last few of the columns `lags`. Without them, a smooth
    nonlinear series would pass for noise.
    """
    rows = evenly_spaced(len(X), max(_ROWS, 8 * X.shape[1]))
    X, y = (X[rows] - X[0]) / spread(X[rows]), y[rows]
    linear = fit_ridge(X, y).error.mean()
    latest = X[:, lags[-_LAGS:]]
    distances = cdist(latest, latest[evenly_spaced(len(X), _CENTRES)], "sqeuclidean")
    bumps = 3 * np.exp(-distances / (distances.mean() or 1))
    return float(min(linear, fit_ridge(np.hstack([X, bumps]), y).error.mean()))
