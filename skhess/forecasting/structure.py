"""What the calendar and the regressors explain of each series."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from skhess.forecasting.bayes_ridge import Moments, Prior
from skhess.forecasting.categories import CategoryEffects
from skhess.forecasting.outliers import find_wild, wild_thresholds
from skhess.forecasting.parts import SeriesChange
from skhess.forecasting.regression import Design, Noise, Regression
from skhess.forecasting.regressors import Regressors
from skhess.forecasting.special_days import N_SLOTS, fit_special_days, special_effects
from skhess.series.features import SPECIAL_DAYS, Timeline
from skhess.series.filters import fill_forward, or_zero, ratio
from skhess.series.grid import Grid, grids
from skhess.series.history import History, Origins
from skhess.series.holidays import Holidays

_DESIGN_CELLS = 2**15
_CELLS_FOR_PRIOR = 2**16
#: Fitting with less than the noise's full correlation gives slow effects more say. Those are
#: the ones that count many steps ahead.
_SHARE_OF_CORRELATION = 0.8
#: A season is evident if it explains this many noise variances, and one more for each series.
_EVIDENCE = 8
#: Below this share of a series' usual level, the dips of its special days shrink in proportion.
_COLLAPSED = 0.8
LEVEL, NETWORK = "level", "network"
_OWN_NAMES = {LEVEL, NETWORK, SPECIAL_DAYS, "hour", "day", "week", "year"}


@dataclass(frozen=True)
class Structure:
    """Subtracts each series' seasons, special days and regressors, and replaces wild values."""

    seasons: list[float]
    #: Those of them that the data bear out.
    evident_seasons: list[float]
    holidays: Holidays | None
    regressors: Regressors
    noise: Noise
    #: None where there are no columns.
    prior: Prior | None
    categories: CategoryEffects
    #: (ids, targets, columns)
    coefficients: np.ndarray
    #: (ids, targets, slots), with no slots where steps are longer than a day.
    special_days: np.ndarray
    #: (ids, targets): the jump beyond which a value is wild.
    thresholds: np.ndarray
    #: (ids, targets): the mean residual; 0 for a series with negative values.
    levels: np.ndarray

    @classmethod
    def fit(
        cls, history: History, seasons: list[float], holidays: Holidays | None
    ) -> tuple[Self, History]:
        """Also return the transformed history, with each block's values from the other blocks."""
        longest = max(seasons, default=8)
        is_year = round(longest) == history.schema.calendar.cycles.get("year")
        noise = Noise(max(2, longest / 6 if is_year else longest), correlation=0.5)
        empty = np.empty(0)
        structure = cls(
            seasons,
            [],
            holidays,
            Regressors.fit(history),
            noise,
            None,
            CategoryEffects({}),
            *[empty] * 4,
        )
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
            levels=change.carry(self.levels, lambda _: fitted().levels),
        )

    def apply(self, history: History) -> History:
        timeline, explained = self.timeline(history), np.zeros_like(history.targets)
        for grid in grids(history, _DESIGN_CELLS):
            values = self._design(grid, timeline).times(self.coefficients[grid.key])
            grid.put(explained, values + self._special_effects(grid, timeline))
        return self._subtract(history, explained)

    def invert(
        self, paths: np.ndarray, history: History, origins: Origins, steps: np.ndarray
    ) -> np.ndarray:
        restored = paths + history.explained[origins.rows_at(steps), :, None]
        numbers = history.numbers[origins.series]
        if not self.special_days[np.unique(numbers)].any():
            return restored
        # After a collapse, a special day's full dip would take a series through zero.
        positions = history.positions(origins)[:, None] + steps - 1
        first, calendar = positions.min(), history.schema.calendar
        days = Timeline(calendar, first, positions.max() + 1, []).days[positions - first]
        key = numbers[:, None, None], np.arange(history.n_targets)
        dips = np.minimum(special_effects(self.special_days, key, days[..., None]), 0)
        usual = _COLLAPSED * self.levels[numbers][:, None, :, None]
        return restored - dips[..., None] * ratio(usual - paths, usual).clip(0, 1)

    def components(self, history: History) -> dict[str, np.ndarray]:
        """Split what `apply` subtracts into (rows, targets) effects, by name.

        Regressors count from their typical values. What is left is under LEVEL.
        """
        timeline, typical = self.timeline(history), self.regressors.typical_history(history)
        seasons = [name for name, (n, _) in timeline.phases.items() if n in self.evident_seasons]
        regressors = list(dict.fromkeys(regressor_effects(history)))
        names = [LEVEL, *seasons, SPECIAL_DAYS, *regressors]
        parts = {name: np.zeros_like(history.targets) for name in names}
        for grid in grids(history, _DESIGN_CELLS):
            design, coefficients = self._design(grid, timeline), self.coefficients[grid.key]
            reference = self._design(replace(grid, history=typical), timeline)
            effects = np.repeat(design.effects, design.sizes)
            found = {name: design.times(coefficients * (effects == name)) for name in names}
            for name in regressors:
                found[name] -= reference.times(coefficients * (effects == name))
            found[LEVEL] = design.times(coefficients) - sum(found.values())
            found[SPECIAL_DAYS] += self._special_effects(grid, timeline)
            for name, values in found.items():
                grid.put(parts[name], values)
        return parts

    def timeline(self, history: History) -> Timeline:
        span = int(history.firsts.min()), int(history.ends.max())
        return Timeline(history.schema.calendar, *span, self.seasons, self.holidays)

    def _special_effects(self, grid: Grid, timeline: Timeline) -> np.ndarray | float:
        if not self.special_days.size:
            return 0.0
        numbers, targets = grid.key
        days = timeline.days[_places(grid, timeline)]
        return special_effects(self.special_days, (numbers[:, None], targets[:, None]), days)

    def _subtract(self, history: History, explained: np.ndarray) -> History:
        residuals = history.targets - explained
        for grid in grids(history):
            own = np.where(grid.seen, grid.take(residuals), np.nan)
            wild, expected = find_wild(own, self.thresholds[grid.key])
            grid.put(residuals, fill_forward(np.where(wild, expected, own)))
        return replace(history.with_targets(residuals), removed=explained)

    def _design(self, grid: Grid, timeline: Timeline) -> Design:
        places, names = _places(grid, timeline), regressor_effects(grid.history)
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
        timeline, all_grids = self.timeline(sample), list(grids(sample, _DESIGN_CELLS))
        problems = [
            Regression(grid.observed(), self._design(grid, timeline), self._memory(grid))
            for grid in all_grids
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
            blocks = by_block(moments_under(noise))
            prior = Prior.fit(blocks, groups)
        old = np.concatenate([~self._is_young(grid) for grid in all_grids])
        numbers = np.concatenate([grid.key[0] for grid in all_grids])[old]
        departures = prior.coefficients(Moments.total(blocks))[old] - prior.mean
        categories = CategoryEffects.fit(departures, sample.schema.static, numbers)
        return replace(
            self, noise=noise, prior=prior, categories=categories, evident_seasons=evident
        )

    def _is_young(self, grid: Grid) -> np.ndarray:
        """Mark the lines that have not yet been through the longest season."""
        return grid.seen.sum(1) < max([26, *self.seasons])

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
        levels = np.zeros(shape)
        for grid in grids(history, _DESIGN_CELLS):
            values = grid.observed()
            fitted = np.zeros_like(values)
            if self.prior is not None:
                problem = Regression(values, self._design(grid, timeline), self._memory(grid))
                offsets = self.categories.at(history.schema.static, grid.key[0], n_columns + 1)
                young = self._is_young(grid)[:, None]
                # A new item that has sold nothing has no size to which shared effects could apply.
                unsold = young & ~or_zero(values).any(1, keepdims=True)
                prior = replace(self.prior, mean=~unsold * (self.prior.mean + young * offsets))
                coefficients[grid.key], fitted = problem.solve(self.noise, prior)
            if has_days:
                places = _places(grid, timeline)
                special_days[grid.key], effects = fit_special_days(
                    values - fitted, timeline, places
                )
                fitted += effects
            thresholds[grid.key] = wild_thresholds(values, values - fitted)
            level = ratio(or_zero(values - fitted).sum(1), grid.seen.sum(1))
            levels[grid.key] = np.where((values < 0).any(1), 0, level)
            grid.put(explained, fitted)
        fitted_self = replace(
            self,
            coefficients=coefficients,
            special_days=special_days,
            thresholds=thresholds,
            levels=levels,
        )
        return fitted_self, explained


def regressor_effects(history: History) -> list[str]:
    """Name the effect of each known regressor's columns."""
    names = history.schema.exog.sources
    return [f"{name} (regressor)" if name in _OWN_NAMES else name for name in names]


def _places(grid: Grid, timeline: Timeline) -> np.ndarray:
    """Return each slot's place on the timeline."""
    history = grid.history
    return grid.filled_rows + (history.ends - history.stops - timeline.first)[grid.series, None]
