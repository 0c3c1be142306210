"""Named holidays, from the ``holidays`` package or from the user's own dates."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
import pandas as pd

from skhess._utils.arguments import reject
from skhess.series.dates import are_dates, as_times
from skhess.series.history import History
from skhess.series.libraries import to_pandas

#: A fit looks holidays up this far past its data, so that forecasts need no package.
YEARS_AHEAD = 50
_MOST_NAMES = 24
_LEGAL = 'None, a country code such as "US" or "CA-QC", dates, or a mapping from dates to names'


@dataclass(frozen=True)
class Holidays:
    """For each name, its days since 1970, in order."""

    days: dict[str, np.ndarray]

    @classmethod
    def of(cls, given: Any, history: History) -> Self:
        calendar = history.schema.calendar
        if not calendar.is_dated:
            raise ValueError("holidays needs a series with dates. Index it by time.")
        first, last = (
            calendar.local_times(np.array([position])).year[0]
            for position in (history.firsts.min(), history.ends.max())
        )
        dates, names = _dates_and_names(given, range(first - 1, last + YEARS_AHEAD))
        times = as_times(pd.Index(dates), "holidays") if len(dates) else pd.DatetimeIndex([])
        if isinstance(times, pd.PeriodIndex):
            times = times.to_timestamp()
        if not isinstance(times, pd.DatetimeIndex):
            reject("holidays", given, _LEGAL)
        days, by_name = times.tz_localize(None).to_numpy().astype("M8[D]"), defaultdict(list)
        for day, joined in zip(days.astype(np.int64), names, strict=True):
            for name in str(joined).split("; "):  # as the package joins those of one day
                by_name[name].append(day)
        # A name of its own costs columns, and only the commonest in the data can repay them.
        start, stop = (
            np.datetime64(f"{year:04}", "D").astype(np.int64) for year in (first, last + 1)
        )
        seen = {name: sum(start <= day < stop for day in own) for name, own in by_name.items()}
        for name in sorted(seen, key=lambda name: (-seen[name], name))[_MOST_NAMES:]:
            rare = by_name.pop(name)
            by_name[""] += rare
        return cls({name: np.unique(own) for name, own in by_name.items()})

    def counts(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return the (names, periods) days of each holiday in periods that run up to `stops`."""
        each = [own.searchsorted(stops) - own.searchsorted(starts) for own in self.days.values()]
        return np.array(each, dtype=np.float64).reshape(len(each), len(starts))


def _dates_and_names(given: Any, years: range) -> tuple[list[Any], list[Any]]:
    if isinstance(given, str):
        given = _of_country(given)
    if isinstance(given, Mapping):
        given = copy.deepcopy(given)
        for year in years:  # the package's calendars fill in a year when asked about it
            given.get(date(year, 1, 1))
        return list(given), list(given.values())
    converted = to_pandas(given)
    given = given if converted is None else converted
    if isinstance(given, pd.DataFrame):
        given = _as_series(given)
    if isinstance(given, Set):
        given = list(given)
    if isinstance(given, pd.Series) and isinstance(given.index, pd.DatetimeIndex):
        if given.dtype.kind == "b":
            return _dates_and_names(given.index[given], years)
        if given.dtype.kind != "M":
            return given.dropna().index.tolist(), given.dropna().tolist()
    if np.ndim(given) != 1:
        reject("holidays", given, _LEGAL)
    return list(given), ["holiday"] * len(given)


def _as_series(table: pd.DataFrame) -> pd.Series:
    """Read a column of dates, and perhaps one of names."""
    dates = [name for name, column in table.items() if are_dates(pd.Index(column))]
    if len(dates) != 1 or table.shape[1] > 2:
        reject("holidays", list(table), "a column of dates, and at most one of names, if a table")
    if table.shape[1] == 1:
        return table[dates[0]]
    names = table.drop(columns=dates).iloc[:, 0]
    return names.set_axis(as_times(pd.Index(table[dates[0]]), "holidays"))


def _of_country(code: str) -> Mapping:
    try:
        import holidays
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "A country code needs the holidays package. Install it with: pip install holidays "
            '(the "holidays" extra).'
        ) from error
    country, _, subdivision = code.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdivision or None)
    except NotImplementedError:
        reject("holidays", code, _LEGAL)
