"""Find a series' seasons, from its calendar and from its values."""

import numpy as np

from skhess.series.history import History

MOST_LAGS = 400
_VALUES_EXAMINED = 8192
_SERIES_EXAMINED = 100


def find_seasons(history: History) -> list[int]:
    """Return the cycles, shortest first, that the calendar suggests or else that the data show."""
    calendar = history.schema.calendar
    seasons = list(calendar.cycles.values())
    if not calendar.is_dated:
        longest = np.argsort(-history.lengths, kind="stable")[:_SERIES_EXAMINED]
        series = [history.targets[history.starts[k] : history.stops[k]] for k in longest]
        columns = [
            column[-_VALUES_EXAMINED:] for own in series for column in own.T[:_SERIES_EXAMINED]
        ]
        # Differences hide a wandering level; a slow cycle under noise shows only in the values.
        seasons = _peaks([np.diff(c) for c in columns], 0.2) or _peaks(columns, 0.4)
    return [season for season in seasons if season < MOST_LAGS]


def _peaks(columns: list[np.ndarray], least: float) -> list[int]:
    """Return the first high peak of the mean autocorrelation, and the highest."""
    reach = min(int(np.median([len(column) for column in columns]) / 2.5) + 2, MOST_LAGS)
    curves = []
    for column in columns:
        if len(column) >= max(reach, 8):
            time = np.linspace(-1, 1, len(column))
            rest = column - column.mean()
            rest = rest - time * (time @ rest) / (time @ time)
            curve = np.fft.irfft(np.abs(np.fft.rfft(rest, 2 * len(rest))) ** 2)[:reach]
            if curve[0] > 1e-24 * (column @ column):
                curves.append(curve / curve[0])
    if not curves:
        return []
    curve = np.mean(curves, axis=0)
    least = max(least, 3.5 / np.sqrt(sum(map(len, columns))))
    inner, trough = curve[1:-1], np.minimum.accumulate(curve)[1:-1]
    peaks = 1 + np.flatnonzero(
        (inner > curve[:-2]) & (inner >= curve[2:]) & (inner > least) & (inner > trough + least)
    )
    if not len(peaks):
        return []
    best = peaks[curve[peaks].argmax()]
    first = peaks[(curve[peaks] > 0.75 * curve[best]) & (2 * peaks <= best + 1)][:1]
    return [*first.tolist(), int(best)]
