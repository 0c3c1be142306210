"""The object through which every forecast is made."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skhess._utils.arguments import integer
from skhess._utils.limits import MAX_FORECAST_STEPS, require_memory
from skhess.forecasting.combination import Combination
from skhess.forecasting.parts import Distribution, Member, SeriesChange, Transform
from skhess.forecasting.window_member import WindowMember
from skhess.series.history import History, Origins
from skhess.series.reading import extend_history, read_future


class Forecasts(NamedTuple):
    """Forecasts in the data's own units."""

    #: (origins, steps, targets)
    point: np.ndarray
    #: (origins, steps, targets, levels); None if no levels were asked for.
    quantiles: np.ndarray | None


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
    seasons: list[int]

    @property
    def window_member(self) -> WindowMember | None:
        member = self.members.get("windows")
        return member if isinstance(member, WindowMember) else None

    def moved_to(self, history: History) -> Self:
        """Return the model that forecasts from the end of a history of the same series."""
        parts: list[Member | Distribution] = [*self.members.values(), self.distribution]
        return replace(self, tail=history.tail(max(part.context for part in parts)))

    def updated(self, new_values: Any, exog: Any, past_exog: Any) -> Self:
        return self.moved_to(extend_history(self.tail, new_values, exog, past_exog))

    def for_series(self, change: SeriesChange) -> Self:
        """Return the model for other series. Shared parameters stay as they are."""
        transforms = []
        for transform in self.transforms:
            transforms.append(transform.update(change))
            if len(change.new.numbers):
                change = replace(change, new=transforms[-1].apply(change.new))
        members = {name: member.update(change) for name, member in self.members.items()}
        distribution = self.distribution.update(change)
        return replace(self, transforms=transforms, members=members, distribution=distribution)

    def predict(
        self, history: History, origins: Origins, n_steps: int, levels: np.ndarray | None = None
    ) -> Forecasts:
        """Forecast from any origins of a history, with no use of the targets after each."""
        require_room(history, len(origins.rows), n_steps, levels)
        steps = np.arange(1, n_steps + 1)
        for transform in self.transforms:
            history = transform.apply(history)

        def invert(paths: np.ndarray) -> np.ndarray:
            for transform in reversed(self.transforms):
                paths = transform.invert(paths, history, origins, steps)
            return paths

        each = [member.paths(history, origins, steps) for member in self.members.values()]
        paths = _require_finite(self.combination.combine(each))
        point = self.distribution.point(paths, history, origins, invert)
        if levels is None:
            return Forecasts(point, None)
        return Forecasts(
            point, invert(self.distribution.quantiles(paths, history, origins, levels))
        )

    def ahead(self, steps: int, exog: Any, levels: np.ndarray | None = None) -> Forecasts:
        """Forecast from the end of each series."""
        steps, history = check_steps(steps), self.tail
        require_room(history, len(history.lengths), steps, levels)
        if exog is None and not history.schema.exog.categories:
            return self.predict(history, history.latest, steps, levels)
        future = read_future(history, exog, steps, steps + -steps % self.horizon)
        history = history.with_future(future)
        origins = Origins(history.latest.series, history.stops - future.shape[1])
        return self.predict(history, origins, steps, levels)

    def forecast(self, steps: int, exog: Any) -> pd.Series | pd.DataFrame:
        targets = self.tail.schema.targets
        values = self.ahead(steps, exog).point.reshape(-1, len(targets))
        if len(targets) == 1:
            return pd.Series(values[:, 0], self._index(steps), name=targets[0])
        return pd.DataFrame(values, self._index(steps), pd.Index(targets))

    def quantiles(
        self, steps: int, exog: Any, levels: np.ndarray, names: list[Any]
    ) -> pd.DataFrame:
        targets, values = self.tail.schema.targets, self.ahead(steps, exog, levels).quantiles
        assert values is not None
        columns = names if len(targets) == 1 else pd.MultiIndex.from_product([targets, names])
        return pd.DataFrame(values.reshape(-1, len(columns)), self._index(steps), columns)

    def _index(self, steps: int) -> pd.Index:
        positions = (self.tail.ends[:, None] + np.arange(steps)).ravel()
        return self.tail.schema.index(np.repeat(self.tail.numbers, steps), positions)


def _require_finite(paths: np.ndarray) -> np.ndarray:
    finite = np.isfinite(paths).all((0, 2, 3))
    if not finite.all():
        raise ValueError(
            f"The forecast overflows at step {finite.argmin() + 1}: fed its own forecasts, the "
            "model explodes. Ask for fewer steps, or fit with a longer horizon."
        )
    return paths
