"""Choose the season and the number of lags, from the calendar and the data."""

import numpy as np

from skhess.sampling import evenly_spaced
from skhess.series.history import History
from skhess.table.ridge import fit_ridge
from skhess.table.scaling import spread

MOST_LAGS = 400
_VALUES_EXAMINED = 8192
_SERIES_EXAMINED = 100
_ROWS_SCORED = 3000


def find_seasons(history: History) -> list[int]:
    """Return the cycles, shortest first, that the calendar suggests or else that the data show."""
    seasons = history.schema.calendar.seasons
    if seasons is None:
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


def choose_lags(history: History, seasons: list[int], horizon: int) -> int:
    """Return lags that cover the seasons, as far as the series' length can support them."""
    room = int(np.median(history.lengths)) - horizon
    if history.is_panel:
        longer = [season + 1 for season in seasons[1:] if 3 * season <= room]
        shortest = min(seasons, default=1)
        wanted = max(3 * shortest, min(room // 4, max(4 * shortest, 24)), 8, *longer)
        return max(1, min(wanted, max(room, (history.lengths.max() - horizon) // 3), MOST_LAGS))

    fitting = [season for season in seasons if 2 * season + 2 <= room]
    least = fitting[0] + 1 if fitting else max(1, min(6, room // 10))
    options = {12, 24, *(s + 1 for s in fitting), *(2 * s + 1 for s in fitting if s < 100)}
    most = min(room // 3, 4 * MOST_LAGS // history.schema.n_lagged)
    candidates = [least, *sorted(lags for lags in options if least < lags <= most)]
    if len(candidates) == 1:
        return least
    errors = _linear_errors(history, candidates, horizon)
    return candidates[int(np.argmax(errors <= errors.min() + 0.01))]


def _linear_errors(history: History, candidates: list[int], horizon: int) -> np.ndarray:
    """Return each candidate's log leave-one-out error, on the same rows, at near and far steps."""
    longest, n_rows = candidates[-1], len(history.values)
    leads = np.unique([0, min(max(horizon - 1, longest // 8), longest // 2)])
    rows = longest + evenly_spaced(n_rows - longest - leads[-1], _ROWS_SCORED)
    lagged = history.before(history.lagged, history.origins(rows), longest)
    offset, scale = lagged[:, :, -1].mean(0), spread(lagged[:, :, -1])
    lagged = (lagged - offset[:, None]) / scale[:, None]
    y = history.targets[rows[:, None] + leads].reshape(len(rows), -1)
    y = (y - y[0]) / spread(y)
    errors = [fit_ridge(lagged[..., -k:].reshape(len(rows), -1), y).error for k in candidates]
    return np.log(np.array(errors) + 1e-9).mean(1)
