"""The object through which every forecast is made."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil
from typing import Any, Self

import numpy as np

from skhess._utils.arguments import integer
from skhess._utils.limits import MAX_FORECAST_STEPS, require_memory
from skhess._utils.parallel import map_in_threads
from skhess._utils.sampling import chunks
from skhess.forecasting.bounds import Bounds
from skhess.forecasting.combination import Combination
from skhess.forecasting.parts import Distribution, Member, SeriesChange, Transform
from skhess.forecasting.prediction import Prediction, Request
from skhess.forecasting.untransformed import Untransformed
from skhess.forecasting.window_member import WindowMember
from skhess.series.history import History, Origins
from skhess.series.reading import read_future, require_future
from skhess.series.selection import chosen_series, without_ended
from skhess.series.tables import as_indexed

_STEPS_AT_ONCE, _VALUES_AT_ONCE = 2**14, 2**15

#: Gives an array with a row for each origin.
Reader = Callable[[Prediction], np.ndarray]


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
    #: The workers that share a large forecast.
    n_jobs: int | None = None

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

    def averaged_with(self, others: list[Self]) -> Self:
        """Add the members of models that have the same transforms."""
        members, steps = dict(self.members), self.combination.steps
        for number, other in enumerate(others, 2):
            members |= {f"{name} {number}": member for name, member in other.members.items()}
        weights = [each.combination.at(steps) / (1 + len(others)) for each in [self, *others]]
        return replace(self, members=members, combination=Combination(steps, np.vstack(weights)))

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

    def point(self, request: Request) -> np.ndarray:
        return self.read(request, Prediction.point)

    def quantiles(self, request: Request, levels: np.ndarray) -> np.ndarray:
        return self.read(request, partial(Prediction.quantiles, levels=levels), levels)

    def point_and_quantiles(self, request: Request, levels: np.ndarray | None) -> np.ndarray:
        return self.read(request, partial(Prediction.point_and_quantiles, levels=levels), levels)

    def read(
        self, request: Request, reader: Reader, levels: np.ndarray | None = None
    ) -> np.ndarray:
        """Forecast from any origins of a history, with no use of the targets after each."""
        history, origins, n_steps = request
        require_room(history, len(origins.rows), n_steps, levels)
        parts = _batches(history, origins, n_steps)
        if len(parts) == 1:
            return reader(self.predict(request))
        each = map_in_threads(partial(self._read_part, request, reader), parts, self.n_jobs)
        return np.concatenate(list(each))[np.argsort(np.concatenate(parts))]

    def _read_part(self, request: Request, reader: Reader, part: np.ndarray) -> np.ndarray:
        return reader(self._predict(request._replace(origins=request.origins.take(part))))

    def predict(self, request: Request) -> Prediction:
        """Keep the latest paths, since a forecast and its intervals are asked for in turn."""
        if not self.transforms:  # a rolled regressor may be the user's, and have changed
            return self._predict(request)
        for earlier, prediction in self._latest[:]:
            if earlier.equals(request):
                return prediction
        prediction = self._predict(request)
        self._latest[:] = [(request, prediction)]
        return prediction

    @cached_property
    def _latest(self) -> list[tuple[Request, Prediction]]:
        return []

    def _predict(self, request: Request) -> Prediction:
        history, origins, n_steps = request
        if self.transforms:  # they work on whole rows, up to the last step
            history, origins = history.around(origins, self.context, n_steps)
        bounds = *self.bounds.at(history, origins), self.bounds.high
        for transform in self.transforms:
            history = transform.apply(history)
        steps = np.arange(1, n_steps + 1)
        each = [member.paths(history, origins, steps) for member in self.members.values()]
        if len(each) == 1:
            _require_finite(each[0])
        paths = self.combination.combine(each, steps)
        transformed = Request(history, origins, n_steps)
        return Prediction(transformed, paths, self.transforms, self.distribution, *bounds)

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
