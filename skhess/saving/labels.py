"""Dates, indexes, offsets and time zones, described by plain values and rebuilt from them."""

import datetime
from typing import Any

import pandas as pd
from pandas.tseries.frequencies import to_offset


def describe(value: Any) -> tuple[str, dict[str, Any]] | None:
    match value:
        case pd.Timestamp():
            return "timestamp", {"text": value.isoformat(), "unit": value.unit, "tz": value.tz}
        case pd.Period():
            return "period", {"ordinal": value.ordinal, "freq": value.freqstr}
        case pd.Index():
            parts = {"labels": value.tolist(), "names": list(value.names)}
            return "index", parts | {"freq": getattr(value, "freq", None)}
        case pd.offsets.CDay():
            holidays = list(map(str, value.kwds["holidays"]))
            return "workdays", {
                "n": value.n,
                "weekmask": value.kwds["weekmask"],
                "holidays": holidays,
            }
        case pd.offsets.BaseOffset() if type(value) is pd.DateOffset:
            return "date offset", {"n": value.n, **value.kwds}
        case pd.offsets.BaseOffset() if _is_named_in_full(value):
            return "offset", {"freq": value.freqstr}
        case datetime.tzinfo() if not str(value).startswith(("tz", "pytz", "<")):
            return "zone", {"name": str(value)}
    return None


def _is_named_in_full(offset: Any) -> bool:
    return offset.freqstr.replace("-", "").isalnum() and to_offset(offset.freqstr) == offset


def _index(labels: list[Any], names: list[Any], freq: Any) -> pd.Index:
    index = pd.Index(labels).set_names(names)
    return pd.DatetimeIndex(index, freq=freq) if isinstance(index, pd.DatetimeIndex) else index


def _timestamp(text: str, unit: Any, tz: Any) -> pd.Timestamp:
    stamp = pd.Timestamp(text).as_unit(unit)
    return stamp if tz is None else stamp.tz_convert(tz)


BUILDERS: dict[str, Any] = {
    "timestamp": _timestamp,
    "period": pd.Period,
    "index": _index,
    "workdays": pd.offsets.CDay,
    "date offset": pd.DateOffset,
    "offset": lambda freq: to_offset(freq),
    "zone": lambda name: pd.Timestamp(0, tz=name).tz,
}
