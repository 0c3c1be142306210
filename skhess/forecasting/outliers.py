"""Wild values: those that jump far beyond any ordinary jump of their series.

A value is held against the median of the three before it. So a lasting change of level is
believed at its third value, and no later value is needed to judge one.
"""

import numpy as np

from skhess.series.filters import delay, fill_forward, or_zero, previous_median, ratio

#: The largest ordinary jump leaves out two, and this share more.
_SHARE_LEFT_OUT = 0.01
_TIMES_THE_ORDINARY = 3
_FEWEST_CHANGES = 10
_N_EPISODES = 10
#: A break must last for a twelfth of its series, within these limits.
_STEPS_TO_LAST = (8, 60)


def wild_thresholds(values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return each line's limit. There is none where values seldom change, as in rare demand."""
    count, changes = np.isfinite(values).sum(1), (np.abs(np.diff(values)) > 0).sum(1)
    ordinary = _ordinary(residuals - previous_median(residuals), count)
    judged = (changes >= np.maximum(_FEWEST_CHANGES, count / 2)) & (ordinary > 0)
    return np.where(judged, _TIMES_THE_ORDINARY * ordinary, np.inf)


def _ordinary(jumps: np.ndarray, count: np.ndarray) -> np.ndarray:
    sizes = -np.sort(-or_zero(np.abs(jumps)), axis=1)
    rank = np.minimum(2 + (_SHARE_LEFT_OUT * count).astype(int), sizes.shape[1] - 1)
    return sizes[np.arange(len(sizes)), rank]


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
    span = int(np.clip(residuals.shape[1] // 12, *_STEPS_TO_LAST))
    # The median jumps just once at a break, so two breaks do not hide each other from this limit.
    count = np.isfinite(residuals).sum(1)
    limits = np.where(
        np.isfinite(thresholds), 2 * _TIMES_THE_ORDINARY * _ordinary(jumps, count), np.inf
    )
    for line, slot in np.argwhere(np.abs(jumps) > np.minimum(thresholds, limits)[:, None]):
        before, after = (
            np.median(or_zero(level[line, max(start, 0) : start + span]))
            for start in (slot - span, slot)
        )
        if slot > 4 and 0.5 < (after - before) / jumps[line, slot] < 2:
            breaks[line, slot] = jumps[line, slot]
    return np.cumsum(breaks, axis=1)


def episode_weights(errors: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return a factor for each error that cuts any stretch of time to a few times the usual size.

    One collapse is no measure of what is to come, yet it would decide every interval and mean.
    """
    known = np.isfinite(errors)
    if not known.any():
        return np.ones_like(errors)
    edges = np.quantile(times[known], np.linspace(0, 1, _N_EPISODES + 1)[1:-1])
    episodes = np.searchsorted(edges, times)
    totals, counts = (
        np.bincount(episodes.ravel(), each.ravel()) for each in (or_zero(np.abs(errors)), known)
    )
    sizes = ratio(totals, counts)
    limit = _TIMES_THE_ORDINARY * np.median(sizes[counts > 0])
    return np.where((sizes > limit) & (limit > 0), ratio(limit, sizes), 1)[episodes]
