"""The values that a series can take."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skhess.forecasting.parts import SeriesChange
from skhess.series.history import History, Origins


@dataclass(frozen=True)
class Bounds:
    """Fixed limits, or a floor of zero under each series for as long as it is never negative."""

    low: float = -np.inf
    high: float = np.inf
    #: (ids, targets, 2): whether each series was never negative, and whether it was counts.
    #: None where the limits are fixed.
    kinds: np.ndarray | None = None

    @classmethod
    def fit(cls, history: History, asked: tuple[float, float] | None) -> Self:
        """Use the limits asked for or, given None, learn them."""
        return cls(kinds=_kinds(history)) if asked is None else cls(*asked)

    @property
    def has_floor(self) -> bool:
        """Whether any series rests on zero."""
        return self.low == 0 or (self.kinds is not None and bool(self.kinds[..., 0].any()))

    def update(self, change: SeriesChange) -> Self:
        if self.kinds is None:
            return self
        return replace(self, kinds=change.carry(self.kinds, _kinds))

    def at(self, history: History, origins: Origins) -> tuple[np.ndarray, np.ndarray]:
        """Return the floor, and whether values are counts, each as (origins, 1, targets, 1)."""
        shape = (len(origins.rows), 1, history.n_targets, 1)
        if self.kinds is None:
            return np.full(shape, self.low), np.zeros(shape, dtype=bool)
        rows = np.arange(len(history.values))[:, None, None]
        exceptions = np.where(_exceptions(history.targets), rows, len(rows))
        first = np.minimum.reduceat(exceptions, history.starts)[origins.series]
        holds = self.kinds[history.numbers[origins.series]] & (origins.rows[:, None, None] <= first)
        return np.where(holds[..., 0], 0, -np.inf).reshape(shape), holds[..., 1].reshape(shape)


def _exceptions(values: np.ndarray) -> np.ndarray:
    """Mark the values that are negative, and those that are no counts."""
    negative = values < 0
    return np.stack([negative, negative | (values > np.floor(values))], axis=-1)


def _kinds(history: History) -> np.ndarray:
    kinds = np.zeros((history.schema.n_ids, history.n_targets, 2), dtype=bool)
    kinds[history.numbers] = ~np.logical_or.reduceat(_exceptions(history.targets), history.starts)
    return kinds
