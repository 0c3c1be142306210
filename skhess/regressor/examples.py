"""A training set, whose rows need not all be in memory at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhess._utils.limits import require_memory
from skhess._utils.sampling import evenly_spaced
from skhess.regressor.ridge import fit_ridge
from skhess.regressor.scaling import spread
from skhess.series.spec import WindowSpec

_SAMPLE_VALUES = 2**22
_SAMPLE_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class Examples:
    """The rows to fit, in their own units."""

    #: Gives the (X, y) of the rows asked for, as two float64 matrices.
    take: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    #: Each row's place in time, in steps. Rows are in this order.
    times: np.ndarray
    spec: WindowSpec

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def sample_rows(self) -> np.ndarray:
        """The rows behind scales and linear fits: all of them, unless that is a great many."""
        width = self.spec.n_columns + self.spec.n_outputs
        most = min(max(_SAMPLE_VALUES // width, 4 * width), _SAMPLE_ROWS)
        require_memory(
            8 * width * (5 * width + 6 * min(most, len(self))),
            f"A linear fit to {width:,} columns",
            "Use fewer lags, steps or categories",
        )
        return evenly_spaced(len(self), most)

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        return self.take(self.sample_rows)

    @cached_property
    def noise_variance(self) -> float:
        """The leave-one-out error of a linear fit to all columns, in the squared units of y.

        Unlike the residual variance of least squares, it stays sound with few rows.
        """
        X, y = self.sample
        rows = evenly_spaced(len(X), max(2048, 8 * X.shape[1]))
        X, y = X[rows], y[rows]
        return float(fit_ridge((X - X[0]) / spread(X), y).error.mean())
