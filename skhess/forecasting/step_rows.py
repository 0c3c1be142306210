"""The row of inputs that a series' state gives for each origin and step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skhess.forecasting.state import State
from skhess.series.filters import or_zero, ratio

_N_LATEST, _N_IN_PHASE = 6, 3
Columns = dict[str, np.ndarray]


class Rows(NamedTuple):
    """One row for each (line, origin, step)."""

    #: Differences on the series' scale.
    changes: Columns
    #: Numbers with no units.
    conditions: Columns
    #: The level plus the adaptive profiles.
    baseline: np.ndarray
    scale: np.ndarray
    #: The steps from the last value seen.
    steps: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        changes, conditions, *arrays = zip(*parts, strict=True)
        return cls(_joined(changes), _joined(conditions), *map(np.concatenate, arrays))

    def profile(self, period: int) -> np.ndarray:
        """Return what a season's profile adds to the baseline."""
        return self.changes[f"profile {period}"]

    def take(self, which: np.ndarray) -> "Rows":
        changes = {name: column[which] for name, column in self.changes.items()}
        conditions = {name: column[which] for name, column in self.conditions.items()}
        return Rows(changes, conditions, self.baseline[which], self.scale[which], self.steps[which])


def _joined(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class RowReader:
    """Describes forecasts of a history's `target_rows` from the values before `origin_rows`."""

    def __init__(
        self, state: State, lines: np.ndarray, origin_rows: np.ndarray, target_rows: np.ndarray
    ) -> None:
        history = state.grid.history
        self._state, self._starts = state, lines * state.scale.shape[1]
        self._now = state.last_seen.take(self._starts + history.slots[origin_rows - 1])
        then = history.slots[target_rows]
        self._steps = np.maximum(then - self._now, 1)
        self._origin_cells, self._target_cells = self._starts + self._now, self._starts + then
        positions = target_rows + (history.ends - history.stops)[state.grid.series[lines]]
        self._places = positions - state.timeline.first
        self._scale = self._at_origin(state.scale)

    def read(self) -> Rows:
        state, profiles = self._state, self._profiles()
        baseline = self._at_origin(state.level)
        for period in state.profiles:
            baseline = baseline + profiles[f"profile {period}"]
        expected = baseline + self._at_target(state.structure)
        changes = self._trends() | self._structure() | profiles | self._values(expected)
        conditions = self._conditions(expected) | self._regressors()
        return Rows(changes, conditions, baseline, self._scale, self._steps)

    def _at_origin(self, table: np.ndarray) -> np.ndarray:
        return table.take(self._origin_cells)

    def _at_target(self, table: np.ndarray) -> np.ndarray:
        return table.take(self._target_cells)

    def _at(self, table: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return np.where(slots >= 0, table.take(self._starts + np.maximum(slots, 0)), np.nan)

    def _in_phase(self, period: int) -> np.ndarray:
        """Return the latest slot, up to the origin, at the target's phase."""
        return self._now + self._steps + period * (-self._steps // period)

    def _trends(self) -> Columns:
        slopes = np.diff([self._at_origin(level) for level in self._state.levels], axis=0)
        # A huge gap between slow averages is a break, which must not be continued as a trend.
        largest = np.abs(slopes[2:]).max(0)
        slopes[2:] /= 1 + ratio(largest, 3 * self._scale) ** 2
        return {f"trend {k}": slope for k, slope in enumerate(slopes, 1)}

    def _structure(self) -> Columns:
        state = self._state
        move = self._at_target(state.structure) - self._at_origin(state.recent_structure)
        slow = self._at_target(state.slow_structure) - self._at_origin(state.slow_structure)
        columns = {"structure": move, "slow structure": slow}
        for k, amplitude in enumerate(state.amplitudes, 1):
            columns[f"amplitude {k}"] = self._at_origin(amplitude) * move
        return columns

    def _profiles(self) -> Columns:
        columns = {}
        for period, profile in self._state.profiles.items():
            slots = self._in_phase(period)
            latest, fast, slow = (
                or_zero(self._at(each, slots))
                for each in (profile.latest, profile.fast, profile.slow)
            )
            columns[f"profile {period}"] = (fast + slow) / 2 * self._at_origin(profile.reliability)
            columns[f"fast profile {period}"] = fast - slow
            columns[f"latest profile {period}"] = latest - fast
        return columns

    def _values(self, expected: np.ndarray) -> Columns:
        values, mean = self._state.values, self._at_origin(self._state.mean)
        columns = {"baseline": expected - mean}
        for back in range(_N_LATEST):
            columns[f"value {back} back"] = self._at(values, self._now - back) - mean
        for period in self._state.profiles:
            earlier, slots = self._at(values, self._now - period), self._in_phase(period)
            columns[f"change over {period}"] = earlier - self._at_origin(values)
            for back in range(_N_IN_PHASE):
                in_phase = self._at(values, slots - back * period)
                columns[f"phase {period}, {back} back"] = in_phase - expected
        return columns

    def _conditions(self, expected: np.ndarray) -> Columns:
        state, scale = self._state, self._scale
        columns = {name: row[self._places] for name, row in state.timeline.summary.items()}
        for k, volatility in enumerate(state.volatilities, 1):
            relative = np.nan_to_num(ratio(self._at_origin(volatility), scale), nan=1)
            columns[f"volatility {k}"] = np.log(relative + 0.05)
        if state.zeros is not None:
            columns["zeros"] = self._at_origin(state.zeros)
            columns["above floor"] = np.log1p(ratio(np.maximum(expected, 0), scale))
        return columns

    def _regressors(self) -> Columns:
        state, columns = self._state, {}
        n_past = state.grid.history.schema.past_exog.width
        for k, regressor in enumerate(state.regressors):
            if k < n_past:  # unknown at the target, so the value before the latest stands in
                ahead = or_zero(self._at(regressor, self._now - 1))
            else:
                ahead = self._at_target(regressor)
            columns[f"regressor {k}"] = ahead
            columns[f"regressor {k} change"] = ahead - self._at_origin(state.recent_regressors[k])
            columns[f"regressor {k} now"] = self._at_origin(regressor)
        return {name: column.clip(-4, 4) for name, column in columns.items()}
