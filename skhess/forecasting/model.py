"""The object through which every forecast is made."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skhess._utils.arguments import integer
from skhess._utils.limits import MAX_FORECAST_STEPS, require_memory
from skhess._utils.sampling import chunks
from skhess.forecasting.bounds import Bounds
from skhess.forecasting.combination import Combination
from skhess.forecasting.parts import Distribution, Member, SeriesChange, Transform
from skhess.forecasting.untransformed import Untransformed
from skhess.forecasting.window_member import WindowMember
from skhess.series.history import History, Origins
from skhess.series.reading import read_future, require_future
from skhess.series.selection import chosen_series, without_ended
from skhess.series.tables import as_indexed

_STEPS_AT_ONCE, _VALUES_AT_ONCE = 2**14, 2**17


class Forecasts(NamedTuple):
    """Forecasts in the data's own units."""

    #: (origins, steps, targets)
    point: np.ndarray
    #: (origins, steps, targets, levels); None if no levels were asked for.
    quantiles: np.ndarray | None


class Request(NamedTuple):
    """Steps to forecast from origins, which have any future regressors after them."""

    history: History
    origins: Origins
    steps: int

    def labels(self) -> pd.Index:
        history, origins, steps = self
        positions = (history.positions(origins)[:, None] + np.arange(steps)).ravel()
        return history.schema.index(np.repeat(history.numbers[origins.series], steps), positions)


def check_steps(steps: int) -> int:
    return integer("steps", steps, most=MAX_FORECAST_STEPS)


def require_room(history: History, n_origins: int, steps: int, levels: np.ndarray | None) -> None:
    n_levels = 0 if levels is None else len(levels)
    require_memory(
        n_origins * steps * (64 * history.values.shape[1] + 24 * n_levels * history.n_targets),
        f"Forecasting {steps:,} steps from {n_origins:,} origins, with {n_levels:,} quantiles,",
        "Ask for fewer steps or quantiles",
    )


@dataclass(frozen=True)
class ForecastModel:
    """Transforms, members, their combination and a predictive distribution."""

    #: The end of each series, as far back as the parts read.
    tail: History
    transforms: list[Transform]
    members: dict[str, Member]
    combination: Combination
    distribution: Distribution
    #: The steps that it was trained to forecast at once.
    horizon: int
    seasons: list[float]
    bounds: Bounds

    @property
    def window_member(self) -> WindowMember | None:
        member = self.members.get("windows")
        member = member.member if isinstance(member, Untransformed) else member
        return member if isinstance(member, WindowMember) else None

    @property
    def context(self) -> int:
        parts: list[Member | Distribution] = [*self.members.values(), self.distribution]
        return max(part.context for part in parts)

    def moved_to(self, history: History) -> Self:
        """Return the model that forecasts from the end of a history of the same series."""
        return replace(self, tail=history.tail(self.context))

    def extended_to(self, history: History) -> Self:
        """The same, for a history that may have further series after the known ones."""
        numbers = np.arange(history.schema.n_ids)
        sources = np.where(numbers < self.tail.schema.n_ids, numbers, -1)
        model = self if sources[-1] >= 0 else self.for_series(SeriesChange.of(history, sources))
        return model.moved_to(history)

    def for_series(self, change: SeriesChange) -> Self:
        """Return the model for other series. Shared parameters stay as they are."""
        transforms, bounds = [], self.bounds.update(change)
        for transform in self.transforms:
            transforms.append(transform.update(change))
            if len(change.new.numbers):
                change = replace(change, new=transforms[-1].apply(change.new))
        members = {name: member.update(change) for name, member in self.members.items()}
        distribution = self.distribution.update(change)
        return replace(
            self, transforms=transforms, members=members, distribution=distribution, bounds=bounds
        )

    def predict(
        self, history: History, origins: Origins, n_steps: int, levels: np.ndarray | None = None
    ) -> Forecasts:
        """Forecast from any origins of a history, with no use of the targets after each."""
        require_room(history, len(origins.rows), n_steps, levels)
        parts = _batches(history, origins, n_steps)
        if len(parts) == 1:
            return self._predict(history, origins, n_steps, levels)
        each = [self._predict(history, origins.take(part), n_steps, levels) for part in parts]
        order = np.argsort(np.concatenate(parts))
        points, quantiles = zip(*each, strict=True)
        return Forecasts(
            np.concatenate(points)[order],
            None if levels is None else np.concatenate(quantiles)[order],
        )

    def _predict(
        self, history: History, origins: Origins, n_steps: int, levels: np.ndarray | None
    ) -> Forecasts:
        steps = np.arange(1, n_steps + 1)
        if self.transforms:  # they work on whole rows, up to the last step
            history, origins = history.around(origins, self.context, n_steps)
        floor, are_counts = self.bounds.at(history, origins)
        for transform in self.transforms:
            history = transform.apply(history)

        def invert(paths: np.ndarray) -> np.ndarray:
            for transform in reversed(self.transforms):
                paths = transform.invert(paths, history, origins, steps)
            return paths.clip(floor, self.bounds.high)

        each = [member.paths(history, origins, steps) for member in self.members.values()]
        if len(each) == 1:
            _require_finite(each[0])
        paths = self.combination.combine(each, steps)
        point = self.distribution.point(paths, history, origins, invert)
        if levels is None:
            return Forecasts(point, None)
        quantiles = invert(self.distribution.quantiles(paths, history, origins, levels))
        return Forecasts(point, np.where(are_counts, quantiles.round(), quantiles))

    def request(self, steps: int, exog: Any, series: Any = None) -> Request:
        """Return what it takes to forecast from the end of each series, or of some."""
        steps, history = check_steps(steps), chosen_series(self.tail, series)
        require_room(history, len(history.lengths), steps, None)
        if exog is None and not history.schema.exog.categories:
            return Request(history, history.latest, steps)
        block = 1 if self.window_member is None else self.window_member.horizon
        exog = as_indexed(exog, history.schema)
        future = read_future(history, exog, steps, block * ceil(steps / block))
        if series is None:
            history, future = without_ended(history, future, steps)
        future = require_future(history, future, steps)
        history = history.with_future(future)
        return Request(
            history, Origins(history.latest.series, history.stops - future.shape[1]), steps
        )


def _batches(history: History, origins: Origins, n_steps: int) -> list[np.ndarray]:
    """Split origins into those that are near in time, and few enough to forecast at once."""
    positions = history.positions(origins)
    eras = (positions - positions.min()) // _STEPS_AT_ONCE
    size = _VALUES_AT_ONCE // (n_steps * history.n_targets)
    if not eras.any() and len(eras) <= size:
        return [np.arange(len(eras))]
    order = np.lexsort((origins.rows, eras))
    by_era = np.split(order, np.flatnonzero(np.diff(eras[order])) + 1)
    return [era[part] for era in by_era for part in chunks(len(era), size)]


def _require_finite(paths: np.ndarray) -> np.ndarray:
    finite = np.isfinite(paths).all((0, 2, 3))
    if not finite.all():
        raise ValueError(
            f"The forecast overflows at step {finite.argmin() + 1}: fed its own forecasts, the "
            "model explodes. Ask for fewer steps, or fit with a longer horizon."
        )
    return paths
