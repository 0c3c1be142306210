"""Find cycles in the values of series, whatever their calendar suggests."""

import numpy as np
from scipy.special import fdtrc

from skhess.series.filters import fill_forward, or_zero, ratio
from skhess.series.grid import grids
from skhess.series.history import History

_LONGEST_PERIOD = 2100
_LATEST_VALUES, _VALUES_EXAMINED = 8192, 2**15
#: A cycle must explain this share of the variance, and be this unlikely to arise by chance.
_LEAST_SHARE, _SIGNIFICANCE = 0.05, 1e-7
#: A sine must stand this many times above the median of the spectrum around it.
_LEAST_PEAK = 40
#: A sine replaces a repeating pattern if it explains this much of what the pattern does.
_MOST_OF = 0.9


def find_cycles(history: History, known: list[float]) -> list[float]:
    """Return the strongest cycle that is not known, and a shorter one that makes up most of it."""
    lines = _whitened_lines(history)
    if lines.shape[1] < 8 or not lines.any():
        return []
    (pattern, pattern_share), (sine, sine_share) = _repeating_pattern(lines), _sine(lines)
    if sine_share > _MOST_OF * pattern_share:
        found = [period for period in sine if not _echoes(1 / period, known).any()]
    else:
        spectrum = np.fft.rfft(lines)
        spectrum[:, _echoes(np.fft.rfftfreq(lines.shape[1]), known)] = 0
        rest = np.fft.irfft(spectrum, lines.shape[1])
        found = (
            pattern if pattern and rest.any() and _explained_share(rest, round(pattern[-1])) else []
        )
    return [period for period in found if not _is_near_whole(np.array(known) / period, 0.03).any()]


def _echoes(frequencies: np.ndarray | float, known: list[float]) -> np.ndarray:
    """Mark the frequencies that a change in the shape of a known season would leave."""
    return np.asarray(_is_near_whole(np.multiply.outer(frequencies, known), 0.06).any(-1))


def _whitened_lines(history: History) -> np.ndarray:
    """Return the longest series with no trend, lag-1 correlation or extremes, at unit variance."""
    grid = next(grids(history.tail(_LATEST_VALUES), _VALUES_EXAMINED))
    length = history.lengths[grid.series].min()
    values = or_zero(fill_forward(grid.observed()))[:, :length]
    if values.shape[1] < 9:
        return values[:, :0]
    time = np.linspace(-1, 1, values.shape[1])
    lines = values - values.mean(1, keepdims=True)
    lines -= np.outer(lines @ time, time) / (time @ time)
    lines[lines.std(1) <= 1e-12 * np.abs(values).max(1)] = 0
    correlation = ratio(np.sum(lines[:, 1:] * lines[:, :-1], 1), np.sum(lines**2, 1)).clip(0, 1)
    lines = lines[:, 1:] - correlation[:, None] * lines[:, :-1]
    limit = np.sort(np.abs(lines), axis=1)[:, -3:-2]
    lines = lines.clip(-limit, limit)
    lines -= lines.mean(1, keepdims=True)
    return ratio(lines, lines.std(1, keepdims=True))


def _repeating_pattern(lines: np.ndarray) -> tuple[list[float], float]:
    """Test whole periods by the variance that the mean of each phase explains."""
    length = lines.shape[1]
    spectrum = np.mean(np.abs(np.fft.rfft(lines, 2 * length)) ** 2, axis=0)
    covariance = np.fft.irfft(spectrum)[:length]
    periods = range(2, min((length + 1) // 2, _LONGEST_PERIOD) + 1)
    promise = [covariance[period::period].sum() * np.sqrt(period) for period in periods]
    shortlist = {periods[k] for k in np.argsort(promise)[-6:]}
    shortlist |= {d for period in shortlist for d in range(2, period) if period % d == 0}
    shares = {period: _explained_share(lines, period) for period in sorted(shortlist)}
    shares = {period: share for period, share in shares.items() if share > _LEAST_SHARE}
    if not shares:
        return [], 0

    def criterion(period: int) -> float:
        return np.log(1.001 - shares[period]) + 2 * period / length

    best = min(shares, key=criterion)
    parts = [period for period in shares if best % period == 0]
    shortest = min(period for period in parts if shares[period] > shares[best] / 2)
    return sorted({shortest, best}), shares[best]


def _explained_share(lines: np.ndarray, period: int) -> float:
    """Return the adjusted R² of a pattern for each line, or 0 if it is not significant."""
    n_lines, length = lines.shape
    sums = np.pad(lines, [(0, 0), (0, -length % period)]).reshape(n_lines, -1, period).sum(1)
    explained = np.sum(sums**2 / np.bincount(np.arange(length) % period)) / np.sum(lines**2)
    fitted, free = n_lines * (period - 1), n_lines * (length - period)
    left = max(1 - explained, 1e-12)
    if fdtrc(fitted, free, explained / fitted / (left / free)) > _SIGNIFICANCE:
        return 0.0
    return 1 - left * (fitted + free) / free


def _sine(lines: np.ndarray) -> tuple[list[float], float]:
    """Look for one sharp peak in the spectrum. Its period need not be whole."""
    length, padding = lines.shape[1], 16
    spectrum = np.mean(np.abs(np.fft.rfft(lines, padding * length)) ** 2, axis=0)
    slowest = 3 * padding  # a cycle must be seen three times
    peak = slowest + int(spectrum[slowest:].argmax())
    around = spectrum[peak % padding :: padding][max(1, peak // padding - 8) : peak // padding + 9]
    share = 2 * spectrum[peak] / length**2
    if share < _LEAST_SHARE or spectrum[peak] < _LEAST_PEAK * np.median(around):
        return [], 0
    period = padding * length / peak
    slip = abs(period - round(period)) * length / period**2  # in cycles, over the whole series
    return [round(period) if slip < 0.1 else round(period, 2)], share


def _is_near_whole(counts: np.ndarray, tolerance: float) -> np.ndarray:
    return (np.abs(counts - counts.round()) < tolerance) & (counts > 0.5)
