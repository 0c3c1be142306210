"""Keep a forecast that is fed back as an input from running away.

Only what is fed back is limited. So a regressor's effect on a forecast is never cut off.
"""

import numpy as np

from skhess.series.history import History, Origins

#: The envelope starts this share of the range beyond the extremes seen,
_SLACK = 0.1
#: and opens at this many times the pace at which the series has lately set new extremes.
_PACE = 3
_LOCAL_PACE = 1.5


def fit_envelope(history: History) -> np.ndarray:
    """Return (ids, targets, 4): the least and greatest values, and the pace of each."""

    def extremes(part: History) -> np.ndarray:
        both = np.stack([-part.targets, part.targets], axis=-1)
        return np.maximum.reduceat(both, part.starts)

    latest, paces = extremes(history), []
    for share in (2, 8):
        span = np.minimum(np.maximum(history.lengths // share, 4), history.lengths - 1)
        earlier = extremes(history.between(history.firsts, history.ends - span))
        paces.append((latest - earlier) / np.maximum(span, 1)[:, None, None])
    envelope = np.zeros((history.schema.n_ids, history.n_targets, 4))
    envelope[history.numbers] = np.concatenate([latest * [-1, 1], np.max(paces, axis=0)], axis=-1)
    return envelope


def feedback_limits(
    envelope: np.ndarray | None, history: History, origins: Origins, windows: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (origins, targets, n steps) lows and highs, given each origin's latest values."""
    if envelope is None:
        low, high = (np.broadcast_to(v, (*windows.shape[:2], n)) for v in (-np.inf, np.inf))
        return low, high
    low, high, fall, rise = np.split(envelope[history.numbers[origins.series]], 4, axis=-1)
    low = np.minimum(low, windows.min(-1, keepdims=True))
    high = np.maximum(high, windows.max(-1, keepdims=True))
    slack, steps = _SLACK * (high - low), _PACE * np.arange(1, n + 1)
    return low - slack - fall * steps, high + slack + rise * steps


def local_limits(
    history: History, origins: Origins, span: int, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return limits that start at the range of the last two spans, and open at their pace.

    A fitted drift is the average of the whole past. These keep it to what is going on now.
    """
    windows = history.before(history.targets, origins, 2 * span)
    pace = np.abs(windows[..., span:].mean(-1) - windows[..., :span].mean(-1)) / span
    reach = np.ptp(windows, axis=-1)[..., None] + _LOCAL_PACE * pace[..., None] * np.arange(
        1, n + 1
    )
    reach[origins.rows - history.starts[origins.series] < 2 * span] = np.inf
    return windows[..., -1:] - reach, windows[..., -1:] + reach
