"""The members' paths from some origins, from which any forecast can be read."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhess.forecasting.parts import Distribution, Transform
from skhess.series.history import History, Origins


class Request(NamedTuple):
    """Steps to forecast from origins, which have any future regressors after them."""

    history: History
    origins: Origins
    steps: int

    def labels(self) -> pd.Index:
        history, origins, steps = self
        positions = (history.positions(origins)[:, None] + np.arange(steps)).ravel()
        return history.schema.index(np.repeat(history.numbers[origins.series], steps), positions)

    def equals(self, other: "Request") -> bool:
        """Compare with another request of the same model."""

        def parts(request: Request) -> list[np.ndarray]:
            history, origins, _ = request
            return [*origins, history.numbers, history.ends, history.observed, history.values]

        pairs = zip(parts(self), parts(other), strict=True)
        return self.steps == other.steps and all(np.array_equal(*pair, True) for pair in pairs)


@dataclass(frozen=True)
class Prediction:
    """Combined paths, with what takes them to the data's own units."""

    #: With the history as the members saw it.
    request: Request
    paths: np.ndarray
    transforms: list[Transform]
    distribution: Distribution
    #: From `Bounds.at`.
    floor: np.ndarray
    are_counts: np.ndarray
    ceiling: float

    def point(self) -> np.ndarray:
        """Return (origins, steps, targets)."""
        history, origins, _ = self.request
        return self.distribution.point(self.paths, history, origins, self._invert)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Return (origins, steps, targets, levels)."""
        history, origins, _ = self.request
        quantiles = self._invert(self.distribution.quantiles(self.paths, history, origins, levels))
        return np.where(self.are_counts, quantiles.round(), quantiles)

    def point_and_quantiles(self, levels: np.ndarray | None) -> np.ndarray:
        """Return both along the last axis, the point first."""
        point = self.point()[..., None]
        return point if levels is None else np.concatenate([point, self.quantiles(levels)], -1)

    def _invert(self, paths: np.ndarray) -> np.ndarray:
        history, origins, n_steps = self.request
        for transform in reversed(self.transforms):
            paths = transform.invert(paths, history, origins, np.arange(1, n_steps + 1))
        return paths.clip(self.floor, self.ceiling)
