"""Regressors in common units, and the columns through which they enter the structure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skhess._utils.sampling import evenly_spaced
from skhess.forecasting.parts import SeriesChange
from skhess.series.features import Timeline, crossed
from skhess.series.filters import delay, ewma, or_zero, ratio
from skhess.series.grid import Grid
from skhess.series.history import History

_KNOT_LEVELS = [0.2, 0.5, 0.8, 0.95]
_FEWEST_VALUES_TO_BEND = 10
#: Each takes up to 38 columns, and a regression costs the cube of its columns.
_MOST_IN_DETAIL = 8
_ROWS_EXAMINED = 2**14
#: A regressor that varies by less than this share of its size is constant up to rounding.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Regressors:
    """Standardises past and known regressors, in that order, over all series.

    One that is always positive, such as a price, is first divided by its series' own mean.
    """

    positive: np.ndarray
    #: (ids, regressors)
    divisors: np.ndarray
    mean: np.ndarray
    #: 1 over the standard deviation; 0 for a constant.
    gain: np.ndarray
    #: (2, regressors): the least and greatest standardised values seen.
    extremes: np.ndarray
    #: Where each one's effect may bend.
    knots: list[np.ndarray]
    #: Before standardising: 0 for a flag, and else the median.
    typical: np.ndarray
    #: Whether each one's effect may bend, linger and vary by the clock, or is a plain slope.
    detailed: np.ndarray

    @classmethod
    def fit(cls, history: History) -> Self:
        positive = history.regressors.min(0) > 0
        divisors = _divisors(history, positive)
        values = history.regressors / divisors[history.row_numbers]
        mean, deviation = values.mean(0), values.std(0)
        gain = ratio(deviation > _ROUNDING * np.abs(mean), deviation)
        schema, sample = history.schema, values[evenly_spaced(len(values), _ROWS_EXAMINED)]
        sources = [*schema.past_exog.sources, *schema.exog.sources]
        is_flag = np.isin(sample, [0, 1]).all(0) & np.array(
            [sources.count(name) == 1 for name in sources], dtype=bool
        )
        typical = np.where(is_flag & ~positive, 0, np.median(sample, axis=0))
        values = (values - mean) * gain
        extremes, knots = np.array([values.min(0), values.max(0)]), []
        for column in ((sample - mean) * gain).T:
            inner = np.unique(np.quantile(column, _KNOT_LEVELS))
            bends = len(np.unique(column)) > _FEWEST_VALUES_TO_BEND
            knots.append(inner[bends & (column.min() < inner) & (inner < column.max())])
        detailed = _most_relevant(values, history)
        return cls(positive, divisors, mean, gain, extremes, knots, typical, detailed)

    def update(self, change: SeriesChange) -> Self:
        divisors = change.carry(self.divisors, lambda new: _divisors(new, self.positive))
        return replace(self, divisors=divisors)

    def standardised(self, grid: Grid) -> np.ndarray:
        """Return (regressors, lines, slots)."""
        values = grid.history.regressors[grid.filled_rows] / self.divisors[grid.key[0], None]
        return np.moveaxis((values - self.mean) * self.gain, -1, 0)

    def typical_history(self, history: History) -> History:
        """Return the history with every regressor held at its typical value."""
        held = self.typical * self.divisors[history.row_numbers]
        return replace(history, values=np.hstack([history.targets, held]))

    def known_terms(
        self, grid: Grid, timeline: Timeline, places: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (number of a known regressor, (columns, lines, slots)) for each term."""
        n_past, half_lives = grid.history.schema.past_exog.width, [1.0, 4.0]
        if "day" in timeline.phases:
            day = timeline.phases["day"][0]
            half_lives = [day / 12, day]
        for number, values in enumerate(self.standardised(grid)[n_past:]):
            yield number, values[None]
            if not self.detailed[n_past + number]:
                continue
            knots = self.knots[n_past + number][:, None, None]
            # Each hinge opens away from the middle, so the plain term keeps the usual slope.
            hinges = np.maximum((values - knots) * np.where(knots < 0, -1, 1), 0)
            if len(hinges):
                yield number, hinges
            yield number, np.array([or_zero(ewma(delay(values, 1), life)) for life in half_lives])
            if "day" in timeline.phases:
                time_of_day = timeline.waves("day", 3)[:, places]
                yield number, crossed(np.concatenate([values[None], hinges]), time_of_day)
            if "week" in timeline.phases:
                yield number, values * timeline.weekend[:, places]


def _most_relevant(values: np.ndarray, history: History) -> np.ndarray:
    """Mark the known regressors whose changes, in value or size, go most with the targets'."""
    if history.schema.exog.width <= _MOST_IN_DETAIL:
        return np.ones(values.shape[1], dtype=bool)
    rows = evenly_spaced(len(values), _ROWS_EXAMINED)
    relevance = np.zeros(values.shape[1])
    for span in (1, 7):
        earlier = np.maximum(rows - span, history.starts[history.origins(rows).series])
        moves = (history.targets[rows] - history.targets[earlier]) * history.observed[rows, None]
        for shape in (np.positive, np.abs):
            changes = shape(values[rows]) - shape(values[earlier])
            relevance += ratio(np.sum((changes.T @ moves) ** 2, 1), np.sum(changes**2, 0))
    relevance[: history.schema.past_exog.width] = -1
    return np.isin(np.arange(len(relevance)), np.argsort(-relevance)[:_MOST_IN_DETAIL])


def _divisors(history: History, positive: np.ndarray) -> np.ndarray:
    means = np.add.reduceat(history.regressors, history.starts) / history.lengths[:, None]
    divisors = np.ones((history.schema.n_ids, len(positive)))
    divisors[history.numbers] = np.where(positive & (means > 0), means, 1)
    return divisors
