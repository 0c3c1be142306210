"""What the series of one static category, such as a brand, have in common in their structure."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from skhess.series.history import Static

_FEWEST_SERIES = 3


@dataclass(frozen=True)
class CategoryEffects:
    """For each attribute and category, how its coefficients differ from the panel's.

    They serve young series only. A category's members often feel the same shocks, so pooling
    would make older ones take those for a season.
    """

    offsets: dict[str, dict[str, np.ndarray]]

    @classmethod
    def fit(cls, departures: np.ndarray, static: Static, numbers: np.ndarray) -> Self:
        """Average the (series, columns) departures of these ids, one attribute after another."""
        effects = cls({})
        for name, by_id in static.items():
            left = departures - effects.at(static, numbers, departures.shape[1])
            labels = np.array(by_id, dtype=object)[numbers]
            effects.offsets[name] = {
                label: left[labels == label].mean(0)
                for label, count in Counter(labels).items()
                if isinstance(label, str) and count >= _FEWEST_SERIES
            }
        return effects

    def at(self, static: Static, numbers: np.ndarray, n_columns: int) -> np.ndarray:
        """Return the (series, columns) sum of offsets. An unknown category has none."""
        total = np.zeros((len(numbers), n_columns))
        for name in [name for name in self.offsets if name in static]:
            total += [self.offsets[name].get(static[name][k], np.zeros(n_columns)) for k in numbers]
        return total
