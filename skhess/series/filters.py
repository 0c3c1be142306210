"""Backward-looking filters along the last axis of (lines, time) arrays. NaN is a blank."""

import numpy as np
import scipy


def decayed_sum(values: np.ndarray, half_life: float, axis: int = -1) -> np.ndarray:
    """Return the sum of the values so far, each halved for every `half_life` of its age."""
    # SciPy loads its signal package here, on first use, which spares `import skhess` the wait.
    return scipy.signal.lfilter([1.0], [1.0, -(0.5 ** (1 / half_life))], values, axis)


def ewma(values: np.ndarray, half_life: float, axis: int = -1) -> np.ndarray:
    """Return the exponentially weighted mean of the values so far, skipping blanks."""
    seen, both = np.isfinite(values), np.zeros((2, *values.shape))
    np.copyto(both[0], values, where=seen)
    both[1] = seen
    total, weight = decayed_sum(both, half_life, axis % seen.ndim + 1)
    weight[weight <= 1e-200] = np.nan
    return total / weight


def blank_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the mean of the values that are not blank, or 0 if all are."""
    return ratio(or_zero(values).sum(axis), np.isfinite(values).sum(axis))


def seasonal_ewma(values: np.ndarray, period: int, half_life: float) -> np.ndarray:
    """Return the `ewma` of the values at the same phase. The half-life counts cycles."""
    n_lines, length = values.shape
    cycles = np.full((n_lines, length + -length % period), np.nan)
    cycles[:, :length] = values
    means = ewma(cycles.reshape(n_lines, -1, period), half_life, axis=1)
    return means.reshape(n_lines, -1)[:, :length]


def delay(values: np.ndarray, steps: int) -> np.ndarray:
    delayed = np.empty(values.shape)
    delayed[..., :steps] = np.nan
    delayed[..., steps:] = values[..., : max(values.shape[-1] - steps, 0)]
    return delayed


def last_seen(seen: np.ndarray) -> np.ndarray:
    """Return the latest place, up to each, that is marked; 0 before the first."""
    return np.maximum.accumulate(seen * np.arange(seen.shape[-1]), axis=-1)


def _flat(places: np.ndarray) -> np.ndarray:
    """Turn places within lines into those of the flattened array, which are faster to take."""
    starts = np.arange(0, places.size, max(places.shape[-1], 1))
    return places + starts.reshape(*places.shape[:-1], 1)


def fill_forward(values: np.ndarray) -> np.ndarray:
    return values.take(_flat(last_seen(np.isfinite(values))))


def moving_mean(values: np.ndarray, width: int) -> np.ndarray:
    """Return the mean of the latest `width` places, skipping blanks."""
    seen = np.isfinite(values)
    sums = np.cumsum([np.where(seen, values, 0), seen], axis=-1)
    sums[..., width:] = sums[..., width:] - sums[..., :-width]
    total, count = sums
    return total / np.where(count > 0, count, np.nan)


def previous_median(values: np.ndarray) -> np.ndarray:
    """Return the median of the three values before each; at first, of as many as there are."""
    seen = np.isfinite(values)
    before = np.zeros(seen.shape, dtype=int)
    before[:, 1:] = last_seen(seen)[:, :-1]
    before = _flat(before)
    a = values.take(before)
    b = a.take(before)
    c = b.take(before)
    median = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return np.where(np.cumsum(seen, -1) - seen < 3, a, median)


def or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, with 0 where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def is_zero(values: np.ndarray) -> np.ndarray:
    """Mark zeros among values of about unit size, allowing for rounding."""
    return np.abs(values) < 1e-9
