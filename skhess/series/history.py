"""Checked series as plain arrays: on a regular calendar, with gaps filled, laid end to end."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skhess._utils.sampling import evenly_spaced
from skhess.series.calendar import Calendar
from skhess.series.columns import Encoding
from skhess.series.libraries import Library
from skhess.series.spec import WindowSpec

#: For each attribute, every id's number, category or None.
Static = dict[str, list[Any]]


@dataclass(frozen=True)
class Schema:
    """How a user's data were labelled, so that results can be labelled alike."""

    calendar: Calendar
    #: A panel's series; None for a single series.
    ids: pd.Index | None
    #: The names of the targets: the columns of a frame, or the name of a Series.
    targets: list[Hashable]
    past_exog: Encoding
    exog: Encoding
    #: Whether y came with no index, so that regressors are matched by position.
    undated: bool
    static: Static = field(default_factory=dict)
    #: Whether the data came as one table, with named columns for the times and ids.
    long_table: bool = False
    #: None for pandas and for arrays.
    library: Library | None = None

    @cached_property
    def n_lagged(self) -> int:
        return len(self.targets) + self.past_exog.width

    @property
    def n_ids(self) -> int:
        return 1 if self.ids is None else len(self.ids)

    @property
    def index_names(self) -> list[Hashable]:
        """The names of the ids and of the time, which may be None."""
        return [*([] if self.ids is None else self.ids.names), self.calendar.name]

    def index(self, numbers: np.ndarray, positions: np.ndarray) -> pd.Index:
        """Return the index for these series' numbers and calendar positions."""
        if self.ids is None:
            return self.calendar.labels(positions)
        first = positions.min()
        times = self.calendar.labels(np.arange(first, positions.max() + 1))
        ids = (
            self.ids
            if isinstance(self.ids, pd.MultiIndex)
            else pd.MultiIndex.from_arrays([self.ids])
        )
        return pd.MultiIndex(
            [*ids.levels, times],
            [*(codes[numbers] for codes in ids.codes), positions - first],
            names=[*ids.names, times.name],
            verify_integrity=False,
        )

    def place(self, number: int, position: int) -> str:
        date = self.calendar.label(position)
        return date if self.ids is None else f"{date} of series {self.ids.tolist()[number]!r}"


class Origins(NamedTuple):
    """Points to forecast from."""

    #: Which of the history's series.
    series: np.ndarray
    #: The row of the first value to forecast, which may be one past the series' last.
    rows: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Origins":
        return Origins(self.series[which], self.rows[which])

    def rows_at(self, steps: np.ndarray) -> np.ndarray:
        """Return the (origins, steps) rows of these steps, which count from 1."""
        return self.rows[:, None] + steps - 1


@dataclass(frozen=True)
class History:
    """One or more series, with their regressors."""

    schema: Schema
    #: (rows, columns): the targets, then the past regressors, then the known ones.
    values: np.ndarray
    #: Whether a row's targets were all given, and not filled in.
    observed: np.ndarray
    #: For each series: its number among the schema's ids, its rows, and the position after them.
    numbers: np.ndarray
    lengths: np.ndarray
    ends: np.ndarray
    #: (rows, targets): what a transform has subtracted from the targets.
    removed: np.ndarray | None = None

    @cached_property
    def stops(self) -> np.ndarray:
        return np.cumsum(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.stops - self.lengths

    @property
    def n_targets(self) -> int:
        return len(self.schema.targets)

    @property
    def targets(self) -> np.ndarray:
        return self.values[:, : self.n_targets]

    @property
    def lagged(self) -> np.ndarray:
        return self.values[:, : self.schema.n_lagged]

    @property
    def known(self) -> np.ndarray:
        return self.values[:, self.schema.n_lagged :]

    @property
    def regressors(self) -> np.ndarray:
        return self.values[:, self.n_targets :]

    @property
    def explained(self) -> np.ndarray:
        return np.zeros_like(self.targets) if self.removed is None else self.removed

    @property
    def row_numbers(self) -> np.ndarray:
        """The number of each row's series."""
        return np.repeat(self.numbers, self.lengths)

    @cached_property
    def slots(self) -> np.ndarray:
        """Each row's steps of local time since its series began. They never run backwards."""
        slots, calendar = ranges(0 * self.starts, self.lengths), self.schema.calendar
        if calendar.tz is None or calendar.wall_clock:
            return slots
        span = np.arange(self.firsts.min(), self.ends.max())
        local = np.maximum.accumulate(span + calendar.clock_shifts(span))
        firsts = np.repeat(self.firsts - span[0], self.lengths)
        return local[firsts + slots] - local[firsts]

    @property
    def firsts(self) -> np.ndarray:
        """The position of each series' first row."""
        return self.ends - self.lengths

    @property
    def is_panel(self) -> bool:
        return len(self.lengths) > 1

    @property
    def latest(self) -> Origins:
        return Origins(np.arange(len(self.lengths)), self.stops)

    def window_spec(self, lags: int, horizon: int) -> WindowSpec:
        schema = self.schema
        regressors = schema.past_exog.categories, schema.exog.categories
        return WindowSpec.build(schema.targets, *regressors, lags, horizon, panel=self.is_panel)

    def origins(self, rows: np.ndarray) -> Origins:
        return Origins(np.searchsorted(self.stops, rows, side="right"), rows)

    def positions(self, origins: Origins) -> np.ndarray:
        return origins.rows + (self.ends - self.stops)[origins.series]

    def between(self, first: np.ndarray | int, stop: np.ndarray | int) -> "History":
        """Keep the positions from `first` up to `stop`, and the series that have any."""
        ends = np.minimum(self.ends, stop)
        lengths = np.maximum(ends - np.maximum(self.firsts, first), 0)
        if len(lengths) and np.array_equal(lengths, self.lengths):
            return self
        rows = ranges(self.stops - (self.ends - ends) - lengths, lengths)
        kept = lengths > 0
        values, observed = self.values.take(rows, 0), self.observed[rows]
        series = self.numbers[kept], lengths[kept], ends[kept]
        removed = None if self.removed is None else self.removed[rows]
        return History(self.schema, values, observed, *series, removed)

    def continued_by(self, later: "History") -> "History":
        """Put each series' earlier rows before those of a history of all ids."""
        earlier = self.between(self.firsts, later.firsts[self.numbers])
        lengths = later.lengths.copy()
        lengths[earlier.numbers] += earlier.lengths
        starts = np.cumsum(lengths) - lengths
        old = ranges(starts[earlier.numbers], earlier.lengths)
        new = ranges(starts + lengths - later.lengths, later.lengths)
        values = np.empty((lengths.sum(), later.values.shape[1]))
        observed = np.empty(len(values), dtype=bool)
        values[old], observed[old] = earlier.values, earlier.observed
        values[new], observed[new] = later.values, later.observed
        return replace(later, values=values, observed=observed, lengths=lengths)

    def with_targets(self, targets: np.ndarray) -> "History":
        return replace(self, values=np.hstack([targets, self.regressors]))

    def sample(self, n_values: int) -> "History":
        """Keep evenly spaced series, as many as hold about this many targets."""
        n_series = max(1, len(self.lengths) * n_values // self.targets.size)
        if n_series >= len(self.lengths):
            return self
        chosen = evenly_spaced(len(self.lengths), n_series)
        return self.only(np.isin(np.arange(len(self.lengths)), chosen))

    def to_frame(self) -> pd.DataFrame:
        """Return the targets as given, with NaN where they were filled in."""
        origins = self.origins(np.arange(len(self.values)))
        index = self.schema.index(self.numbers[origins.series], self.positions(origins))
        values = np.where(self.observed[:, None], self.targets, np.nan)
        return pd.DataFrame(values, index, self.schema.targets)

    def only(self, series: np.ndarray) -> "History":
        """Keep the series that a mask marks."""
        return self.between(np.where(series, self.firsts, self.ends), self.ends)

    def tail(self, length: np.ndarray | int) -> "History":
        """Keep each series from its `length`-th last observed row."""
        return self.between(self._reach_back(self.latest, length), self.ends)

    def around(self, origins: Origins, before: int, after: int) -> tuple["History", Origins]:
        """Keep `before` observed rows ahead of the origins, and make `after` rows follow them."""
        positions = self.positions(origins)
        first, stop = self.ends.copy(), self.firsts.copy()
        np.minimum.at(first, origins.series, self._reach_back(origins, before))
        np.maximum.at(stop, origins.series, positions + after)
        kept = self.between(first, stop)
        lacking = int(np.max(stop - self.ends))
        if lacking > 0:
            kept = kept.with_future(kept.known_after(kept.latest, lacking))
        series = np.searchsorted(kept.numbers, self.numbers[origins.series])
        return kept, Origins(series, kept.stops[series] - kept.ends[series] + positions)

    def _reach_back(self, origins: Origins, count: np.ndarray | int) -> np.ndarray:
        """Return the position of the `count`-th observed row before each origin, or the first."""
        rows = origins.rows - count
        if not self.observed.all():
            seen = np.flatnonzero(self.observed)
            place = np.searchsorted(seen, origins.rows) - count
            rows = np.where(place < 0, 0, seen[np.maximum(place, 0)])
        return self.positions(
            Origins(origins.series, np.maximum(rows, self.starts[origins.series]))
        )

    def with_future(self, exog: np.ndarray) -> "History":
        """Add (series, steps, regressors) rows in which only the known regressors are given."""
        steps = exog.shape[1]
        blanks = np.full((*exog.shape[:2], self.schema.n_lagged), np.nan)
        rows = np.concatenate([blanks, exog], 2).reshape(-1, self.values.shape[1])
        places = np.repeat(self.stops, steps)
        return replace(
            self,
            values=np.insert(self.values, places, rows, axis=0),
            observed=np.insert(self.observed, places, False),
            lengths=self.lengths + steps,
            ends=self.ends + steps,
        )

    def before(
        self, table: np.ndarray, origins: Origins, length: int, season: int = 1
    ) -> np.ndarray:
        """Return the (origins, columns, length) values of a table's rows just before each origin.

        A series that is too short is continued backwards by repeating its first season.
        """
        starts = self.starts[origins.series]
        short = origins.rows - starts < length
        if len(table) >= length:
            view = np.lib.stride_tricks.sliding_window_view(table, length, axis=0)
            windows = view[np.maximum(origins.rows - length, 0)]
        else:
            windows = np.empty((len(starts), table.shape[1], length))
        if short.any():
            starts = starts[short, None]
            available = origins.rows[short, None] - starts
            offsets = available + np.arange(-length, 0)
            wrapped = np.where(
                offsets < 0, offsets % np.where(available < season, 1, season), offsets
            )
            windows[short] = table[starts + wrapped].mT
        return windows

    def known_after(self, origins: Origins, steps: int, season: int = 1) -> np.ndarray:
        """Return the (origins, steps, regressors) known ahead; past the end, a season's repeat."""
        known = self.known
        if not known.shape[1]:
            return np.empty((len(origins.rows), steps, 0))
        rows = origins.rows[:, None] + np.arange(steps)
        stops = self.stops[origins.series, None]
        cycle = np.minimum(season, self.lengths[origins.series, None])
        ahead = known[np.where(rows < stops, rows, stops - cycle + (rows - stops) % cycle)]
        return np.where(np.isnan(ahead), known[stops - 1], ahead)  # no season to repeat

    def actuals_after(self, origins: Origins, steps: np.ndarray) -> np.ndarray:
        """Return the (origins, steps, targets) that came true; NaN where none was given."""
        rows = origins.rows_at(steps)
        inside = rows < self.stops[origins.series, None]
        rows = np.where(inside, rows, 0)
        return np.where((inside & self.observed[rows])[..., None], self.targets[rows], np.nan)


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return range(start, start + length) for each pair, joined."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
