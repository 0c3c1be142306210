"""Read an index's labels as times, guessing nothing."""

import re
from typing import Any

import numpy as np
import pandas as pd

_OFFSET = r"Z|[+-]\d\d:?\d\d"
_ISO_DATE = re.compile(
    rf"(\d{{4}}(?:-\d\d(?:-\d\d(?:[T ]\d\d(?::\d\d)*(?:\.\d+)?)?)?)?) ?({_OFFSET})?"
)
#: Other forms that cannot confuse day and month: the year first, or the month by name.
_PLAIN_DATE = re.compile(
    r"\d{4}[/.-]\d\d?([/.-]\d\d?([ T][\d:.]+)?)?"
    r"|(?=.*\b\d{4}\b).*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b.*",
    re.IGNORECASE,
)


def as_times(index: pd.Index, what: str, local: bool | None = None) -> pd.Index:
    """Return the index as timestamps, periods or integers.

    Offsets from UTC name no time zone. Labels that have them are read by their `local` clocks or
    in UTC; by default, locally if those all show the same time of day.
    """
    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(index.categories.dtype)
    if index.hasnans:
        raise ValueError(f"{what} has no date in row {index.isna().argmax()}. Drop that row.")
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        return index
    if isinstance(index.dtype, pd.ArrowDtype) and index.dtype.kind == "M":
        return pd.DatetimeIndex(index.array.__arrow_array__().to_pandas(), name=index.name)
    kind = index.inferred_type
    if kind == "integer" or (kind == "floating" and not (index.to_numpy() % 1).any()):
        return index.astype(np.int64)
    if kind not in ("date", "datetime", "datetime64"):
        return _parsed(index, what, local)
    if len({str(getattr(label, "tzinfo", None)) for label in index}) == 1:
        return pd.to_datetime(index)
    return _parsed(index.map(lambda label: label.isoformat()), what, local)


def are_dates(index: pd.Index) -> bool:
    """Tell dates from ids, which may well be numbers that look like years."""
    first = index[0]
    if isinstance(first, str):
        return not first.isdigit() and all(map(_is_date_string, index))
    return hasattr(first, "year")


def require_times(index: pd.Index, what: str) -> None:
    """Refuse integers that only look like steps of time."""
    if index.dtype.kind != "i" or len(index) < 2:
        return
    if index.name is None and index.min() < len(index) and not index.is_monotonic_increasing:
        raise ValueError(
            f"The index of {what} holds row numbers that are out of order, as after sort_values. "
            "Set the dates as the index or, if the rows are oldest first, use "
            "reset_index(drop=True)."
        )
    if (pattern := _date_format(index.to_numpy())) is not None:
        raise ValueError(
            f"The index of {what} has no regular step: {index[0]} looks like a year with its "
            "month, week or day. Build dates, as in pd.to_datetime(index.astype(str), "
            f'format="{pattern}"), or pass the values alone.'
        )


def require_no_column_of_dates(frame: pd.DataFrame, what: str) -> None:
    """Refuse to forecast, beside other columns, the integers that a file's dates were read as."""
    if frame.shape[1] == 1 or not isinstance(frame.index, pd.RangeIndex):
        return
    for name, column in frame.select_dtypes("integer").dropna().items():
        values = column.to_numpy(np.int64)
        if len(values) < 2 or not (np.diff(values) > 0).all():
            continue
        if _date_format(values) or (_are_years(values) and np.ptp(values) == len(values) - 1):
            raise ValueError(
                f"Column {name!r} of {what} looks like dates, such as {values[0]}. Build dates "
                "from it and make them the index, or name the table's target= and time=."
            )


def _date_format(values: np.ndarray) -> str | None:
    if not 1800_01 <= values.min() <= values.max() <= 2200_12_31:
        return None
    if _are_years(values // 100) and _are_within(values % 100, 53):
        return "%Y%m"
    has_months = _are_years(values // 10_000) and _are_within(values // 100 % 100, 12)
    return "%Y%m%d" if has_months and _are_within(values % 100, 31) else None


def require_time_last(index: pd.MultiIndex, what: str) -> None:
    """Refuse a panel's index if its last level is not the time."""
    *outer, last = index.levels
    if are_dates(last):
        return
    for number, level in enumerate(outer):
        if are_dates(level):
            raise ValueError(
                f"The index of {what} has its dates in level {level.name or number!r}, but a "
                "panel's levels are (series, time). Use swaplevel() or reorder_levels()."
            )
    years = outer[-1]
    if years.dtype.kind != "i" or last.dtype.kind != "i":
        return
    called_years = years.name is None or re.search("year|yr", str(years.name), re.IGNORECASE)
    if called_years and _are_years(years) and _are_within(last, 366):
        raise ValueError(
            f"The index of {what} looks like (year, period), and not (series, time). Build dates "
            "from it, as with pd.PeriodIndex.from_fields; or name the level, if those are ids."
        )


def _are_years(values: Any) -> bool:
    return bool(values.min() >= 1800 and values.max() <= 2200)


def _are_within(values: Any, most: int) -> bool:
    return bool(values.min() >= 1 and values.max() <= most)


def _is_date_string(label: Any) -> bool:
    return isinstance(label, str) and bool(
        _ISO_DATE.fullmatch(label) or _PLAIN_DATE.fullmatch(label)
    )


def _parsed(index: pd.Index, what: str, local: bool | None) -> pd.Index:
    for label in index:
        if not _is_date_string(label):
            raise ValueError(
                f"The index of {what} holds {label!r}, which is no integer or unambiguous date. "
                "Parse the dates first, with pd.to_datetime(..., format=...), and drop rows that "
                "are not data, such as titles; day and month are never guessed."
            )
    matches = [match for label in index if (match := _ISO_DATE.fullmatch(label))]
    if len(matches) < len(index):
        return pd.to_datetime(index, format="mixed")
    clocks = pd.to_datetime([match[1] for match in matches], format="ISO8601").rename(index.name)
    offsets = {match[2] for match in matches}
    if local is None:
        in_utc = offsets <= {"Z", "+00:00", "+0000"}
        local = not in_utc and (clocks - clocks.normalize()).nunique() == 1
    if local or offsets == {None}:
        return clocks
    return pd.to_datetime(index, format="ISO8601", utc=True)
