"""All that a regressor on windows needs, beyond itself, to forecast its series."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skhess.limits import require_memory
from skhess.series.history import History, Origins
from skhess.series.intervals import LATEST_CHANGES, ErrorModel
from skhess.series.local import LocalModels
from skhess.series.reading import extend_history, read_future
from skhess.series.rolling import (
    Predict,
    check_steps,
    require_finite,
    require_reach,
    roll,
    whole_blocks,
)


@dataclass(frozen=True)
class Outlook:
    #: The end of each series.
    tail: History
    lags: int
    horizon: int
    season: int
    #: A panel's own linear models, and their share of its forecasts.
    local: LocalModels | None = None
    local_weight: float = 0.0
    errors: ErrorModel | None = None

    def moved_to(self, history: History) -> "Outlook":
        return replace(self, tail=history.tail(max(self.lags, self.season + LATEST_CHANGES)))

    def updated(self, new_values: Any, exog: Any, past_exog: Any) -> "Outlook":
        return self.moved_to(extend_history(self.tail, new_values, exog, past_exog))

    def paths(self, predict: Predict, history: History, origins: Origins, steps: int) -> np.ndarray:
        """Return the (origins, steps, targets) forecasts from any origins of any history."""
        require_reach(history, len(origins.rows), steps, self.horizon)
        shared = self.rolled(predict, history, origins, steps)
        if self.local is not None:
            shared += self.local_weight * (self.local.forecast(history, origins, steps) - shared)
        return require_finite(shared)

    def rolled(
        self, predict: Predict, history: History, origins: Origins, steps: int
    ) -> np.ndarray:
        """Return the regressor's part of those forecasts."""
        n_targets = len(history.schema.targets)
        lagged = history.before(history.lagged, origins, self.lags, self.season)
        known = history.known_after(origins, whole_blocks(steps, self.horizon), self.season)
        direct = roll(predict, lagged, known, n_targets, self.horizon)[:, :steps]
        has_regressors = history.values.shape[1] > n_targets
        if self.local is None or has_regressors or min(steps, self.horizon) == 1:
            return direct
        # Rolling just the first step gives a second forecast, with errors of its own.
        return (direct + roll(predict, lagged, known[:, :steps], n_targets, 1)) / 2

    def offsets(
        self, history: History, origins: Origins, steps: int, levels: np.ndarray
    ) -> np.ndarray:
        """Return what to add to forecasts for their (origins, steps, targets, levels) quantiles."""
        require_memory(
            24 * len(origins.rows) * steps * len(levels) * len(history.schema.targets),
            f"Giving {len(levels):,} quantiles of {len(origins.rows) * steps:,} forecasts",
            "Ask for fewer steps or quantiles",
        )
        if self.errors is None:
            raise ValueError(
                "The series is too short to hold out the five errors that intervals need. Give it "
                "more rows, or lower lags or horizon. A backtest also takes coverage=None."
            )
        return self.errors.offsets(history, origins, steps, levels)

    def ahead(self, predict: Predict, steps: int, exog: Any) -> np.ndarray:
        """Return the (series, steps, targets) forecasts from the end of each series."""
        steps, history = check_steps(steps), self.tail
        require_reach(history, len(history.lengths), steps, self.horizon)
        if exog is None and not history.schema.exog.categories:
            return self.paths(predict, history, history.latest, steps)
        future = read_future(history, exog, steps, whole_blocks(steps, self.horizon))
        history = history.with_future(future)
        origins = Origins(history.latest.series, history.stops - future.shape[1])
        return self.paths(predict, history, origins, steps)

    def forecast(self, predict: Predict, steps: int, exog: Any) -> pd.Series | pd.DataFrame:
        targets = self.tail.schema.targets
        values = self.ahead(predict, steps, exog).reshape(-1, len(targets))
        if len(targets) == 1:
            return pd.Series(values[:, 0], self.index(steps), name=targets[0])
        return pd.DataFrame(values, self.index(steps), pd.Index(targets))

    def quantiles(
        self, predict: Predict, steps: int, exog: Any, levels: np.ndarray, names: list[Any]
    ) -> pd.DataFrame:
        tail, targets = self.tail, self.tail.schema.targets
        values = self.offsets(tail, tail.latest, check_steps(steps), levels)
        values += self.ahead(predict, steps, exog)[..., None]
        columns = names if len(targets) == 1 else pd.MultiIndex.from_product([targets, names])
        return pd.DataFrame(values.reshape(-1, len(columns)), self.index(steps), columns)

    def index(self, steps: int) -> pd.Index:
        positions = (self.tail.ends[:, None] + np.arange(steps)).ravel()
        return self.tail.schema.index(np.repeat(self.tail.numbers, steps), positions)
