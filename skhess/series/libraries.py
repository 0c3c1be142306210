"""Frames of polars, Arrow and other libraries, to pandas and back, through narwhals."""

from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd


def _wrapped(data: Any) -> nw.DataFrame | None:
    """Return another library's frame or series as a narwhals frame, and None for anything else."""
    if data is None or isinstance(data, pd.DataFrame | pd.Series | pd.Index | np.ndarray | list):
        return None
    found = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(found, nw.Series):
        return found.to_frame()
    if isinstance(found, nw.LazyFrame):
        return found.collect()
    return found if isinstance(found, nw.DataFrame) else None


def column_names(data: Any) -> list[str] | None:
    """Return the columns of a frame of any library; None for anything else."""
    if isinstance(data, pd.DataFrame):
        return list(map(str, data.columns))
    if not nw.dependencies.is_into_dataframe(data):
        return None
    return nw.from_native(data).columns


def date_column(data: Any) -> str | None:
    """Return the one column of dates that stands for the index of a frame that has none."""
    frame = _wrapped(data)
    schema = {} if frame is None else frame.schema
    names = [name for name, dtype in schema.items() if dtype in (nw.Date, nw.Datetime)]
    return names[0] if len(names) == 1 else None


def to_pandas(data: Any, columns: list[Any] | None = None) -> pd.DataFrame | None:
    """Convert another library's frame or series, or some of its columns. Else return None."""
    frame = _wrapped(data)
    if frame is None:
        return None
    names = [name for name in frame.columns if columns is None or name in columns]
    return pd.DataFrame({name: _to_series(frame[name]) for name in names})


def _to_series(column: nw.Series) -> pd.Series:
    # Polars' own conversion would need pyarrow.
    dtype = column.dtype
    if dtype in (nw.Categorical, nw.Enum):
        return pd.Series(column.to_list(), dtype="category")
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        in_utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return pd.Series(in_utc.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return pd.Series((column.cast(nw.Float64) if dtype == nw.Decimal else column).to_numpy())


@dataclass(frozen=True)
class Library:
    """What it takes to hand results back as the data came."""

    name: str
    #: The columns that held dates with no time, and those that held categories.
    dates: list[str]
    categories: list[str]

    @classmethod
    def of(cls, data: Any) -> Self | None:
        """Return None for pandas and for arrays."""
        frame = _wrapped(data)
        if frame is None:
            return None
        return cls(
            frame.implementation.to_native_namespace().__name__,
            [name for name, dtype in frame.schema.items() if dtype == nw.Date],
            [name for name, dtype in frame.schema.items() if dtype == nw.Categorical],
        )

    def with_aliases(self, keys: list[Any], for_id: list[str], for_time: list[str]) -> Self:
        """Let other columns come back in the types of the id and of the time, the last key."""
        dates = for_time if keys[-1] in self.dates else []
        return replace(self, dates=dates, categories=for_id if keys[0] in self.categories else [])

    def convert(self, frame: pd.DataFrame) -> Any:
        """Convert a frame's columns. Its index is dropped."""
        columns = [self._from_series(str(name), column) for name, column in frame.items()]
        return nw.concat([column.to_frame() for column in columns], how="horizontal").to_native()

    def _from_series(self, name: str, column: pd.Series) -> nw.Series:
        backend: Any = self.name
        if column.dtype.kind == "M":
            zone = column.dt.tz
            naive = column if zone is None else column.dt.tz_convert(None)
            unit = "us" if column.dt.unit == "s" else column.dt.unit
            times = nw.new_series(name, naive.dt.as_unit(unit).to_numpy(), backend=backend)
            if zone is not None:
                return times.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
            return times.cast(nw.Date) if name in self.dates else times
        if column.dtype.kind in "biuf":
            series = nw.new_series(name, column.to_numpy(), backend=backend)
            return series.fill_nan(None) if column.hasnans else series
        labels = [str(label) if isinstance(label, tuple) else label for label in column]
        series = nw.new_series(name, labels, backend=backend)
        return series.cast(nw.Categorical) if name in self.categories else series
