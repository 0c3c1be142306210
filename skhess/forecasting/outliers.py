"""Wild values: those that jump far beyond any ordinary jump of their series.

A value is held against the median of the three before it. So a lasting change of level is
believed at its third value, and no later value is needed to judge one.
"""

import numpy as np

from skhess.series.filters import delay, fill_forward, or_zero, previous_median

#: The largest ordinary jump leaves out two, and this share more.
_SHARE_LEFT_OUT = 0.01
_TIMES_THE_ORDINARY = 3
_FEWEST_CHANGES = 10
_STEPS_TO_LAST = 60


def wild_thresholds(values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return each line's limit. There is none where values seldom change, as in rare demand."""
    jumps = -np.sort(-or_zero(np.abs(residuals - previous_median(residuals))), axis=1)
    count = np.isfinite(values).sum(1)
    rank = np.minimum(2 + (_SHARE_LEFT_OUT * count).astype(int), jumps.shape[1] - 1)
    changes = (np.abs(np.diff(values)) > 0).sum(1)
    ordinary = jumps[np.arange(len(jumps)), rank]
    judged = (changes >= np.maximum(_FEWEST_CHANGES, count / 2)) & (ordinary > 0)
    return np.where(judged, _TIMES_THE_ORDINARY * ordinary, np.inf)


def find_wild(residuals: np.ndarray, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which values are wild, and what to put in their place."""
    expected = previous_median(residuals)
    jumps, limit = residuals - expected, thresholds[:, None]
    side = np.sign(jumps) * (np.abs(jumps) > limit / _TIMES_THE_ORDINARY)
    confirmed = side == delay(fill_forward(side), 1)
    return np.abs(jumps) > limit, expected + confirmed * jumps.clip(-limit, limit)


def level_breaks(residuals: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the running sum of the wild jumps that lasted. This one looks ahead."""
    level, breaks = previous_median(residuals), np.zeros_like(residuals)
    jumps = or_zero(level - delay(level, 1))
    for line, slot in np.argwhere(np.abs(jumps) > thresholds[:, None]):
        before, after = (
            np.median(or_zero(level[line, max(start, 0) : start + _STEPS_TO_LAST]))
            for start in (slot - _STEPS_TO_LAST, slot)
        )
        if slot > 4 and 0.5 < (after - before) / jumps[line, slot] < 2:
            breaks[line, slot] = jumps[line, slot]
    return np.cumsum(breaks, axis=1)
