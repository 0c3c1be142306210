"""Label forecasts as their series were labelled."""

from typing import Any

import numpy as np
import pandas as pd

from skhess.forecasting.model import ForecastModel
from skhess.forecasting.prediction import Request
from skhess.series.history import Schema


def point_forecast(model: ForecastModel, request: Request) -> Any:
    schema = request.history.schema
    values = model.point(request).reshape(-1, len(schema.targets))
    if len(schema.targets) == 1:
        return _as_given(pd.Series(values[:, 0], request.labels(), name=schema.targets[0]), schema)
    return _as_given(pd.DataFrame(values, request.labels(), pd.Index(schema.targets)), schema)


def named_columns(request: Request, values: np.ndarray, names: list[Any]) -> Any:
    """Label (origins, steps, targets, names) values, under each target if there are several."""
    schema = request.history.schema
    joint = len(schema.targets) > 1
    columns = pd.MultiIndex.from_product([schema.targets, names]) if joint else names
    return _as_given(
        pd.DataFrame(values.reshape(-1, len(columns)), request.labels(), columns), schema
    )


def tidy_table(request: Request, values: np.ndarray, names: list[str]) -> Any:
    """Give (origins, steps, targets, names) values a row for each series, time and target."""
    schema, n_targets = request.history.schema, request.history.n_targets
    index = request.labels().repeat(n_targets)
    frame = _with_keys(pd.DataFrame(values.reshape(len(index), -1), index, names))
    if n_targets > 1:
        frame.insert(index.nlevels, "target", schema.targets * (len(index) // n_targets))
    return frame if schema.library is None else schema.library.convert(frame)


def _as_given(result: pd.Series | pd.DataFrame, schema: Schema) -> Any:
    """Libraries with no index get the ids and times as columns."""
    if schema.library is None or not schema.long_table:
        return result
    frame = pd.DataFrame(result)
    names = ["_".join(map(str, name)) if isinstance(name, tuple) else name for name in frame]
    return schema.library.convert(_with_keys(frame.set_axis(names, axis=1)))


def _with_keys(frame: pd.DataFrame) -> pd.DataFrame:
    n_ids = frame.index.nlevels - 1
    defaults = [*(["series"] if n_ids == 1 else [f"series_{k}" for k in range(n_ids)]), "time"]
    given = frame.index.names
    return frame.reset_index(
        names=[d if n is None else n for n, d in zip(given, defaults, strict=True)]
    )
