"""The one place where users' series are checked and become a History."""

from typing import Any

import numpy as np
import pandas as pd

from skhess._utils.warning import warn
from skhess.series.calendar import OFF_CALENDAR, describe
from skhess.series.columns import Encoding, as_frame, numbers, require_no_code_for_missing
from skhess.series.dates import require_no_column_of_dates
from skhess.series.gaps import fill_gaps
from skhess.series.history import History, Schema, ranges
from skhess.series.indexing import Places, discover, locate, with_new_ids
from skhess.series.libraries import column_names, date_column

NO_REGRESSORS = Encoding({})


def read_history(
    y: Any, exog: Any = None, past_exog: Any = None, *, past_encoding: Encoding | None = None
) -> History:
    """Check series and their regressors, and put them on their calendar."""
    frame = as_frame(y, "y")
    require_no_column_of_dates(frame, "y")
    calendar, ids, places = discover(frame.index, "y")
    targets = [y.name] if isinstance(y, pd.Series) else list(frame.columns)
    encodings = [past_encoding or _learn(past_exog, "past_exog"), _learn(exog, "exog")]
    schema = Schema(calendar, ids, targets, encodings[0], encodings[1], not has_index(y))
    values = _values(schema, frame, places, exog, past_exog)
    for name, column in zip(frame.columns, values.T, strict=False):
        require_no_code_for_missing(column, name, "y")
    if (closed := places.positions == OFF_CALENDAR).any():
        _leave_out_closed(schema, places, closed)
        places, values = Places(*(part[~closed] for part in places)), values[~closed]
    return fill_gaps(schema, places, values)


def _leave_out_closed(schema: Schema, places: Places, closed: np.ndarray) -> None:
    kept = np.bincount(places.numbers[~closed], minlength=schema.n_ids)
    if schema.ids is not None and not kept.all():
        raise ValueError(
            f"Series {schema.ids.tolist()[kept.argmin()]!r} has rows only at times of the week "
            "that are now closed. Drop it."
        )
    warn(
        f"{closed.sum():,} old rows are at times of the week that have not occurred for over a "
        "year. Those times count as closed, and the rows are left out."
    )


def extend_history(
    history: History, y: Any, exog: Any, past_exog: Any, *, revise: bool = False
) -> History:
    """Add new values, and new series. Values at times already known replace the old ones.

    Unless it is told to `revise`, it refuses values that end before the history does.
    """
    schema, what = history.schema, "new_values"
    frame = _targets_in_order(
        as_frame([y] if np.ndim(y) == 0 else y, what), schema, column_names(y) is not None
    )
    if has_index(y) or schema.ids is not None:
        schema = with_new_ids(frame.index, schema, what)
        new = _locate_targets(frame.index, schema, what)
        if not revise:
            _require_latest(new.ends(schema.n_ids)[: len(history.ends)], history, what)
    else:
        new = Places(np.zeros(len(frame), dtype=int), history.ends[0] + np.arange(len(frame)))
    values = _values(schema, frame, new, exog, past_exog, undated=not has_index(y))
    # Only the rows from the last one before the new values are read again.
    cuts, known = history.ends - 1, new.numbers < len(history.ends)
    np.minimum.at(cuts, new.numbers[known], new.positions[known] - 1)
    recent = history.between(cuts, history.ends)
    old = Places(recent.row_numbers, ranges(recent.firsts, recent.lengths))
    kept = new.rows_of(old) < 0
    places = Places(*(np.append(a[kept], b) for a, b in zip(old, new, strict=True)))
    was_filled = np.append(~recent.observed[kept], np.zeros(len(frame), dtype=bool))
    recent = fill_gaps(schema, places, np.vstack([recent.values[kept], values]), was_filled)
    return history.continued_by(recent)


def read_future(history: History, exog: Any, steps: int, most: int) -> np.ndarray:
    """Return the (series, `most` steps, regressors) after each series' end; NaN where not given."""
    schema, n_series = history.schema, len(history.lengths)
    _require_as_fitted(exog, schema.exog, "exog")
    frame = _named(exog, schema.exog, "exog")
    wanted = Places(np.repeat(history.numbers, most), ranges(history.ends, np.full(n_series, most)))
    by_label = has_index(exog) and not (schema.undated and steps <= len(frame) <= most)
    if by_label:
        rows = _rows_for(frame, schema, wanted, "exog").reshape(n_series, most)
    elif n_series == 1 and len(frame) <= most:
        rows = np.append(np.arange(len(frame)), np.full(most - len(frame), -1))[None]
    else:
        raise ValueError(
            f"exog has no index, so it must hold just the {steps} future rows of a single series; "
            f"it has {len(frame)}. Index it by time."
        )
    used, rows_used = np.unique(rows, return_inverse=True)
    values = schema.exog.encode(frame.iloc[used[used >= 0]], "exog")
    if used[0] < 0:
        values = np.vstack([np.full(values.shape[1], np.nan), values])
    return values[rows_used.reshape(rows.shape)]


def require_future(history: History, future: np.ndarray, steps: int) -> np.ndarray:
    """Check that future regressors cover `steps`, and cut them where the first of them ends."""
    schema = history.schema
    lacking = np.isnan(future).any(2)
    if lacking[:, :steps].any():
        series, step = np.argwhere(lacking[:, :steps])[0]
        end = history.ends[series]
        raise ValueError(
            f"exog must have values for all {steps} steps from {schema.calendar.label(end)} to "
            f"{schema.calendar.label(end + steps - 1)}, but has none for "
            f"{schema.place(history.numbers[series], end + step)}."
            + " To forecast only some series, pass series=."
            * history.is_panel
        )
    return future[:, : np.append(lacking.any(0), True).argmax()]


def read_known(history: History, exog: Any) -> np.ndarray:
    """Return the known regressors for each row of a history; NaN where `exog` has none."""
    schema = history.schema
    frame = _named(exog, schema.exog, "exog")
    wanted = Places(history.row_numbers, ranges(history.firsts, history.lengths))
    rows = _rows_for(frame, schema, wanted, "exog")
    return np.where(rows[:, None] >= 0, schema.exog.encode(frame, "exog")[rows], np.nan)


def has_index(data: Any) -> bool:
    return isinstance(data, pd.Series | pd.DataFrame) or date_column(data) is not None


def _learn(regressors: Any, what: str) -> Encoding:
    return NO_REGRESSORS if regressors is None else Encoding.learn(as_frame(regressors, what), what)


def _require_as_fitted(regressors: Any, encoding: Encoding, what: str) -> None:
    if regressors is None and encoding.categories:
        raise ValueError(f"Pass {what}: the model was fitted with {list(encoding.categories)}.")
    if regressors is not None and not encoding.categories:
        raise ValueError(f"The model was fitted without {what}. Leave it out, or refit with it.")


def _named(regressors: Any, encoding: Encoding, what: str) -> pd.DataFrame:
    """Return regressors as a frame; columns with no names are taken in the order of the fit."""
    frame = as_frame(regressors, what)
    nameless = column_names(regressors) is None and getattr(regressors, "name", None) in (None, "")
    if nameless and frame.shape[1] == len(encoding.categories):
        return frame.set_axis(list(encoding.categories), axis=1)
    return frame


def _targets_in_order(frame: pd.DataFrame, schema: Schema, named: bool) -> pd.DataFrame:
    if frame.shape[1] == len(schema.targets) and (frame.shape[1] == 1 or not named):
        return frame
    if not set(schema.targets) <= set(frame.columns):
        raise ValueError(f"new_values must have the columns {schema.targets}; got {list(frame)}.")
    return frame[schema.targets]


def _locate_targets(index: pd.Index, schema: Schema, what: str) -> Places:
    if schema.ids is not None and index.nlevels == 1:
        raise ValueError(f"{what} must be indexed by (series, time), as the panel was.")
    places = locate(index, schema, what)
    strays = (places.numbers < 0) | (places.positions == OFF_CALENDAR)
    if strays.any():
        raise ValueError(
            f"{what} has a row at {describe(index[int(strays.argmax())])}, which is not a series "
            "and step of the fitted calendar. Drop it, or refit."
        )
    return places


def _require_latest(new_ends: np.ndarray, history: History, what: str) -> None:
    if (early := (new_ends > OFF_CALENDAR) & (new_ends < history.ends)).any():
        place = history.schema.place(int(early.argmax()), history.ends[early.argmax()] - 1)
        raise ValueError(f"{what} end before the last known value, at {place}. Pass later ones.")


def _rows_for(frame: pd.DataFrame, schema: Schema, wanted: Places, what: str) -> np.ndarray:
    if frame.index.nlevels == 1:  # the same regressors for every series of a panel
        wanted = Places(np.zeros_like(wanted.numbers), wanted.positions)
    return locate(frame.index, schema, what).rows_of(wanted)


def _values(
    schema: Schema,
    frame: pd.DataFrame,
    places: Places,
    exog: Any,
    past_exog: Any,
    undated: bool = False,
) -> np.ndarray:
    """Return the targets, and beside each row of them the regressors of the same time."""
    parts = [numbers(column, "y")[:, None] for _, column in frame.items()]
    for what, data, encoding in [
        ("past_exog", past_exog, schema.past_exog),
        ("exog", exog, schema.exog),
    ]:
        _require_as_fitted(data, encoding, what)
        if data is None:
            continue
        regressors = _named(data, encoding, what)
        values = encoding.encode(regressors, what)
        if has_index(data) and not (schema.undated or undated):
            rows = _rows_for(regressors, schema, places, what)
            needed = ~np.isnan(parts[0][:, 0]) & (places.positions > OFF_CALENDAR)
            _require_cover(schema, places, rows >= 0, needed, what)
            values = np.where(rows[:, None] >= 0, values[rows], np.nan)
        elif len(values) != len(frame):
            raise ValueError(
                f"{what} has {len(values)} rows and y has {len(frame)}. Give them the same rows, "
                "or index both by time."
            )
        parts.append(values)
    return np.hstack(parts)


def _require_cover(
    schema: Schema, places: Places, found: np.ndarray, needed: np.ndarray, what: str
) -> None:
    """Regressors may skip some dates, but must reach both ends of each series."""
    rows = np.flatnonzero(needed)
    rows = rows[np.argsort(places.keys()[rows], kind="stable")]
    changes = np.diff(places.numbers[rows], prepend=-1, append=-1) != 0
    vital = changes[:-1] | changes[1:] | (2 * found[rows].sum() < len(rows))
    lacking = rows[vital & ~found[rows]]
    if len(lacking):
        row = lacking[0]
        raise ValueError(
            f"{what} has no row for {schema.place(places.numbers[row], places.positions[row])}. "
            f"It must cover the dates of y: extend {what}, or cut y to match."
        )
