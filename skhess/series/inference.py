"""Read from a table's values whether y continues the series whose lags are in X.

Names cannot tell, because scalers and target transforms change the values and keep the names.
"""

from dataclasses import replace

import numpy as np

from skhess.series.spec import WindowSpec

#: Two values count as equal within this many standard deviations, over the number of rows. That
#: forgives rounding, while few values have so near a neighbour by chance.
_TOLERANCE = 0.2


def infer_spec(named: WindowSpec, X: np.ndarray, y: np.ndarray, *, panel: bool) -> WindowSpec:
    """Complete what the names of the columns reveal, if anything."""
    n_columns, n_outputs = X.shape[1], y.shape[1]
    series = named.series or {"y": {n_columns - column: column for column in range(n_columns)}}
    windows = [X[:, list(own.values())] for own in series.values()]
    for n_targets in range(1, min(len(windows), n_outputs) + 1):
        if n_outputs % n_targets or len({each.shape for each in windows[:n_targets]}) > 1:
            continue
        verdicts = [_continues(windows[k], y[:, k::n_targets]) for k in range(n_targets)]
        if True in verdicts and False not in verdicts:
            horizon = n_outputs // n_targets
            return replace(named, series=series, n_targets=n_targets, horizon=horizon, panel=panel)
    if named.series or _slides(X):
        return replace(named, series=series, horizon=n_outputs)
    return replace(named, horizon=1)


def _continues(windows: np.ndarray, targets: np.ndarray) -> bool | None:
    """Tell whether the targets turn up in other rows' windows, in whatever order rows come.

    A constant series says nothing either way, and gives None.
    """
    rows = np.hstack([windows, targets], dtype=np.float64)
    tolerance = _TOLERANCE * rows[:, 0].std() / len(rows)
    tolerance += max(_single_precision_error(windows), _single_precision_error(targets))
    # A run of zeros would match under any transform.
    moving = rows[np.abs(rows[:, -1] - rows[:, -2]) > tolerance]
    if not len(moving):
        return None
    overlapping = confirmed = 0
    width = windows.shape[1]
    for shift in range(1, max(2, min(width // 2, 16) + 1)):
        overlapping += _count_among(moving[:, shift:width], rows[:, : width - shift], tolerance)
        confirmed += _count_among(moving[:, shift:], rows[:, :-shift], tolerance)
        if 2 * overlapping > len(moving):
            break
    return confirmed >= max(2, 0.6 * overlapping, 0.1 * len(moving))


def _single_precision_error(values: np.ndarray) -> float:
    """Return how far values may have moved by a cast to float32; 0 if they had none."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return float(np.spacing(np.abs(single).max())) if (single == values).all() else 0.0


def _count_among(rows: np.ndarray, others: np.ndarray, tolerance: float) -> int:
    """Count the rows that equal one of the others. A random projection finds the likeliest."""
    direction = np.random.default_rng(0).random(rows.shape[1])
    known = others @ direction
    order = np.argsort(known)
    midpoints = (known[order[1:]] + known[order[:-1]]) / 2
    nearest = others[order[np.searchsorted(midpoints, rows @ direction)]]
    return int((np.abs(rows - nearest) <= tolerance).all(1).sum())


def _slides(X: np.ndarray) -> bool:
    """Tell whether each row is the one before it moved on a step, whatever each column's units."""
    if len(X) < 8 or X.shape[1] < 2:
        return False
    later, earlier = (part - part.mean(0, dtype=np.float64) for part in (X[1:, :-1], X[:-1, 1:]))
    lengths = np.linalg.norm(later, axis=0) * np.linalg.norm(earlier, axis=0)
    return bool(np.all((later * earlier).sum(0) >= (1 - 1e-6) * lengths))
