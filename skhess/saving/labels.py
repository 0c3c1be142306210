"""Dates, indexes, offsets, zones and torch settings, as plain values and back."""

import datetime
import re
from typing import Any
from zoneinfo import available_timezones

import pandas as pd
import torch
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
            calendar = value.calendar
            weekmask, holidays = calendar.weekmask.tolist(), list(map(str, calendar.holidays))
            return "workdays", {"n": value.n, "weekmask": weekmask, "holidays": holidays}
        case pd.offsets.BaseOffset() if type(value) is pd.DateOffset:
            return "date offset", {"n": value.n, **value.kwds}
        case pd.offsets.BaseOffset() if _is_named_in_full(value):
            return "offset", {"freq": value.freqstr}
        case datetime.tzinfo():
            return _describe_zone(value)
        case torch.dtype():
            return "dtype", {"name": str(value).removeprefix("torch.")}
        case torch.device():
            return "device", {"name": str(value)}
    return None


def _describe_zone(zone: datetime.tzinfo) -> tuple[str, dict[str, Any]] | None:
    """A zone's name is not always a key of the database. One that is neither is saved whole."""
    key = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if key is None and (offset := zone.utcoffset(None)) is not None:
        return "fixed zone", {"seconds": offset.total_seconds(), "name": zone.tzname(None)}
    if key is None:  # older dateutil zones show only the file that they were read from
        found = re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", repr(zone))
        key = found[1] if found and found[1] in available_timezones() else None
    return None if key is None else ("zone", {"name": key})


def _fixed_zone(seconds: float, name: str | None) -> datetime.timezone:
    plain = datetime.timezone(datetime.timedelta(seconds=seconds))
    return plain if name in (None, str(plain)) else datetime.timezone(plain.utcoffset(None), name)


def _zone(name: str) -> datetime.tzinfo:
    return pd.Timestamp(0, tz=name).tz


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
    "zone": _zone,
    "fixed zone": _fixed_zone,
    "dtype": lambda name: getattr(torch, name),
    "device": lambda name: torch.device(name),
}
