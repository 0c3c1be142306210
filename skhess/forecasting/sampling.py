"""Which origins and steps to train and to calibrate on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skhess.series.history import History, Origins, ranges

_TRAINING_ROWS = 30_000
_HELD_OUT_ORIGINS, _HELD_OUT_PANEL_ORIGINS = 300, 1200
#: Series forecast jointly share their origins, so many of them get fewer.
_HELD_OUT_PATHS, _FEWEST_ORIGINS = 4000, 30
_USUAL_HORIZON, _FARTHEST_UNASKED = 24, 400


@dataclass(frozen=True)
class Reach:
    """Training is mostly for the steps up to `horizon`, and partly for those up to `farthest`."""

    horizon: int
    farthest: int
    far_share: float

    @classmethod
    def choose(cls, history: History, seasons: list[float], horizon: int | None) -> Self:
        """Reach as far as a third of the series."""
        length = int(history.lengths.max())
        periods = [round(period) for period in seasons if period <= _FARTHEST_UNASKED]
        farthest = min(_FARTHEST_UNASKED, max(length // 3, 2))
        if horizon is None:
            horizon = min(max(_USUAL_HORIZON, min(periods, default=1)), farthest)
            return cls(horizon, farthest, far_share=0.3)
        horizon = min(horizon, length - 1)
        return cls(horizon, max(horizon, farthest), far_share=0.05)

    def knots(self) -> np.ndarray:
        """Return steps about a factor of three apart, among them the horizon."""
        near = max(self.horizon, 2)
        knots = np.geomspace(1, near, int(np.clip(np.log(near) / 1.1 + 1.5, 2, 6)))
        if self.farthest <= near:
            return knots
        count = int(np.log(self.farthest / near) / 2 + 2)
        return np.append(knots, np.geomspace(near, self.farthest, count)[1:])

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw steps: half of those within the horizon evenly, and the rest evenly in their log."""

        def log_uniform(first: int, last: int) -> np.ndarray:
            return np.exp(rng.uniform(np.log(first), np.log(last + 1), count)).astype(int)

        even = rng.integers(1, self.horizon + 1, count)
        steps = np.where(rng.random(count) < 0.5, even, log_uniform(1, self.horizon))
        if self.farthest == self.horizon:
            return steps
        far = log_uniform(self.horizon + 1, self.farthest)
        return np.where(rng.random(count) < self.far_share, far, steps)

    def measured_steps(self) -> np.ndarray:
        near = self.horizon * np.linspace(0, 1, 11)[1:] ** 1.5
        far = np.geomspace(self.horizon, self.farthest, 6)
        return np.unique(np.ceil(np.round([1, min(2, self.farthest), *near, *far], 6)).astype(int))


def draw_pairs(
    history: History, reach: Reach, rng: np.random.Generator
) -> tuple[Origins, np.ndarray]:
    """Draw origins, each with a step whose value was observed."""
    warm_up, ages = _warm_up(history), _ages(history)
    candidates = np.flatnonzero(history.observed & (ages >= warm_up))
    count = min(_TRAINING_ROWS // history.n_targets + 1, len(candidates) * _USUAL_HORIZON)
    targets = _draw_rows(history, candidates, count, rng)
    steps = reach.draw(rng, count)
    usable = ages[targets] - steps + 1 >= warm_up
    if not usable.any():
        steps, usable = np.ones_like(steps), ~usable
    targets, steps = targets[usable], steps[usable]
    return Origins(history.origins(targets).series, targets - steps + 1), steps


def draw_origins(
    history: History, earliest: int, rng: np.random.Generator, count: int | None = None
) -> Origins:
    """Draw origins for held-out paths, from a position on."""
    positions = ranges(history.firsts, history.lengths)
    candidates = np.flatnonzero((_ages(history) >= _warm_up(history)) & (positions >= earliest))
    count = count or (_HELD_OUT_PANEL_ORIGINS if history.is_panel else _HELD_OUT_ORIGINS)
    count = max(min(count, _HELD_OUT_PATHS // history.n_targets), _FEWEST_ORIGINS)
    return history.origins(np.sort(_draw_rows(history, candidates, count, rng)))


def _ages(history: History) -> np.ndarray:
    return ranges(0 * history.starts, history.lengths)


def _warm_up(history: History) -> int:
    """Return the values that the filters must have seen before an origin."""
    return int(np.clip(np.median(history.lengths) // 8, 1, 8))


def _draw_rows(
    history: History, candidates: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw with replacement. The longest series' first row has half the chance of its last."""
    if not len(candidates):
        raise ValueError(
            f"A forecast needs a series of at least 2 values, but {history.lengths.max()} were "
            "given, or the rest are blank. Give more rows."
        )
    later = history.stops[history.origins(candidates).series] - candidates
    chance = 0.5 ** (later / history.lengths.max())
    return rng.choice(candidates, count, p=chance / chance.sum())
