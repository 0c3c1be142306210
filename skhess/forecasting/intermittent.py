"""Intermittent demand, whose mean lies too far out in the tail for quantiles to give.

As in Croston's method, its rate is the demand per step over the latest demands.
"""

from typing import NamedTuple

import numpy as np

from skhess.series.filters import is_zero, last_seen, ratio
from skhess.series.history import History, Origins

_DEMANDS, MOST_ROWS = 50, 4096
#: A series turns intermittent over this range of the share of its expected demand that fell on
#: steps with none. Zeros that the structure foresees, such as closed days, do not count.
_SHARES = (0.5, 0.7)
#: The prior odds that the latest run of zeros, or of demands, is a lasting change.
_ODDS_OF_CHANGE = 0.01


class Intermittence(NamedTuple):
    """Each field is (origins, 1, targets)."""

    #: From 0 to 1: how far the series is intermittent at the origin.
    weight: np.ndarray
    #: The chance of a demand at any step.
    chance: np.ndarray
    #: The mean residual of the structure.
    level: np.ndarray


def intermittence(history: History, origins: Origins) -> Intermittence:
    each = [_of_target(history, origins, target) for target in range(history.n_targets)]
    return Intermittence(*np.stack(each, axis=-1)[:, :, None])


def _of_target(history: History, origins: Origins, target: int) -> np.ndarray:
    seen, explained = history.observed, history.explained[:, target]
    residuals = np.where(seen, history.targets[:, target], 0)
    zero = seen & is_zero(residuals + explained)
    if not zero.any():
        return np.zeros((3, len(origins.rows)))
    demands = np.append(-1, np.flatnonzero(seen & ~zero))
    latest = np.searchsorted(demands, origins.rows) - 1
    earliest = np.maximum(history.starts[origins.series], origins.rows - MOST_ROWS)
    first = np.maximum(latest - _DEMANDS, np.searchsorted(demands, earliest))
    # Counting from just after a demand leaves out the zeros before an item's launch.
    start = demands[np.minimum(first, latest)] + 1

    def total(values: np.ndarray, since: np.ndarray = start) -> np.ndarray:
        sums = np.append(0, np.cumsum(values))
        return sums[origins.rows] - sums[since]

    count, n_zeros = total(seen), total(zero)
    level, n_demands = ratio(total(residuals), count), count - n_zeros
    expected = total(explained * seen) + level * count
    share = ratio(total(explained * zero) + level * n_zeros, expected) * (n_demands > 0)

    idle = total(zero, demands[latest] + 1)
    busy = total(seen, np.maximum(last_seen(zero)[origins.rows - 1] + 1, start))
    before = ratio(n_demands - busy, count - idle - busy)
    likelihood = (1 - before) ** idle * before**busy
    unchanged = ratio(likelihood, likelihood + _ODDS_OF_CHANGE * before)
    weight = np.interp(share, _SHARES, [0, 1]) * unchanged
    return np.array([weight, ratio(n_demands, count), level])
