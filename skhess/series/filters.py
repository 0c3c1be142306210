"""Backward-looking filters along the last axis of (lines, time) arrays. NaN is a blank."""

import numpy as np
from scipy.signal import lfilter


def ewma(values: np.ndarray, half_life: float, axis: int = -1) -> np.ndarray:
    """Return the exponentially weighted mean of the values so far, skipping blanks."""
    seen, denominator = np.isfinite(values), [1, -(0.5 ** (1 / half_life))]
    total, weight = lfilter(
        [1], denominator, [np.where(seen, values, 0), seen], axis % seen.ndim + 1
    )
    return total / np.where(weight > 1e-200, weight, np.nan)


def seasonal_ewma(values: np.ndarray, period: int, half_life: float) -> np.ndarray:
    """Return the `ewma` of the values at the same phase. The half-life counts cycles."""
    n_lines, length = values.shape
    cycles = np.full((n_lines, length + -length % period), np.nan)
    cycles[:, :length] = values
    means = ewma(cycles.reshape(n_lines, -1, period), half_life, axis=1)
    return means.reshape(n_lines, -1)[:, :length]


def delay(values: np.ndarray, steps: int) -> np.ndarray:
    delayed = np.full_like(values, np.nan)
    delayed[..., steps:] = values[..., : max(values.shape[-1] - steps, 0)]
    return delayed


def last_seen(seen: np.ndarray) -> np.ndarray:
    """Return the latest place, up to each, that is marked; 0 before the first."""
    return np.maximum.accumulate(seen * np.arange(seen.shape[-1]), axis=-1)


def fill_forward(values: np.ndarray) -> np.ndarray:
    return np.take_along_axis(values, last_seen(np.isfinite(values)), -1)


def moving_mean(values: np.ndarray, width: int) -> np.ndarray:
    """Return the mean of the latest `width` places, skipping blanks."""
    seen = np.isfinite(values)
    sums = np.cumsum([np.where(seen, values, 0), seen], axis=-1)
    total, count = sums - or_zero(delay(sums, width))
    return total / np.where(count > 0, count, np.nan)


def previous_median(values: np.ndarray) -> np.ndarray:
    """Return the median of the three values before each; at first, of as many as there are."""
    seen = np.isfinite(values)
    before = np.pad(last_seen(seen)[:, :-1], [(0, 0), (1, 0)])
    a = np.take_along_axis(values, before, -1)
    b = np.take_along_axis(a, before, -1)
    c = np.take_along_axis(b, before, -1)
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
