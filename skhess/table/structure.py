"""What a table's columns are: which are lags of a series, and whether y continues that series.

Names tell which columns belong together. Whether y is the same series, in the same units, is
read from the values alone, because scalers and target transforms change it and keep the names.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

LAG_NAME = re.compile(r"(.*)_lag([1-9]\d*)", re.DOTALL)


@dataclass(frozen=True)
class Structure:
    n_columns: int
    n_outputs: int
    #: For each series, its {lag: column}, oldest first.
    series: Sequence[dict[int, int]]
    #: How many of those series, counted from the first, y continues in the same units.
    n_targets: int
    #: How many consecutive times the targets of one row cover.
    horizon: int
    #: Whether rows come from many series, each with a scale of its own.
    panel: bool = False

    def select(self, lags: int | None) -> list[list[int]]:
        """Return the columns to keep, grouped by series; any other column is its own group."""
        longest = max((max(columns) for columns in self.series), default=0)
        if lags is not None and not longest:
            raise ValueError(
                f"lags={lags} needs to know which columns are lags, but X has no names such as "
                "y_lag1, and its values are not plainly windows of one series. Pass the frame from "
                'make_windows, call set_output(transform="pandas") on any transformer in front, '
                "or use lags=None."
            )
        if lags is not None and lags > longest:
            raise ValueError(
                f"lags={lags}, but X holds only {longest} lags. Make the windows with "
                f"make_windows(y, lags={lags}), or lower lags."
            )
        kept = [[c for lag, c in own.items() if lag <= (lags or longest)] for own in self.series]
        lagged = {column for own in self.series for column in own.values()}
        others = [[column] for column in range(self.n_columns) if column not in lagged]
        return [group for group in kept if group] + others


def named_series(names: Sequence[str]) -> dict[str, dict[int, int]]:
    """Return each series' {lag: column}, oldest first, from names such as ``y_lag3``."""
    series: dict[str, dict[int, int]] = {}
    for column, name in enumerate(names):
        if match := LAG_NAME.fullmatch(name):
            series.setdefault(match[1], {})[int(match[2])] = column
    return {name: dict(sorted(own.items(), reverse=True)) for name, own in series.items()}


def infer_structure(
    X: np.ndarray, y: np.ndarray, series: list[dict[int, int]], *, panel: bool
) -> Structure:
    """Describe a table, given the `series` that its names reveal, if any."""
    n_columns, n_outputs = X.shape[1], y.shape[1]
    candidates = series or [{n_columns - column: column for column in range(n_columns)}]
    windows = [X[:, list(own.values())] for own in candidates]
    for n_targets in range(1, min(len(windows), n_outputs) + 1):
        alike = n_outputs % n_targets == 0 and len({w.shape for w in windows[:n_targets]}) == 1
        verdicts = [_continues(windows[k], y[:, k::n_targets]) for k in range(n_targets * alike)]
        if True in verdicts and False not in verdicts:
            horizon = n_outputs // n_targets
            return Structure(n_columns, n_outputs, candidates, n_targets, horizon, panel)
    if series or _slides(X):
        return Structure(n_columns, n_outputs, candidates, 0, n_outputs)
    return Structure(n_columns, n_outputs, [], 0, 1)


def _continues(windows: np.ndarray, targets: np.ndarray) -> bool | None:
    """Tell whether the targets turn up in other rows' windows, in whatever order rows come.

    A constant series says nothing either way, and gives None.
    """
    with np.errstate(over="ignore"):
        rows = np.hstack([windows, targets.astype(windows.dtype)]).astype(np.float64)
    moving = rows[rows[:, -1] != rows[:, -2]]  # a run of zeros would match under any transform
    if not len(moving):
        return None
    overlapping = confirmed = 0
    width = windows.shape[1]
    for shift in range(1, max(2, min(width // 2, 16) + 1)):
        overlapping += _count_among(moving[:, shift:width], rows[:, : width - shift])
        confirmed += _count_among(moving[:, shift:], rows[:, :-shift])
        if 2 * overlapping > len(moving):
            break
    return confirmed >= max(2, 0.6 * overlapping, 0.1 * len(moving))


def _count_among(rows: np.ndarray, others: np.ndarray) -> int:
    mixers = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64) | 1

    def fingerprints(table: np.ndarray) -> np.ndarray:
        bits = table.view(np.uint64)
        return (bits ^ (bits >> 32)) @ mixers  # small integers differ in their high bits alone

    known = np.sort(fingerprints(others))
    wanted = fingerprints(rows)
    return int((known[np.searchsorted(known[:-1], wanted)] == wanted).sum())


def _slides(X: np.ndarray) -> bool:
    """Tell whether each row is the one before it moved on a step, whatever each column's units."""
    if len(X) < 8 or X.shape[1] < 2:
        return False
    later, earlier = (part - part.mean(0, dtype=np.float64) for part in (X[1:, :-1], X[:-1, 1:]))
    lengths = np.linalg.norm(later, axis=0) * np.linalg.norm(earlier, axis=0)
    return bool(np.all((later * earlier).sum(0) >= (1 - 1e-6) * lengths))
