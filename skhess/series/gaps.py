"""The one policy for blanks and absent dates.

Inputs carry the last known value forward, a filled value is never a target, and one warning gives
the count and the first date.
"""

import numpy as np

from skhess._utils.limits import require_memory
from skhess._utils.warning import warn
from skhess.series.history import History, Schema
from skhess.series.indexing import Places

#: The share of a series that may be dropped for coming before a regressor's first value.
_MOST_ROWS_DROPPED = 0.1


def fill_gaps(
    schema: Schema, places: Places, values: np.ndarray, was_filled: np.ndarray | None = None
) -> History:
    """Spread rows over their calendar, from each series' first complete row to its last row."""
    firsts = np.full(schema.n_ids, np.iinfo(np.int64).max)
    np.minimum.at(firsts, places.numbers, places.positions)
    ends = places.ends(schema.n_ids)
    lengths = ends - firsts
    require_memory(
        24 * float(lengths.sum()) * values.shape[1],
        f"Series of {lengths.sum():,} steps in all, gaps included,",
        "Drop stray dates, or resample",
    )
    rows = places.positions + (np.cumsum(lengths) - ends)[places.numbers]
    grid = np.full((lengths.sum(), values.shape[1]), np.nan)
    grid[rows] = values
    blank = np.isnan(grid)
    observed = np.asarray(~blank[:, : len(schema.targets)].any(1))
    if was_filled is not None:
        observed[rows[was_filled]] = False
    history = History(schema, grid, observed, np.arange(schema.n_ids), lengths, ends)
    if not blank.any():
        return history

    source = np.maximum.accumulate(np.where(blank, -1, np.arange(len(grid))[:, None]))
    _start_late_regressors(history, source)
    complete = source.min(1) >= np.repeat(history.starts, lengths)
    n_complete = np.add.reduceat(complete.astype(int), history.starts)
    if not n_complete.all():
        _refuse_blank(history, source, int(n_complete.argmin()))
    grid[:] = np.take_along_axis(grid, source, 0)
    gaps = history.origins(np.flatnonzero(blank.any(1)))
    warn(
        f"{len(gaps.rows):,} of {len(grid):,} steps are blank or absent, the first at "
        f"{schema.place(gaps.series[0], history.positions(gaps)[0])}. As inputs they carry the "
        "last known value forward; they are never targets."
    )
    return history.between(ends - n_complete, ends)


def _start_late_regressors(history: History, source: np.ndarray) -> None:
    """Hold a regressor at its first value until it begins, if waiting would cost many rows."""
    starts = np.repeat(history.starts, history.lengths)
    for column in source.T[history.n_targets :]:
        early = column < starts
        n_early = np.add.reduceat(early.astype(int), history.starts)
        late = (n_early > _MOST_ROWS_DROPPED * history.lengths) & (n_early < history.lengths)
        held = early & np.repeat(late, history.lengths)
        column[held] = np.repeat(history.starts + n_early, history.lengths)[held]


def _refuse_blank(history: History, source: np.ndarray, series: int) -> None:
    schema = history.schema
    names = [*schema.targets, *schema.past_exog.sources, *schema.exog.sources]
    name = names[int(source[history.stops[series] - 1].argmin())]
    where = "" if schema.ids is None else f" for series {schema.ids.tolist()[series]!r}"
    raise ValueError(
        f"Column {'y' if name is None else name!r} has no values at all{where}. Drop it."
    )
