"""A member that works in the data's own units, among members that do not."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skhess.forecasting.box_cox import BoxCox
from skhess.forecasting.parts import SeriesChange
from skhess.forecasting.window_member import WindowMember
from skhess.series.history import History, Origins


@dataclass(frozen=True)
class Untransformed:
    """A regressor on windows of the series itself, so that its `predict` is of use on its own."""

    member: WindowMember
    box_cox: BoxCox

    @property
    def context(self) -> int:
        return self.member.context

    def update(self, change: SeriesChange) -> Self:
        original = replace(change, new=change.original)
        return replace(
            self, box_cox=self.box_cox.update(original), member=self.member.update(original)
        )

    def paths(self, history: History, origins: Origins, steps: np.ndarray) -> np.ndarray:
        """Give NaN for new series, and for steps past the horizon if there are past regressors."""
        paths = np.full((len(origins.rows), len(steps), history.n_targets), np.nan)
        reached = steps <= (self.member.horizon if history.schema.past_exog.width else np.inf)
        if reached.any():
            own = self.member.paths(original_units(history, self.box_cox), origins, steps[reached])
            paths[:, reached] = self.box_cox.forward(
                own[..., 0], history.numbers[origins.series, None]
            )
        # Most of a new series' window would be padding, which echoes its first value.
        ages = origins.rows - history.starts[origins.series]
        paths[ages < min(max(self.member.season, self.member.lags / 3), self.member.lags)] = np.nan
        rows = np.minimum(origins.rows_at(steps), len(history.values) - 1)
        return (paths - history.explained[rows])[..., None]


def original_units(history: History, box_cox: BoxCox) -> History:
    """Undo the transforms, but for the replacement of wild values and blanks."""
    targets = box_cox.backward(history.targets + history.explained, history.row_numbers)
    return replace(history.with_targets(targets), removed=None)
