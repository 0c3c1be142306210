"""The state of a series: backward-looking filters of what its structure leaves over."""

from dataclasses import dataclass

import numpy as np

from skhess.forecasting.regressors import Regressors
from skhess.series.features import Timeline
from skhess.series.filters import (
    blank_mean,
    delay,
    ewma,
    fill_forward,
    is_zero,
    last_seen,
    moving_mean,
    or_zero,
    ratio,
    seasonal_ewma,
)
from skhess.series.grid import Grid, grids
from skhess.series.history import History

#: In cycles.
_PROFILE_HALF_LIVES = (0.1, 1.5, 6)
_LONGEST_PROFILE = 3200
_VALUES_TO_SETTLE = 6


@dataclass(frozen=True)
class Filters:
    """Which filters make up the state."""

    #: Of the exponential averages.
    half_lives: list[float]
    #: The seasons that get an adaptive profile.
    periods: list[int]
    #: The scale to assume of a series that has shown none yet.
    usual_scale: float
    has_floor: bool

    @classmethod
    def choose(cls, history: History, seasons: list[float], *, has_floor: bool) -> "Filters":
        length = int(history.lengths.max())
        periods = [
            round(period) for period in seasons if period <= min(length / 2, _LONGEST_PROFILE)
        ]
        if 7 in periods:  # 52 weeks keep the weekday
            periods = [364 if period == 365 else period for period in periods]
        half_lives = [h for h in 2 ** np.arange(0, 11, 1.5) if h <= max(length / 4, 8)]
        moves = [np.abs(np.diff(grid.observed())) for grid in grids(history)]
        sizes = [blank_mean(each, 1) for each in moves]
        return cls(half_lives, periods, float(np.median(np.concatenate(sizes))), has_floor)


class Profile:
    """A season's adaptive profile: exponential averages of the values at each phase."""

    def __init__(self, values: np.ndarray, period: int, count: np.ndarray) -> None:
        swing = values - moving_mean(values, period)
        limit = 2 * ewma(np.abs(swing), 4 * period)
        swing = swing.clip(-limit, limit)
        self.latest, self.fast, self.slow = (
            or_zero(seasonal_ewma(swing, period, half_life)) for half_life in _PROFILE_HALF_LIVES
        )
        expected = delay((self.fast + self.slow) / 2, period)
        #: From 0 to 1: the regression of the latest cycles on what the profile expected of them.
        self.reliability = _slope(
            expected - moving_mean(expected, period),
            swing - moving_mean(swing, period),
            4 * period + 24,
        ).clip(0, 1)
        self.reliability *= count / (count + 2 * period)
        self.expected = or_zero(delay(self.reliability, 1) * expected)


def _slope(x: np.ndarray, y: np.ndarray, half_life: float) -> np.ndarray:
    x = np.where(np.isnan(y), np.nan, x)
    return or_zero(ratio(ewma(x * y, half_life), ewma(x * x, half_life)))


class State:
    """The filters' values in every slot of a grid."""

    def __init__(
        self, grid: Grid, filters: Filters, regressors: Regressors, timeline: Timeline
    ) -> None:
        self.grid, self.timeline = grid, timeline
        self.last_seen, count = last_seen(grid.seen), np.cumsum(grid.seen, axis=1)
        cycle, pace = min(filters.periods, default=8), filters.half_lives[1]
        residuals, self.structure = grid.observed(), grid.take(grid.history.explained)
        last_residual = fill_forward(residuals)
        self.values = last_residual + self.structure
        self.mean = moving_mean(self.values, cycle)
        self.recent_structure = ewma(self.structure, pace)
        self.slow_structure = moving_mean(self.structure, cycle)

        # A first value is often a launch or part of a period, so it serves only until the second.
        rest, self.profiles = np.where(count > 1, residuals, np.nan), {}
        for period in filters.periods:
            self.profiles[period] = Profile(rest, period, count)
            rest = rest - self.profiles[period].expected
        #: The latest value, and then ever slower averages.
        self.levels = [rest, *(ewma(rest, half_life) for half_life in filters.half_lives)]
        # An average that none of the latest values reach is lagging behind a break.
        filled = fill_forward(rest)
        latest = [delay(filled, back) for back in range(_VALUES_TO_SETTLE)]
        level = self.levels[2].clip(np.fmin.reduce(latest), np.fmax.reduce(latest))
        self.level = np.where(count > 1, level, last_residual)

        changes = np.abs(rest - latest[1])
        misses = np.abs(rest - delay(self.level, 1))
        self.volatilities = [ewma(changes, 2), ewma(changes, 16), ewma(misses, 8)]
        half_lives = max(12, 2 * cycle), max(24, filters.half_lives[-1])
        scale = or_zero(np.mean([ewma(misses, half_life) for half_life in half_lives], axis=0))
        scale = ((count - 1) * scale + filters.usual_scale) / np.maximum(count, 1)
        # After a flat stretch, a little of the series' whole spread keeps the scale above zero.
        self.scale = scale + 0.02 * or_zero(ewma(np.abs(self.values - ewma(self.values, 256)), 256))

        swing, own = self.structure - self.slow_structure, residuals - moving_mean(residuals, cycle)
        #: How much stronger than usual the structure's swings have lately been.
        self.amplitudes = [
            or_zero(ratio(ewma(own * swing, half_life), ewma(swing**2 + own**2, half_life)))
            for half_life in (cycle / 2, 3 * cycle)
        ]
        self.zeros = None
        if filters.has_floor:
            self.zeros = ewma(np.where(grid.seen, is_zero(self.values), np.nan), 16)
        low, high = regressors.extremes[..., None, None]
        self.regressors = regressors.standardised(grid).clip(low, high)
        self.recent_regressors = ewma(self.regressors, pace)
