"""The weights of a model's members."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Combination:
    """A weighted average of the members' central forecasts."""

    #: (members,), summing to 1.
    weights: np.ndarray

    @classmethod
    def fixed(cls, *weights: float) -> Self:
        return cls(np.array(weights, dtype=np.float64))

    def combine(self, members: Sequence[np.ndarray]) -> np.ndarray:
        """Move the first member's paths, quantiles and all, to the average."""
        first = members[0]
        for weight, paths in zip(self.weights[1:], members[1:], strict=True):
            first = first + weight * (paths[..., :1] - members[0][..., :1])
        return first
