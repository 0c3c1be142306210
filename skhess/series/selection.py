"""Choose which of a panel's series to forecast."""

from typing import Any

import numpy as np
import pandas as pd

from skhess._utils.warning import warn
from skhess.series.history import History


def chosen_series(history: History, series: Any) -> History:
    """Keep the series with one id, or with any of several. None keeps all."""
    if series is None:
        return history
    ids = history.schema.ids
    if ids is None:
        raise ValueError("series= chooses among the ids of a panel, but the model has none.")
    is_one = isinstance(series, str) or not np.iterable(series)
    labels = [series] if is_one or (isinstance(series, tuple) and ids.nlevels > 1) else list(series)
    numbers = ids.to_flat_index().get_indexer(pd.Index(labels, tupleize_cols=False))
    if not len(labels) or (numbers < 0).any():
        unknown = labels[numbers.argmin()] if labels else labels
        raise ValueError(
            f"series= has {unknown!r}, which is none of the model's ids, such as "
            f"{ids.tolist()[0]!r}. Give a new series to update first."
        )
    return history.only(np.isin(history.numbers, numbers))


def without_ended(history: History, future: np.ndarray, steps: int) -> tuple[History, np.ndarray]:
    """Leave out the series that stopped before the others and lack future regressors."""
    ended = (history.ends < history.ends.max()) & np.isnan(future[:, :steps]).any((1, 2))
    if not ended.any():
        return history, future
    first = ended.argmax()
    warn(
        f"{ended.sum():,} series ended before the others and have no exog after that, so they get "
        f"no forecast. The first ends at "
        f"{history.schema.place(history.numbers[first], history.ends[first] - 1)}."
    )
    return history.only(~ended), future[~ended]
