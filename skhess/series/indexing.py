"""Find where each row of a user's pandas object lies: in which series, and at which step."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skhess.series.calendar import OFF_CALENDAR, Calendar, as_times, describe, infer_calendar
from skhess.series.history import Schema


class Places(NamedTuple):
    """Where rows lie."""

    #: Each row's series, as its number among the ids, or -1 if it is none of them.
    numbers: np.ndarray
    positions: np.ndarray

    def keys(self) -> np.ndarray:
        """Return one integer for each place, which sorts by series and then by time."""
        return (self.numbers << 40) + self.positions

    def rows_of(self, wanted: "Places") -> np.ndarray:
        """Return the row at each wanted place, or -1."""
        valid = np.flatnonzero((self.numbers >= 0) & (self.positions > OFF_CALENDAR))
        found = pd.Index(self.keys()[valid]).get_indexer(wanted.keys())
        return np.append(valid, -1)[found]


def discover(index: pd.Index, what: str) -> tuple[Calendar, pd.Index | None, Places]:
    """Return the calendar and the series of a new index, and its rows' places in them."""
    ids, numbers, times, codes = _split(index, what)
    in_order = times.is_monotonic_increasing and times.is_unique
    distinct = times if in_order else times.unique().sort_values()
    calendar, positions = infer_calendar(distinct, index.names[-1], what)
    if not in_order:
        positions = positions[distinct.searchsorted(times)]
    return calendar, ids, _distinct(Places(numbers, positions[codes]), index, what)


def locate(index: pd.Index, schema: Schema, what: str) -> Places:
    """Return the places of an index's rows among series that are already known."""
    ids, numbers, times, codes = _split(index, what)
    if ids is not None:
        if schema.ids is None or schema.ids.nlevels != ids.nlevels:
            raise ValueError(f"The index of {what} has other levels than the series' index has.")
        numbers = schema.ids.get_indexer(ids)[numbers]
    return _distinct(Places(numbers, schema.calendar.positions(times, what)[codes]), index, what)


def _split(
    index: pd.Index, what: str
) -> tuple[pd.Index | None, np.ndarray, pd.Index, np.ndarray | slice]:
    """Return (ids, each row's id, times, each row's time)."""
    if not isinstance(index, pd.MultiIndex) or index.nlevels == 1:
        times = as_times(index.get_level_values(0), what)
        return None, np.zeros(len(index), dtype=np.intp), times, slice(None)
    if any((codes < 0).any() for codes in index.codes):
        raise ValueError(f"The index of {what} has a blank series id or date. Drop those rows.")
    index = index.remove_unused_levels()
    first = index.levels[0]
    if (
        isinstance(first, pd.DatetimeIndex | pd.PeriodIndex)
        and first.dtype != index.levels[-1].dtype
    ):
        raise ValueError(
            f"The index of {what} has its dates first, but a panel's levels are (series, time). "
            "Use swaplevel()."
        )
    id_codes = np.ravel_multi_index(tuple(index.codes[:-1]), index.levshape[:-1])
    numbers, _ = pd.factorize(id_codes)
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    return (
        index[first_rows].droplevel(-1),
        numbers,
        as_times(index.levels[-1], what),
        index.codes[-1],
    )


def _distinct(places: Places, index: pd.Index, what: str) -> Places:
    keys = places.keys()
    if (np.diff(keys) > 0).all():
        return places
    repeated = (
        pd.Index(keys).duplicated() & (places.numbers >= 0) & (places.positions > OFF_CALENDAR)
    )
    if repeated.any():
        raise ValueError(
            f"The index of {what} repeats {describe(index[int(repeated.argmax())])}. Keep one row "
            "for each time, as in y.groupby(level=0).mean(); give the time zone if the clocks "
            "changed; or index a panel by (series, time)."
        )
    return places
