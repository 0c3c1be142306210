"""Lay series side by side, so that one call filters many."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skhess._utils.sampling import evenly_spaced
from skhess.series.history import History, ranges

#: A grid's lines are at least this share of its longest, which bounds the padding.
_SHORTEST_SHARE = 0.7
_CELLS = 2**17


@dataclass(frozen=True)
class Grid:
    """A line for each of some (series, target) pairs, with a slot for each step of local time.

    So a season keeps its phase when the clocks change: an hour that they skip is a blank slot,
    and one that they repeat keeps its first values.
    """

    history: History
    #: For each line, which of the history's series and which target.
    series: np.ndarray
    targets: np.ndarray

    @property
    def key(self) -> tuple[np.ndarray, np.ndarray]:
        """Picks the lines' parameters from an array of shape (ids, targets, ...)."""
        return self.history.numbers[self.series], self.targets

    @cached_property
    def _cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The line, slot and row of each of the lines' values."""
        history = self.history
        lengths = history.lengths[self.series]
        rows = ranges(history.starts[self.series], lengths)
        return np.repeat(np.arange(len(lengths)), lengths), history.slots[rows], rows

    @cached_property
    def rows(self) -> np.ndarray:
        """The history's row in each slot, or -1."""
        lines, slots, rows = self._cells
        table = np.full((len(self.series), slots.max() + 1), -1)
        first = np.append(True, (slots[1:] != slots[:-1]) | (lines[1:] != lines[:-1]))
        table[lines[first], slots[first]] = rows[first]
        return table

    @cached_property
    def filled_rows(self) -> np.ndarray:
        """The same, with the row before in an empty slot."""
        return np.maximum.accumulate(self.rows, axis=1)

    @cached_property
    def seen(self) -> np.ndarray:
        return (self.rows >= 0) & self.history.observed[self.rows]

    def take(self, table: np.ndarray) -> np.ndarray:
        """Lay out a (rows, targets) table, for every slot."""
        return table[self.filled_rows, self.targets[:, None]]

    def observed(self) -> np.ndarray:
        """Lay out the targets, with NaN where none was given."""
        return np.where(self.seen, self.take(self.history.targets), np.nan)

    def put(self, table: np.ndarray, values: np.ndarray) -> None:
        """Undo `take`."""
        lines, slots, rows = self._cells
        table[rows, self.targets[lines]] = values[lines, slots]

    def lines_of(self, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return every (place in `series`, line) pair in which the line is of that series."""
        order = np.argsort(self.series, kind="stable")
        first, stop = (np.searchsorted(self.series[order], series, s) for s in ("left", "right"))
        return np.repeat(np.arange(len(series)), stop - first), order[ranges(first, stop - first)]


def grids(history: History, cells: int = _CELLS, most_lines: int = sys.maxsize) -> Iterator[Grid]:
    """Yield grids of about this size, which hold each (series, target) pair, or a sample, once."""
    lines = evenly_spaced(len(history.lengths) * history.n_targets, most_lines)
    order = np.argsort(-history.lengths, kind="stable")
    series, targets = order[lines // history.n_targets], lines % history.n_targets
    negated, start = -history.lengths[series], 0
    while start < len(series):
        alike = np.searchsorted(negated, _SHORTEST_SHARE * negated[start], side="right")
        stop = min(alike, start + max(1, cells // -negated[start]))
        yield Grid(history, series[start:stop], targets[start:stop])
        start = stop
