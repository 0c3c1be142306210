"""Read a history for a model that is already fitted, and tell which of its series it knows."""

from dataclasses import replace
from typing import Any

import numpy as np

from skhess.series.columns import Encoding, as_frame
from skhess.series.filters import fill_forward
from skhess.series.history import History
from skhess.series.libraries import column_names
from skhess.series.reading import has_index, read_history, read_known


def read_as_fitted(
    y: Any, past_exog: Any, targets: list[str], past_encoding: Encoding, encoding: Encoding
) -> History:
    """Read targets in the order of a fit. The known regressors are left blank."""
    frame = as_frame(y, "history")
    if column_names(y) is not None and frame.shape[1] > 1:
        labels = {str(label): label for label in frame.columns}
        if set(labels) != set(targets):
            raise ValueError(
                f"history has the columns {list(labels)}, but the model forecasts {targets}. "
                "Pass regressors as exog= or past_exog=."
            )
        y = frame[[labels[name] for name in targets]]
    elif frame.shape[1] != len(targets):
        raise ValueError(
            f"history has {frame.shape[1]} columns, but the model forecasts {len(targets)} series."
        )
    history = read_history(y, None, past_exog, past_encoding=past_encoding)
    blank = np.full((len(history.values), encoding.width), np.nan)
    values = np.hstack([history.values, blank]) if encoding.width else history.values
    return replace(history, schema=replace(history.schema, exog=encoding), values=values)


def match_series(history: History, fitted: History) -> tuple[History, np.ndarray]:
    """Return the history on the fitted calendar, and the fitted number of each series, or -1.

    A series continues a fitted one of the same id, unless most values that both have differ.
    """
    schema, known = history.schema, fitted.schema
    sources = np.full(schema.n_ids, -1)
    shift = known.calendar.distance_to(schema.calendar)
    if shift is None:
        return history, sources
    calendar = replace(known.calendar, name=schema.calendar.name)
    history = replace(history, schema=replace(schema, calendar=calendar), ends=history.ends + shift)
    if schema.ids is None and known.ids is None:
        sources[:] = 0
    elif schema.ids is not None and known.ids is not None:
        sources = known.ids.to_flat_index().get_indexer(schema.ids.to_flat_index())

    twins = rows_in(fitted, history, sources)
    both = (twins >= 0) & history.observed & fitted.observed[twins]
    same = np.isclose(history.targets, fitted.targets[twins], rtol=1e-6, atol=0).all(1)
    votes = np.add.reduceat(np.where(same, 1, -1) * both, history.starts)
    return history, np.where(votes < 0, -1, sources)


def rows_in(fitted: History, history: History, sources: np.ndarray) -> np.ndarray:
    """Return the row of `fitted` with the same series and time as each row of history, or -1."""
    origins = history.origins(np.arange(len(history.values)))
    series = sources[origins.series]
    ahead = history.positions(origins) - fitted.firsts[series]
    inside = (series >= 0) & (ahead >= 0) & (ahead < fitted.lengths[series])
    return np.where(inside, fitted.starts[series] + ahead, -1)


def require_same_steps(history: History, fitted: History) -> None:
    ours, theirs = history.schema.calendar, fitted.schema.calendar
    if theirs.is_dated and ours.cycles != theirs.cycles:
        raise ValueError(
            "The model reads the calendar, so history needs dates at the step of the fitted "
            f"series, such as {theirs.label(-1)}, {theirs.label(0)}. Index it alike, or refit."
        )


def with_known_regressors(
    history: History, tables: list[Any], fitted: History, sources: np.ndarray
) -> History:
    """Fill in the known regressors: from the last table that has them, or as in the fit."""
    if not history.schema.exog.width:
        return history
    twins = rows_in(fitted, history, sources)
    known = np.where(twins[:, None] >= 0, fitted.known[twins], np.nan)
    for exog in filter(has_index, tables):
        given = read_known(history, exog)
        known = np.where(np.isnan(given), known, given)
    lacking = history.origins(np.flatnonzero(np.isnan(known).any(1) & history.observed))
    if len(lacking.rows):
        place = history.schema.place(lacking.series[-1], history.positions(lacking)[-1])
        raise ValueError(
            f"exog has no values for {place}. This model needs them over history as well as for "
            "the steps ahead. Extend exog back, or shorten history."
        )
    return replace(history, values=np.hstack([history.lagged, fill_forward(known.T).T]))
