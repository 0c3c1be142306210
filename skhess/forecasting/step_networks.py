"""Networks that give the quantiles of any step directly, from the state at the origin."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skhess._utils.sampling import chunks
from skhess.forecasting.attributes import Attributes
from skhess.forecasting.combination import interpolation
from skhess.forecasting.parts import SeriesChange
from skhess.forecasting.regressors import Regressors
from skhess.forecasting.state import Filters, State
from skhess.forecasting.step_rows import RowReader, Rows
from skhess.network.losses import QuantileLoss
from skhess.regressor.predictor import Predictor
from skhess.series.features import Timeline
from skhess.series.filters import or_zero, ratio
from skhess.series.grid import grids
from skhess.series.history import History, Origins
from skhess.series.holidays import Holidays

LEVELS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.99)
_ROWS_AT_ONCE = 2**14
#: Spreads are learned from few episodes, so the networks' log stretches are shrunk by this.
_TRUST_IN_SPREAD = 0.75


@dataclass(frozen=True)
class StepInputs:
    """Turns a history into the networks' rows."""

    filters: Filters
    regressors: Regressors
    attributes: Attributes
    seasons: list[float]
    holidays: Holidays | None
    #: Steps, from 1 to the farthest trained for.
    knots: np.ndarray
    #: The baseline's mean error at each knot, over the series' scale.
    sizes: np.ndarray

    def rows(
        self, history: History, origins: Origins, steps: np.ndarray
    ) -> Iterator[tuple[tuple[np.ndarray, ...], Rows]]:
        """Yield rows for (origins, steps) steps, with their index in (origins, steps, targets)."""
        span = int(history.firsts.min()), int(history.ends.max())
        timeline = Timeline(history.schema.calendar, *span, self.seasons, self.holidays)
        for grid in grids(history):
            origin, line = grid.lines_of(origins.series)
            if not len(origin):
                continue
            state = State(grid, self.filters, self.regressors, timeline)
            for part in chunks(len(origin) * steps.shape[1], _ROWS_AT_ONCE):
                pair, step = np.divmod(np.arange(part.start, part.stop), steps.shape[1])
                rows = origins.rows[origin[pair]]
                targets = rows + steps[origin[pair], step] - 1
                targets = np.minimum(targets, history.stops[origins.series[origin[pair]]] - 1)
                index = origin[pair], step, grid.targets[line[pair]]
                found = RowReader(state, line[pair], rows, targets).read()
                found.conditions.update(self.attributes.columns(grid.key[0][line[pair]]))
                yield index, found

    def table(self, history: History, origins: Origins, n_steps: int) -> Rows:
        """Return the rows of all steps, in order of origin, step and target."""
        steps = np.tile(np.arange(1, n_steps + 1), (len(origins.rows), 1))
        indexes, parts = zip(*self.rows(history, origins, steps), strict=True)
        places = [np.ravel_multi_index(each, (*steps.shape, history.n_targets)) for each in indexes]
        return Rows.join(parts).take(np.argsort(np.concatenate(places)))

    def unit(self, rows: Rows) -> np.ndarray:
        """Return the size of the baseline's error."""
        return rows.scale * (self.sizes @ interpolation(rows.steps, self.knots))

    def columns(self, rows: Rows) -> dict[str, np.ndarray]:
        changes = or_zero(ratio(np.array(list(rows.changes.values())), self.unit(rows)))
        changes = 2 * np.arcsinh(changes / 2)  # linear when small, and logarithmic when large
        code = interpolation(rows.steps, self.knots)
        return (
            dict(zip(rows.changes, changes, strict=True))
            | {f"step near {knot:g}": row for knot, row in zip(self.knots, code, strict=True)}
            | rows.conditions
        )

    def growth(self, steps: np.ndarray) -> np.ndarray:
        """Return how errors grow past the last knot: as they did before it, at most linearly."""
        rise = np.log((self.sizes[-1] + 1e-300) / (self.sizes[-2] + 1e-300))
        power = np.clip(rise / np.log(self.knots[-1] / self.knots[-2]), 0, 0.75)
        return np.maximum(steps / self.knots[-1], 1) ** power


@dataclass(frozen=True)
class StepNetworks:
    """Gives a baseline from the state, plus the quantiles of its error."""

    inputs: StepInputs
    predictor: Predictor
    #: Of the `QuantileLoss`.
    gaps: tuple[float, ...]

    @property
    def context(self) -> int:
        return max(4096, 12 * max(self.inputs.filters.periods, default=0))

    def update(self, change: SeriesChange) -> Self:
        regressors = self.inputs.regressors.update(change)
        attributes = self.inputs.attributes.update(change)
        inputs = replace(self.inputs, regressors=regressors, attributes=attributes)
        return replace(self, inputs=inputs)

    def paths(self, history: History, origins: Origins, steps: np.ndarray) -> np.ndarray:
        shape = len(origins.rows), len(steps)
        paths = np.empty((*shape, history.n_targets, 1 + len(LEVELS)))
        for index, rows in self.inputs.rows(history, origins, np.broadcast_to(steps, shape)):
            paths[index] = self.values(rows)
        return paths

    def values(self, rows: Rows) -> np.ndarray:
        """Return each row's median, and then its quantiles."""
        X = np.array(list(self.inputs.columns(rows).values())).T
        outputs = self.predictor.predict(X)
        outputs[:, 1:] *= _TRUST_IN_SPREAD
        median = outputs[:, :1]
        offsets = QuantileLoss(LEVELS, self.gaps).quantiles(outputs) - median
        offsets *= self.inputs.growth(rows.steps)[:, None]
        unit = self.inputs.unit(rows)[:, None]
        return rows.baseline[:, None] + unit * np.hstack([median, median + offsets])
