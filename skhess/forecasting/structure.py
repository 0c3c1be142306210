"""What the calendar and the regressors explain of each series."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from skhess.forecasting.bayes_ridge import Moments, Prior
from skhess.forecasting.outliers import find_wild, wild_thresholds
from skhess.forecasting.parts import SeriesChange
from skhess.forecasting.regression import Design, Noise, Regression
from skhess.forecasting.regressors import Regressors
from skhess.forecasting.special_days import N_SLOTS, fit_special_days, special_effects
from skhess.series.features import Timeline
from skhess.series.filters import fill_forward
from skhess.series.grid import Grid, grids
from skhess.series.history import History, Origins

_DESIGN_CELLS = 2**15
_CELLS_FOR_PRIOR = 2**16
#: Fitting with less than the noise's full correlation gives slow effects more say. Those are
#: the ones that count many steps ahead.
_SHARE_OF_CORRELATION = 0.8
#: A season is evident if it explains this many noise variances, and one more for each series.
_EVIDENCE = 8


@dataclass(frozen=True)
class Structure:
    """Subtracts each series' seasons, special days and regressors, and replaces wild values."""

    seasons: list[float]
    #: Those of them that the data bear out.
    evident_seasons: list[float]
    regressors: Regressors
    noise: Noise
    #: None where there are no columns.
    prior: Prior | None
    #: (ids, targets, columns)
    coefficients: np.ndarray
    #: (ids, targets, slots), with no slots where steps are longer than a day.
    special_days: np.ndarray
    #: (ids, targets): the jump beyond which a value is wild.
    thresholds: np.ndarray

    @classmethod
    def fit(cls, history: History, seasons: list[float]) -> tuple[Self, History]:
        """Also return the transformed history, with each block's values from the other blocks."""
        longest = max(seasons, default=8)
        is_year = round(longest) == history.schema.calendar.cycles.get("year")
        noise = Noise(max(2, longest / 6 if is_year else longest), correlation=0.5)
        empty = np.empty(0)
        structure = cls(seasons, [], Regressors.fit(history), noise, None, empty, empty, empty)
        structure = structure._with_prior(history.sample(_CELLS_FOR_PRIOR))
        structure, explained = structure._fit_series(history)
        return structure, structure._subtract(history, explained)

    def update(self, change: SeriesChange) -> Self:
        moved = replace(self, regressors=self.regressors.update(change))
        fitted = cache(lambda: moved._fit_series(change.new)[0])
        return replace(
            moved,
            coefficients=change.carry(self.coefficients, lambda _: fitted().coefficients),
            special_days=change.carry(self.special_days, lambda _: fitted().special_days),
            thresholds=change.carry(self.thresholds, lambda _: fitted().thresholds),
        )

    def apply(self, history: History) -> History:
        timeline, explained = self.timeline(history), np.zeros_like(history.targets)
        for grid in grids(history, _DESIGN_CELLS):
            values = self._design(grid, timeline).times(self.coefficients[grid.key])
            if self.special_days.size:
                places = _places(grid, timeline)
                values += special_effects(self.special_days[grid.key], timeline, places)
            grid.put(explained, values)
        return self._subtract(history, explained)

    def invert(
        self, paths: np.ndarray, history: History, origins: Origins, steps: np.ndarray
    ) -> np.ndarray:
        return paths + history.explained[origins.rows_at(steps), :, None]

    def timeline(self, history: History) -> Timeline:
        span = int(history.firsts.min()), int(history.ends.max())
        return Timeline(history.schema.calendar, *span, self.seasons)

    def _subtract(self, history: History, explained: np.ndarray) -> History:
        residuals = history.targets - explained
        for grid in grids(history):
            own = np.where(grid.seen, grid.take(residuals), np.nan)
            wild, expected = find_wild(own, self.thresholds[grid.key])
            grid.put(residuals, fill_forward(np.where(wild, expected, own)))
        return replace(history.with_targets(residuals), removed=explained)

    def _design(self, grid: Grid, timeline: Timeline) -> Design:
        places, names = _places(grid, timeline), grid.history.schema.exog.sources
        whole = len(places) == 1 and np.array_equal(places[0], np.arange(len(timeline)))
        terms = [
            (effect, columns[:, None] if whole else np.take(columns, places, axis=1))
            for effect, columns in timeline.terms
        ]
        for number, columns in self.regressors.known_terms(grid, timeline, places):
            terms.append((names[number], columns))
        columns = np.concatenate([np.empty((0, *places.shape)), *(each for _, each in terms)])
        return Design(columns, [name for name, _ in terms], [len(each) for _, each in terms])

    def _with_prior(self, sample: History) -> Self:
        """Learn the noise and the prior, which all series share."""
        timeline = self.timeline(sample)
        problems = [
            Regression(grid.observed(), self._design(grid, timeline), self._memory(grid))
            for grid in grids(sample, _DESIGN_CELLS)
        ]
        sizes = problems[0].design.sizes
        if not sizes:
            return self
        groups = np.repeat(np.arange(len(sizes) + 1), [*sizes, 1])

        def moments_under(noise: Noise) -> list[list[Moments]]:
            return [problem.block_moments(noise) for problem in problems]

        def by_block(each: list[list[Moments]]) -> list[Moments]:
            return [Moments.join(list(parts)) for parts in zip(*each, strict=True)]

        each = moments_under(self.noise)
        prior = Prior.fit(by_block(each), groups)
        residuals = [
            problem.drop_wild(prior.coefficients(Moments.total(parts)))
            for problem, parts in zip(problems, each, strict=True)
        ]
        noise = Noise.fit(residuals, self.noise.half_life)
        blocks = by_block(moments_under(noise))
        prior, moments = Prior.fit(blocks, groups), Moments.total(blocks)
        effects = np.repeat([*problems[0].design.effects, ""], [*sizes, 1])
        evident = [
            period
            for name, (period, _) in timeline.phases.items()
            if prior.explained(moments, effects == name) > _EVIDENCE + len(moments.count)
        ]
        if noise.correlation:
            noise = replace(noise, correlation=_SHARE_OF_CORRELATION * noise.correlation)
            prior = Prior.fit(by_block(moments_under(noise)), groups)
        return replace(self, noise=noise, prior=prior, evident_seasons=evident)

    def _memory(self, grid: Grid) -> np.ndarray:
        """Return the half-life of each line's weights: five cycles, or a quarter of its values."""
        return np.maximum(5 * max(self.seasons, default=8), grid.seen.sum(1) / 4)

    def _fit_series(self, history: History) -> tuple[Self, np.ndarray]:
        timeline, explained = self.timeline(history), np.zeros_like(history.targets)
        shape = history.schema.n_ids, history.n_targets
        n_columns = 0 if self.prior is None else len(self.prior.groups) - 1
        has_days = history.schema.calendar.step_days <= 1 and bool(self.seasons)
        coefficients = np.zeros((*shape, n_columns))
        special_days, thresholds = np.zeros((*shape, N_SLOTS * has_days)), np.full(shape, np.inf)
        for grid in grids(history, _DESIGN_CELLS):
            values = grid.observed()
            fitted = np.zeros_like(values)
            if self.prior is not None:
                problem = Regression(values, self._design(grid, timeline), self._memory(grid))
                coefficients[grid.key], fitted = problem.solve(self.noise, self.prior)
            if has_days:
                places = _places(grid, timeline)
                special_days[grid.key], effects = fit_special_days(
                    values - fitted, timeline, places
                )
                fitted += effects
            thresholds[grid.key] = wild_thresholds(values, values - fitted)
            grid.put(explained, fitted)
        fitted_self = replace(
            self, coefficients=coefficients, special_days=special_days, thresholds=thresholds
        )
        return fitted_self, explained


def _places(grid: Grid, timeline: Timeline) -> np.ndarray:
    """Return each slot's place on the timeline."""
    history = grid.history
    return grid.filled_rows + (history.ends - history.stops - timeline.first)[grid.series, None]
