"""How estimators are saved: as dicts, lists and arrays, under a format version.

A saved model names no class but the estimator's own, so that the rest of the package can be
rearranged, and skops need trust nothing else. Changing a name or a field in `_RECORDS` changes
the format: raise FORMAT, and migrate older states in `restored_attributes`.
"""

import datetime
from dataclasses import fields
from typing import Any

import pandas as pd
from pandas.tseries.frequencies import to_offset

from skhess.curvature.expected_error import Curvature
from skhess.model.predictor import Predictor
from skhess.series.calendar import Calendar
from skhess.series.columns import Encoding
from skhess.series.history import History, Schema
from skhess.series.intervals import ErrorModel, Volatility
from skhess.series.local import LocalModels
from skhess.series.outlook import Outlook
from skhess.table.scaling import Scaler

FORMAT = 1

_RECORDS = {
    kind.__name__: kind
    for kind in (
        Calendar,
        Curvature,
        Encoding,
        ErrorModel,
        History,
        LocalModels,
        Outlook,
        Predictor,
        Scaler,
        Schema,
        Volatility,
    )
}
_KIND = "__skhess__"


def saved_state(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "attributes": _encode(attributes)}


def restored_attributes(state: dict[str, Any]) -> dict[str, Any]:
    if state["format"] > FORMAT:
        raise ValueError(
            f"This model was saved in format {state['format']}, but this version of skhess "
            f"reads formats up to {FORMAT}. Upgrade skhess."
        )
    return _decode(state["attributes"])


def _encode(value: Any) -> Any:
    if type(value) is dict:
        return {key: _encode(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_encode, value))
    if type(value) in _RECORDS.values():
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return {_KIND: type(value).__name__, **_encode(parts)}
    described = _describe_pandas(value)
    return value if described is None else {_KIND: described[0], **_encode(described[1])}


def _describe_pandas(value: Any) -> tuple[str, dict[str, Any]] | None:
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


_BUILDERS: dict[str, Any] = _RECORDS | {
    "timestamp": _timestamp,
    "period": pd.Period,
    "index": _index,
    "workdays": pd.offsets.CDay,
    "date offset": pd.DateOffset,
    "offset": lambda freq: to_offset(freq),
    "zone": lambda name: pd.Timestamp(0, tz=name).tz,
}


def _decode(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_decode, value))
    if type(value) is not dict:
        return value
    parts = {key: _decode(item) for key, item in value.items()}
    return _BUILDERS[parts.pop(_KIND)](**parts) if _KIND in parts else parts
