"""Any regressor on windows as a member: its forecasts are fed back to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from skhess._utils.shortcuts import has_shortcut
from skhess.forecasting.envelope import feedback_limits, fit_envelope
from skhess.forecasting.parts import SeriesChange
from skhess.series.history import History, Origins
from skhess.series.windows import as_rows

#: Maps rows of X to their (rows, horizon * targets) predictions.
Predict = Callable[[np.ndarray], np.ndarray]


def first_step(regressor: Any) -> Any:
    """Return the part of a fitted regressor that sees X first, and so has recorded its columns."""
    regressor = getattr(regressor, "best_estimator_", regressor)
    if isinstance(regressor, Pipeline):
        steps = [step for _, step in regressor.steps if step not in (None, "passthrough")]
        return first_step(steps[0])
    return regressor


def feature_names(regressor: Any) -> list[str] | None:
    names = getattr(first_step(regressor), "feature_names_in_", None)
    return None if names is None else list(names)


def predictor_for(regressor: Any) -> Predict:
    """Return a fitted regressor's outermost predict, as a function of plain rows."""
    if has_shortcut(regressor, "predict", "_predict_rows"):
        return regressor._predict_rows()
    names = feature_names(regressor)
    if names is None:
        return lambda rows: np.asarray(regressor.predict(rows))
    columns = pd.Index(names)
    return lambda rows: np.asarray(regressor.predict(pd.DataFrame(rows, columns=columns)))


def require_reach(history: History, steps: int, horizon: int) -> None:
    if history.schema.past_exog.categories and steps > horizon:
        raise ValueError(
            f"past_exog is unknown in the future, so this model reaches only horizon={horizon} "
            f"steps, not {steps}. Fit it with horizon={steps}."
        )


@dataclass(frozen=True)
class WindowMember:
    """A fitted regressor that predicts `horizon` steps from `lags` values."""

    regressor: Any
    lags: int
    horizon: int
    #: The cycle by which a short history, or regressors that end early, are continued.
    season: int
    #: Whether to average the direct forecast with that of its first step rolled forward.
    also_recursive: bool = False
    #: From `fit_envelope`, or None to feed forecasts back as they are.
    envelope: np.ndarray | None = None

    @property
    def context(self) -> int:
        return max(self.lags, self.season)

    @cached_property
    def predict(self) -> Predict:
        return predictor_for(self.regressor)

    def paths(self, history: History, origins: Origins, steps: np.ndarray) -> np.ndarray:
        n_steps = int(steps[-1])
        require_reach(history, n_steps, self.horizon)
        paths = self._roll(history, origins, n_steps, self.horizon)
        if self.also_recursive and n_steps > 1:
            paths = (paths + self._roll(history, origins, n_steps, 1)) / 2
        return paths[:, steps - 1, :, None]

    def update(self, change: SeriesChange) -> Self:
        if self.envelope is None:
            return self
        return replace(self, envelope=change.carry(self.envelope, fit_envelope))

    def _roll(self, history: History, origins: Origins, n_steps: int, stride: int) -> np.ndarray:
        """Return (origins, steps, targets), keeping the first `stride` steps of each prediction."""
        lags, n_targets = self.lags, history.n_targets
        starts = range(0, n_steps, stride)
        known = history.known_after(origins, starts[-1] + self.horizon, self.season)
        path = np.empty((len(known), history.schema.n_lagged, lags + starts[-1] + stride))
        path[..., :lags] = history.before(history.lagged, origins, lags, self.season)
        forecasts = np.empty((len(path), n_targets, path.shape[2] - lags))
        latest = path[:, :n_targets, :lags]
        lows, highs = feedback_limits(self.envelope, history, origins, latest, forecasts.shape[2])
        with np.errstate(over="ignore", invalid="ignore"):
            for done in starts:
                rows = as_rows(path[..., done : done + lags], known[:, done : done + self.horizon])
                block = self.predict(rows).reshape(len(path), -1, n_targets)[:, :stride]
                ahead = np.s_[..., done : done + stride]
                forecasts[ahead] = block.mT
                fed_back = np.minimum(np.maximum(block.mT, lows[ahead]), highs[ahead])
                path[:, :n_targets, lags + done : lags + done + stride] = fed_back
        return forecasts[..., :n_steps].mT
