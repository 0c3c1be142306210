"""A training set, whose rows need not all be in memory at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhess._utils.limits import require_memory
from skhess._utils.sampling import evenly_spaced
from skhess.regressor.noise import noise_variance
from skhess.series.spec import WindowSpec

_SAMPLE_VALUES = 2**22
_SAMPLE_ROWS = 2**14
_LEVEL_ROWS = 24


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
        groups = self.spec.select(None)
        lags = groups[0] if self.spec.series else range(self.spec.n_columns)
        return noise_variance(*self.sample, np.array(lags))

    @cached_property
    def drift(self) -> np.ndarray:
        """How far each target's level typically moves in a fifth of the rows."""
        values = self.sample[1][:, : self.spec.n_targets]
        width, span = int(np.clip(len(values) // 10, 1, _LEVEL_ROWS)), max(len(values) // 5, 1)
        moves = values[span:] - values[:-span]
        if len(moves) < width:
            return np.zeros(values.shape[1])
        levels = np.lib.stride_tricks.sliding_window_view(moves, width, axis=0).mean(-1)
        return np.sqrt(np.mean(levels**2, axis=0))
