"""What tells a panel's series apart for the networks: static attributes, and their identity."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skhess.forecasting.parts import SeriesChange
from skhess.series.history import History, Schema, Static

#: Only this many of an attribute's categories get a column, the commonest first.
_MOST_CATEGORIES = 32
#: In a larger panel a series has too few training rows for a column of its own.
_MOST_IDENTITIES = 32
_IDENTITY = "series id"


@dataclass(frozen=True)
class Attributes:
    """Columns that are constant within each series. What is unknown of a series counts as 0."""

    #: For each attribute with categories, those that have a column.
    categories: dict[str, list[str]]
    #: For each numeric one, its mean and standard deviation.
    moments: dict[str, list[float]]
    #: (ids, columns)
    values: np.ndarray

    @classmethod
    def fit(cls, history: History) -> Self:
        categories, moments = {}, {}
        for name, by_id in _all_attributes(history.schema).items():
            known = [by_id[number] for number in history.numbers if by_id[number] is not None]
            counts = Counter(known)
            if len(counts) < 2 or (name == _IDENTITY and len(counts) > _MOST_IDENTITIES):
                continue
            if isinstance(known[0], float):
                moments[name] = [float(np.mean(known)), float(np.std(known))]
            else:
                categories[name] = [label for label, _ in counts.most_common(_MOST_CATEGORIES)]
        attributes = cls(categories, moments, np.empty(0))
        return replace(attributes, values=attributes._encode(history))

    def update(self, change: SeriesChange) -> Self:
        return replace(self, values=change.carry(self.values, self._encode))

    def columns(self, numbers: np.ndarray) -> dict[str, np.ndarray]:
        names = [f"{name}={label}" for name, own in self.categories.items() for label in own]
        names += [f"static {name}" for name in self.moments]
        return dict(zip(names, self.values[numbers].T, strict=True))

    def _encode(self, history: History) -> np.ndarray:
        given, blank = _all_attributes(history.schema), [None] * history.schema.n_ids
        columns = [np.empty((len(blank), 0))]
        for name, labels in self.categories.items():
            columns.append(np.array(given.get(name, blank), dtype=object)[:, None] == labels)
        for name, (mean, deviation) in self.moments.items():
            values = np.array(given.get(name, blank), dtype=np.float64)[:, None]
            columns.append(np.nan_to_num((values - mean) / deviation).clip(-4, 4))
        return np.hstack(columns)


def _all_attributes(schema: Schema) -> Static:
    if schema.ids is None:
        return {}
    return schema.static | {_IDENTITY: list(map(str, schema.ids))}
