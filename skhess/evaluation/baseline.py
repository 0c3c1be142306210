"""The seasonal naive forecast, against which a backtest is judged."""

import numpy as np

from skhess.series.history import History, Origins
from skhess.series.seasons import find_seasons

_VALUES_EXAMINED = 2**17


def naive_seasons(history: History, steps: int) -> tuple[int, int]:
    """Return the season whose naive forecast does best on a history, and the shortest."""
    calendar = history.schema.calendar
    seasons = list(calendar.cycles.values()) if calendar.is_dated else find_seasons(history)
    week = calendar.cycles.get("week", 1)
    whole_weeks = [season - season % week if season > week else season for season in seasons]
    candidates = [season for season in whole_weeks if 2 * season <= history.lengths.max()]
    shortest = min(find_seasons(history), default=1)
    if len(candidates) < 2:
        return min(candidates, default=shortest), shortest
    history = history.tail(max(_VALUES_EXAMINED // 8, 2 * max(candidates))).sample(_VALUES_EXAMINED)
    origins = history.origins(np.flatnonzero(history.observed))
    ages = origins.rows - history.starts[origins.series]
    tested = np.unique(np.linspace(1, min(steps, ages.max() - max(candidates)), 5).round()).clip(1)
    lags = [(season * np.ceil(tested / season)).astype(int) for season in candidates]
    rows = origins.rows[ages >= min(np.max(lags), ages.max())]
    last = Origins(history.latest.series, history.stops - 1)
    scales = naive_errors(history, last, 1)[history.origins(rows).series]
    errors = [
        np.nansum(np.abs(history.targets[rows] - history.targets[rows - own[:, None]]) / scales)
        for own in lags
    ]
    return candidates[int(np.argmin(errors))], shortest


def naive_forecasts(history: History, origins: Origins, steps: int, season: int) -> np.ndarray:
    """Return (origins, steps, targets). A series shorter than the season repeats its last value."""
    back = season - np.arange(steps) % season
    too_short = origins.rows - history.starts[origins.series] < season
    return history.targets[origins.rows[:, None] - np.where(too_short[:, None], 1, back)]


def naive_errors(history: History, origins: Origins, season: int) -> np.ndarray:
    """Return the seasonal naive forecast's mean absolute error up to each origin: MASE's scale."""
    counted = np.zeros(len(history.values), dtype=bool)
    counted[season:] = history.observed[season:] & history.observed[:-season]
    errors = np.abs(history.targets - np.roll(history.targets, season, axis=0))
    scales = np.full((len(origins.rows), errors.shape[1]), np.nan)
    firsts = history.starts[origins.series] + season
    enough = firsts < origins.rows
    if enough.any():  # one running sum would lose a small series after a large one
        bounds = np.column_stack([firsts, origins.rows])[enough].ravel()
        totals = np.add.reduceat(errors * counted[:, None], bounds)[::2]
        counts = np.add.reduceat(counted.astype(int), bounds)[::2, None]
        scales[enough] = np.where(totals > 0, totals / np.maximum(counts, 1), np.nan)
    return scales
