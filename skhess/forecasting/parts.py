"""The interfaces of a forecast model's parts.

Parts keep no data. Each is a function of a `History`, with parameters that may differ by series.
*Paths* are arrays of shape (origins, steps, targets, values). The first value is the central
forecast. A member that knows its own uncertainty adds quantiles after it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from skhess.series.history import History, Origins


@dataclass(frozen=True)
class SeriesChange:
    """A move to another set of series, some of which the fit may not have seen."""

    #: For each id, the number of the fitted series that it continues, or -1.
    sources: np.ndarray
    #: The series that continue none, as far as they have been transformed, and as they were given.
    new: History
    original: History

    @classmethod
    def of(cls, history: History, sources: np.ndarray) -> Self:
        new = history.only(sources[history.numbers] < 0)
        return cls(sources, new, new)

    def carry(self, fitted: np.ndarray, fit: Callable[[History], np.ndarray]) -> np.ndarray:
        """Reorder parameters, which have a row for each id, and `fit` those of the new series."""
        values = fitted[self.sources]
        if len(self.new.numbers):
            values[self.new.numbers] = fit(self.new)[self.new.numbers]
        return values


class Transform(Protocol):
    """A change of the targets that the members see, and its inverse."""

    def apply(self, history: History) -> History:
        """Transform each row, using no target after it."""

    def invert(
        self, paths: np.ndarray, history: History, origins: Origins, steps: np.ndarray
    ) -> np.ndarray:
        """Undo it on paths, given the transformed history that they start from."""

    def update(self, change: SeriesChange) -> Self: ...


class Member(Protocol):
    """One way to forecast."""

    @property
    def context(self) -> int:
        """The rows that it reads before an origin."""

    def paths(self, history: History, origins: Origins, steps: np.ndarray) -> np.ndarray:
        """Forecast these steps, which count from 1 and increase."""

    def update(self, change: SeriesChange) -> Self: ...


#: Takes paths from the members' scale to the data's own.
Invert = Callable[[np.ndarray], np.ndarray]


class Distribution(Protocol):
    """Turns the members' combined paths into the forecasts that users get."""

    @property
    def context(self) -> int:
        """The rows that it reads before an origin."""

    def point(
        self, paths: np.ndarray, history: History, origins: Origins, invert: Invert
    ) -> np.ndarray:
        """Return the (origins, steps, targets) point forecasts."""

    def quantiles(
        self, paths: np.ndarray, history: History, origins: Origins, levels: np.ndarray
    ) -> np.ndarray:
        """Return the (origins, steps, targets, levels) quantiles, on the members' scale."""

    def update(self, change: SeriesChange) -> Self: ...
