"""Find where each row of a user's pandas object lies: in which series, and at which step."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhess.series.calendar import OFF_CALENDAR, Calendar, describe
from skhess.series.dates import as_times, require_time_last, require_times
from skhess.series.frequency import infer_calendar
from skhess.series.history import Schema


class Places(NamedTuple):
    """Where rows lie."""

    #: Each row's series, as its number among the ids, or -1 if it is none of them.
    numbers: np.ndarray
    positions: np.ndarray

    def keys(self) -> np.ndarray:
        """Return one integer for each place, which sorts by series and then by time."""
        return (self.numbers << 40) + self.positions

    def ends(self, n_ids: int) -> np.ndarray:
        """Return the position after each id's last row, or OFF_CALENDAR if it has none."""
        ends = np.full(n_ids, OFF_CALENDAR)
        np.maximum.at(ends, self.numbers, self.positions + 1)
        return ends

    def rows_of(self, wanted: "Places") -> np.ndarray:
        """Return the row at each wanted place, or -1."""
        valid = np.flatnonzero((self.numbers >= 0) & (self.positions > OFF_CALENDAR))
        found = pd.Index(self.keys()[valid]).get_indexer(wanted.keys())
        return np.append(valid, -1)[found]


def discover(index: pd.Index, what: str) -> tuple[Calendar, pd.Index | None, Places]:
    """Return the calendar and the series of a new index, and its rows' places in them."""
    if isinstance(index, pd.MultiIndex) and index.nlevels > 1:
        index = index.remove_unused_levels()
        require_time_last(index, what)
    ids, numbers, times, codes = _split(index, what)
    require_times(times if ids is None else times.sort_values(), what)
    in_order = times.is_monotonic_increasing and times.is_unique
    distinct = times if in_order else times.unique().sort_values()
    calendar, positions = infer_calendar(distinct, index.names[-1], what)
    if not in_order:
        positions = positions[distinct.searchsorted(times)]
    places = _distinct(Places(numbers, positions[codes]), index, what)
    if ids is not None:
        _require_one_step(places, ids, what)
    return calendar, ids, places


def locate(index: pd.Index, schema: Schema, what: str) -> Places:
    """Return the places of an index's rows among series that are already known."""
    ids, numbers, times, codes = _split(index, what, local=schema.calendar.tz is None)
    if ids is not None:
        if schema.ids is None or schema.ids.nlevels != ids.nlevels:
            raise ValueError(f"The index of {what} has other levels than the series' index has.")
        numbers = schema.ids.get_indexer(ids)[numbers]
    return _distinct(Places(numbers, schema.calendar.positions(times, what)[codes]), index, what)


def _split(
    index: pd.Index, what: str, local: bool | None = None
) -> tuple[pd.Index | None, np.ndarray, pd.Index, np.ndarray | slice]:
    """Return (ids, each row's id, times, each row's time)."""
    if not isinstance(index, pd.MultiIndex) or index.nlevels == 1:
        times = as_times(index.get_level_values(0), what, local)
        return None, np.zeros(len(index), dtype=np.intp), times, slice(None)
    index = index.remove_unused_levels()
    times = as_times(index.levels[-1], what, local)
    if any((codes < 0).any() for codes in index.codes):
        raise ValueError(f"The index of {what} has a blank series id or date. Drop those rows.")
    id_codes = np.ravel_multi_index(tuple(index.codes[:-1]), index.levshape[:-1])
    numbers, _ = pd.factorize(id_codes)
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    return _plain(index[first_rows].droplevel(-1)), numbers, times, index.codes[-1]


def _plain(ids: pd.Index) -> pd.Index:
    """Return ids that new ones can join, whatever categories they had."""
    return ids.astype(ids.categories.dtype) if isinstance(ids, pd.CategoricalIndex) else ids


def with_new_ids(index: pd.Index, schema: Schema, what: str) -> Schema:
    """Return the schema with any series of the index that it lacks."""
    ids = _split(index, what)[0]
    if ids is None or schema.ids is None or ids.nlevels != schema.ids.nlevels:
        return schema
    new = ids[schema.ids.get_indexer(ids) < 0]
    if not len(new):
        return schema
    if new.map(str).isin(schema.ids.map(str)).any() and ids.nlevels == 1:
        raise ValueError(f"{what} has ids of type {ids.dtype}, but the fit {schema.ids.dtype}.")
    return replace(schema, ids=schema.ids.append(new.set_names(schema.ids.names)))


def _require_one_step(places: Places, ids: pd.Index, what: str) -> None:
    """Refuse a series whose rows keep to a longer step than the panel's."""
    places = Places(*(part[places.positions > OFF_CALENDAR] for part in places))
    order = np.argsort(places.keys(), kind="stable")
    numbers, steps = places.numbers[order], np.diff(places.positions[order])
    within = numbers[1:] == numbers[:-1]
    numbers, steps = numbers[1:][within], steps[within]
    least = np.full(len(ids), np.iinfo(np.int32).max)
    np.minimum.at(least, numbers, steps)
    count = np.bincount(numbers, minlength=len(ids))
    regular = np.bincount(numbers, steps <= 1.15 * least[numbers], minlength=len(ids))
    coarser = (least > 1) & (count >= 4) & (regular >= 0.8 * count)
    if coarser.any():
        raise ValueError(
            f"Series {ids.tolist()[coarser.argmax()]!r} of {what} has a row only about every "
            f"{least[coarser.argmax()]} steps of the others. Fit it on its own, or resample."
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
            "changed; index a panel by (series, time); or name a long table's target=, "
            "time= and id=."
        )
    return places
