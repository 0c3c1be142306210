"""Long tables, which have a row for each series and time, and a named column for each role."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skhess.series.columns import labels_of, numbers
from skhess.series.history import History, Schema, Static
from skhess.series.libraries import Library, column_names, date_column, to_pandas
from skhess.series.reading import extend_history, read_history


def read_series(
    y: Any,
    exog: Any = None,
    past_exog: Any = None,
    *,
    target: Any = None,
    time: Hashable = None,
    id: Any = None,
    static: Any = None,
) -> History:
    """Read a long table or, if no `target` is named, indexed series."""
    if target is None:
        _require_no_roles(y, {"exog": exog, "past_exog": past_exog, "static": static}, time, id)
        history = read_history(y, exog, past_exog)
        return _with_static(history, static, library=Library.of(y))

    time = date_column(y) if time is None else time
    keys = [*_listed(id), *_listed(time)]
    roles = {"target": _listed(target), "exog": _names(exog), "past_exog": _names(past_exog)}
    _require_one_role(roles, keys)
    columns = [name for names in roles.values() for name in names or []]
    table = _indexed(y, keys, [*columns, *(_names(static) or [])], "The table", time is None)

    def regressors(given: Any) -> Any:
        names = _names(given)
        if names is None:
            return _beside(given, keys)
        return table[names] if names else None

    history = read_history(table[target], regressors(exog), regressors(past_exog))
    if (names := _names(static)) is not None:
        static = table[names].droplevel(-1) if table.index.nlevels > 1 else table[names]
    return _with_static(history, static, library=Library.of(y), long_table=True)


def extend_series(history: History, y: Any, exog: Any, past_exog: Any, static: Any) -> History:
    """Add new values, which may be more rows of the fit's long table."""
    schema = history.schema
    if (table := read_table_again(y, schema, "new_values")) is not None:
        y = table[schema.targets]
        exog = table if exog is None and schema.exog.categories else exog
        past_exog = table if past_exog is None and schema.past_exog.categories else past_exog
        static = table.droplevel(-1) if static is None and schema.static else static
    extended = extend_history(history, y, as_indexed(exog, schema), as_indexed(past_exog, schema))
    if not schema.static or extended.schema.n_ids == schema.n_ids:
        return extended
    assert extended.schema.ids is not None
    new = _read_static(static, extended.schema.ids[schema.n_ids :], schema.static)
    joined = {name: values + new[name] for name, values in schema.static.items()}
    return replace(extended, schema=replace(extended.schema, static=joined))


def read_table_again(data: Any, schema: Schema, what: str) -> pd.DataFrame | None:
    """Index more rows of the fit's long table. Return None if the data are no such table."""
    if not schema.long_table or not _has_columns(data, schema.targets):
        return None
    keys = schema.index_names
    if isinstance(data, pd.DataFrame) and keys[-1] is None:
        return data.set_index([*keys[:-1], data.index]) if _has_columns(data, keys[:-1]) else data
    used = [*schema.exog.categories, *schema.past_exog.categories, *schema.static]
    present = [name for name in used if name in keys or _has_columns(data, [name])]
    return _indexed(data, keys, [*schema.targets, *present], what)


def as_table_was(history: History, table: pd.DataFrame, fitted: Schema) -> History:
    """Give a history that was read from more rows the fit's attributes and kind of results."""
    present = [name for name in fitted.static if name in table]
    static = table[present].droplevel(-1) if present else None
    return _with_static(history, static, library=fitted.library, long_table=True)


def as_indexed(data: Any, schema: Schema) -> Any:
    """Index a long table as the series were. Anything else is returned as it is."""
    return _beside(data, schema.index_names)


def _beside(data: Any, keys: list[Any]) -> Any:
    """Index a frame that has the time among its columns. With no ids, it serves every series."""
    if not keys or not _has_columns(data, keys[-1:]):
        return data
    levels = data.index.names if isinstance(data, pd.DataFrame) else []
    has_ids = any(key in levels or _has_columns(data, [key]) for key in keys[:-1] if key)
    keys = keys if has_ids else keys[-1:]
    names = data.columns if isinstance(data, pd.DataFrame) else column_names(data) or []
    return _indexed(data, keys, [name for name in names if name not in keys], "The frame")


def _has_columns(data: Any, names: list[Any]) -> bool:
    return set(map(str, names)) <= set(column_names(data) or [])


def _listed(names: Any) -> list[Any]:
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


def _names(given: Any) -> list[Any] | None:
    """Return the columns that an argument names; None if it holds data, or is None."""
    if isinstance(given, str | list | tuple | pd.Index):
        listed = [given] if isinstance(given, str) else list(given)
        return listed if all(isinstance(name, str) for name in listed) else None
    return None


def _require_no_roles(y: Any, roles: dict[str, Any], time: Any, id: Any) -> None:
    given = [role for role, names in [("time", time), ("id", id)] if names is not None]
    given += [
        role for role, each in roles.items() if (names := _names(each)) and _has_columns(y, names)
    ]
    if given:
        raise ValueError(f"{given[0]}= names columns of a long table. Name its target= too.")


def _require_one_role(roles: dict[str, Any], keys: list[Any]) -> None:
    seen = dict.fromkeys(keys, "time= or id=")
    for role, names in roles.items():
        for name in names or []:
            if name in seen:
                raise ValueError(f"{name!r} is named in {seen[name]} and in {role}=. Choose one.")
            seen[name] = f"{role}="


def _indexed(
    data: Any, keys: list[Any], columns: list[Any], what: str, index_is_time: bool = False
) -> pd.DataFrame:
    """Return just these columns, indexed by the keys."""
    wanted = list(dict.fromkeys([*keys, *columns]))
    frame = data if isinstance(data, pd.DataFrame) else to_pandas(data, wanted)
    if frame is None:
        raise TypeError(
            f"target= needs a pandas, polars or Arrow table; got {type(data).__name__}."
        )
    frame = frame.reset_index(
        [name for name in frame.index.names if name in keys and name not in frame]
    )
    for name in wanted:
        if name not in frame:
            raise ValueError(f"{what} has no column {name!r}; it has {column_names(data)}.")
    frame = frame[wanted]
    frame = frame[frame.notna().any(axis=1)] if keys else frame
    if not index_is_time:
        return frame.set_index(keys, drop=False)[list(dict.fromkeys(columns))]
    if frame.index.name is None and frame.index.dtype.kind == "i":
        raise ValueError("Name the table's column of times with time=.")
    return frame.set_index([*keys, frame.index], drop=False) if keys else frame


def _with_static(history: History, static: Any, **changes: Any) -> History:
    if static is not None and column_names(static) != []:
        if history.schema.ids is None:
            raise ValueError("static tells series apart, so it needs a panel. Give id= too.")
        changes["static"] = _read_static(static, history.schema.ids, None)
    return replace(history, schema=replace(history.schema, **changes))


def _read_static(static: Any, ids: pd.Index, fitted: Static | None) -> Static:
    """Return each attribute's value for each id, from a frame with any number of rows for each."""
    frame = static.to_frame() if isinstance(static, pd.Series) else _beside(static, list(ids.names))
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"Pass static, as {list(fitted or []) or 'columns'} of the table or indexed by id."
        )
    columns, found = {str(name): column for name, column in frame.items()}, {}
    series = ids.get_indexer(frame.index)
    for name in fitted or columns:
        if name not in columns:
            raise ValueError(f"New series need the static column {name!r}, as in the fit.")
        column = columns[name]
        if fitted is None:
            is_number = column.dtype.kind == "f"
        else:
            is_number = any(isinstance(value, float) for value in fitted[name])
        if is_number:
            values = pd.Series(numbers(column, "static"))
        else:
            codes, labels = labels_of(column)
            values = pd.Series(np.array([*labels, None], dtype=object)[codes])
        pairs = pd.DataFrame({"series": series, "value": values})[series >= 0]
        pairs = pairs.dropna().drop_duplicates()
        if (changes := pairs["series"].duplicated()).any():
            raise ValueError(
                f"The static column {name!r} changes within series "
                f"{ids.tolist()[pairs['series'][changes].iloc[0]]!r}. Pass it in exog instead."
            )
        by_series = dict(zip(pairs["series"], pairs["value"].tolist(), strict=True))
        found[name] = [by_series.get(number) for number in range(len(ids))]
    return found
