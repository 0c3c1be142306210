"""Bounded samples and chunks, which keep time and memory in check on large data."""

from collections.abc import Iterator

import numpy as np

_GOLDEN_RATIO = (5**0.5 - 1) / 2


def evenly_spaced(n: int, most: int) -> np.ndarray:
    """Return all of range(n), or `most` of it: one from each of as many equal stretches.

    The place within a stretch varies, because a fixed stride could fall in step with a season.
    """
    if n <= most:
        return np.arange(n)
    edges = np.arange(most + 1) * n // most
    return edges[:-1] + (np.arange(most) * _GOLDEN_RATIO % 1 * np.diff(edges)).astype(int)


def chunks(n: int, size: int) -> Iterator[slice]:
    size = max(1, size)
    return (slice(start, min(start + size, n)) for start in range(0, n, size))
