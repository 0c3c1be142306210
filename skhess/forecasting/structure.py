"""What the calendar and the regressors explain of each series."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from skhess._utils.parallel import map_in_threads
from skhess.forecasting.bayes_ridge import Moments, Prior
from skhess.forecasting.categories import CategoryEffects
from skhess.forecasting.outliers import find_wild, wild_thresholds
from skhess.forecasting.parts import SeriesChange
from skhess.forecasting.regression import Design, Noise, Regression
from skhess.forecasting.regressors import Regressors
from skhess.forecasting.special_days import fit_special_days, special_effects
from skhess.series.features import SPECIAL_DAYS, Timeline, season_name
from skhess.series.filters import blank_mean, fill_forward, or_zero, ratio
from skhess.series.grid import Grid, grids
from skhess.series.history import History, Origins
from skhess.series.holidays import Holidays

_DESIGN_CELLS = 2**15
_CELLS_FOR_PRIOR, _LINES_FOR_PRIOR = 2**16, 100
#: Fitting with less than the noise's full correlation gives slow effects more say. Those are
#: the ones that count many steps ahead.
_SHARE_OF_CORRELATION = 0.8
#: A season is evident if it explains this many noise variances, and one more for each series.
_EVIDENCE = 8
#: Below this share of a series' usual level, the dips of its special days shrink in proportion.
_COLLAPSED = 0.8
LEVEL, NETWORK = "level", "network"
_OWN_NAMES = {LEVEL, NETWORK, SPECIAL_DAYS, "hour", "day", "week", "year"}


class _Lines(NamedTuple):
    """The fit of a grid's lines: their held-out values, and their rows of `Structure`'s fields."""

    fitted: np.ndarray
    coefficients: np.ndarray
    special_days: np.ndarray
    thresholds: np.ndarray
    levels: np.ndarray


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
        cls, history: History, seasons: list[float], holidays: Holidays | None, n_jobs: int | None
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
        timeline, n_lines = structure.timeline(history), len(history.lengths) * history.n_targets
        n_sampled = max(n_lines * _CELLS_FOR_PRIOR // history.targets.size, 1)
        if not history.schema.static:  # each category would need lines of its own
            n_sampled = min(n_sampled, _LINES_FOR_PRIOR)
        sample = list(grids(history, _DESIGN_CELLS, n_sampled))
        problems = [structure._regression(grid, timeline) for grid in sample]
        structure = structure._with_prior(sample, problems, timeline)
        if n_sampled < n_lines:
            structure, explained = structure._fit_series(history, n_jobs)
        else:  # the sample's regressions serve again
            fits = map(partial(structure._fit_grid, timeline), sample, problems)
            structure, explained = structure._with_fits(sample, fits)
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
        if not self.special_days.size:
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
        names, regressors = self.effect_names(history), set(regressor_effects(history))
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

    def effect_names(self, history: History) -> list[str]:
        regressors = dict.fromkeys(regressor_effects(history))
        return [LEVEL, *self.season_names(history), SPECIAL_DAYS, *regressors]

    def season_names(self, history: History) -> dict[str, float]:
        """Return the period of each evident season, by its name."""
        calendar = history.schema.calendar
        return {season_name(calendar, period): period for period in self.evident_seasons}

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
        terms = list(self.regressors.known_terms(grid, timeline, places))
        own = np.concatenate([np.empty((0, *places.shape)), *(columns for _, columns in terms)])
        calendar = timeline.columns
        if places.size < len(timeline):  # lines that lie far apart in time
            used, inverse = np.unique(places, return_inverse=True)
            calendar, places = calendar[:, used], inverse.reshape(places.shape)
        effects = [*(effect for effect, _ in timeline.terms), *(names[k] for k, _ in terms)]
        sizes = [len(columns) for _, columns in [*timeline.terms, *terms]]
        return Design(calendar, places, own.swapaxes(0, 1), effects, sizes)

    def _regression(self, grid: Grid, timeline: Timeline) -> Regression:
        """Weights halve over five cycles, or over a quarter of a line's values."""
        memory = np.maximum(5 * max(self.seasons, default=8), grid.seen.sum(1) / 4)
        design = self._design(grid, timeline)
        return Regression(grid.observed(), design, self.noise.half_life, memory)

    def _with_prior(
        self, sample: list[Grid], problems: list[Regression], timeline: Timeline
    ) -> Self:
        """Learn the noise and the prior, which all series share."""
        design = problems[0].design
        if not design.sizes:
            return self
        groups = np.repeat(np.arange(len(design.sizes) + 1), [*design.sizes, 1])

        def blocks_under(noise: Noise) -> list[Moments]:
            each = [problem.block_moments(noise.correlation) for problem in problems]
            return [Moments.join(list(parts)) for parts in zip(*each, strict=True)]

        prior = Prior.rough(blocks_under(self.noise), groups)
        residuals = [
            problem.drop_wild(problem.first_fit(self.noise.correlation, prior))
            for problem in problems
        ]
        noise = Noise.fit(residuals, self.noise.half_life)
        blocks = blocks_under(noise)
        prior, moments = Prior.fit(blocks, groups), Moments.total(blocks)

        effects = np.array([*design.effects, ""])[groups]
        explained = prior.explained(moments, [effects == name for name in timeline.phases])
        evident = [
            period
            for (period, _), squares in zip(timeline.phases.values(), explained, strict=True)
            if squares > _EVIDENCE + len(moments.count)
        ]
        if noise.correlation:
            noise = replace(noise, correlation=_SHARE_OF_CORRELATION * noise.correlation)
            blocks = blocks_under(noise)
            prior, moments = Prior.fit(blocks, groups), Moments.total(blocks)
        structure = replace(self, noise=noise, prior=prior, evident_seasons=evident)
        if not (static := sample[0].history.schema.static):
            return structure
        old = np.concatenate([~self._is_young(grid) for grid in sample])
        numbers = np.concatenate([grid.key[0] for grid in sample])[old]
        departures = prior.coefficients(moments)[old] - prior.mean
        return replace(structure, categories=CategoryEffects.fit(departures, static, numbers))

    def _is_young(self, grid: Grid) -> np.ndarray:
        """Mark the lines that have not yet been through the longest season."""
        return grid.seen.sum(1) < max([26, *self.seasons])

    def _fit_series(self, history: History, n_jobs: int | None = None) -> tuple[Self, np.ndarray]:
        all_grids = list(grids(history, _DESIGN_CELLS))
        fits = map_in_threads(partial(self._fit_grid, self.timeline(history)), all_grids, n_jobs)
        return self._with_fits(all_grids, fits)

    def _fit_grid(
        self, timeline: Timeline, grid: Grid, problem: Regression | None = None
    ) -> _Lines:
        schema, values = grid.history.schema, grid.observed()
        coefficients = special_days = np.empty((len(values), 0))
        fitted = np.zeros_like(values)
        if self.prior is not None:
            offsets = self.categories.at(schema.static, grid.key[0], len(self.prior.groups))
            young = self._is_young(grid)[:, None]
            # A new item that has sold nothing has no size to which shared effects could apply.
            unsold = young & ~or_zero(values).any(1, keepdims=True)
            prior = replace(self.prior, mean=~unsold * (self.prior.mean + young * offsets))
            problem = problem or self._regression(grid, timeline)
            coefficients, fitted = problem.solve(self.noise.correlation, prior)
        if schema.calendar.step_days <= 1 and self.seasons:
            places = _places(grid, timeline)
            special_days, effects = fit_special_days(values - fitted, timeline, places)
            fitted += effects
        residuals = values - fitted
        levels = np.where((values < 0).any(1), 0, blank_mean(residuals, 1))
        return _Lines(
            fitted, coefficients, special_days, wild_thresholds(values, residuals), levels
        )

    def _with_fits(self, all_grids: list[Grid], fits: Iterable[_Lines]) -> tuple[Self, np.ndarray]:
        """Return the structure with each series' parameters, and what they explain."""
        history = all_grids[0].history
        shape, explained = (history.schema.n_ids, history.n_targets), np.zeros_like(history.targets)
        tables: dict[str, Any] = {}
        for grid, fit in zip(all_grids, fits, strict=True):
            parameters = fit._asdict()
            grid.put(explained, parameters.pop("fitted"))
            for name, values in parameters.items():
                if name not in tables:
                    tables[name] = np.zeros((*shape, *values.shape[1:]), values.dtype)
                tables[name][grid.key] = values
        return replace(self, **tables), explained


def regressor_effects(history: History) -> list[str]:
    """Name the effect of each known regressor's columns."""
    names = history.schema.exog.sources
    return [f"{name} (regressor)" if name in _OWN_NAMES else name for name in names]


def _places(grid: Grid, timeline: Timeline) -> np.ndarray:
    """Return each slot's place on the timeline."""
    history = grid.history
    return grid.filled_rows + (history.ends - history.stops - timeline.first)[grid.series, None]
