"""The one policy for blanks and absent dates.

Inputs carry the last known value forward, a filled value is never a target, and one warning gives
the count and the first date.
"""

import inspect
import traceback
import warnings
from itertools import takewhile

import numpy as np

from skhess._utils.limits import require_memory
from skhess.series.calendar import OFF_CALENDAR
from skhess.series.history import History, Schema
from skhess.series.indexing import Places


def fill_gaps(
    schema: Schema, places: Places, values: np.ndarray, was_filled: np.ndarray | None = None
) -> History:
    """Spread rows over their calendar, from each series' first complete row to its last row."""
    firsts = np.full(schema.n_ids, np.iinfo(np.int64).max)
    ends = np.full(schema.n_ids, OFF_CALENDAR)
    np.minimum.at(firsts, places.numbers, places.positions)
    np.maximum.at(ends, places.numbers, places.positions + 1)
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
    complete = source.min(1) >= np.repeat(history.starts, lengths)
    n_complete = np.add.reduceat(complete.astype(int), history.starts)
    if not n_complete.all():
        _refuse_blank(history, source, int(n_complete.argmin()))
    grid[:] = np.take_along_axis(grid, source, 0)
    gaps = history.origins(np.flatnonzero(blank.any(1)))
    warnings.warn(
        f"{len(gaps.rows):,} of {len(grid):,} steps are blank or absent, the first at "
        f"{schema.place(gaps.series[0], history.positions(gaps)[0])}. As inputs they carry the "
        "last known value forward; they are never targets.",
        stacklevel=_callers_level(),
    )
    return history.between(ends - n_complete, ends)


def _callers_level() -> int:
    """Return the stacklevel of the first frame outside the package."""
    modules = (
        frame.f_globals.get("__name__", "")
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return len(list(takewhile(lambda name: name.startswith("skhess."), modules)))


def _refuse_blank(history: History, source: np.ndarray, series: int) -> None:
    schema = history.schema
    names = [*schema.targets, *schema.past_exog.sources, *schema.exog.sources]
    name = names[int(source[history.stops[series] - 1].argmin())]
    where = "" if schema.ids is None else f" for series {schema.ids.tolist()[series]!r}"
    raise ValueError(
        f"Column {'y' if name is None else name!r} has no values at all{where}. Drop it."
    )
