"""What the columns of a table of windows are. No other code writes or parses their names.

``y_lag3`` is a series' third lag, ``price_step2`` a value at the second target's time, and
``day=Mon`` the indicator of a category.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

_LAG_NAME = re.compile(r"(.*)_lag([1-9]\d*)", re.DOTALL)
_STEP_NAME = re.compile(r"(.*)_step([1-9]\d*)", re.DOTALL)
_NUMBERED = re.compile(r".*_(lag|step)\d+", re.DOTALL)

#: For each regressor, its categories, or None if it is a number.
Categories = Mapping[str, list[str] | None]


@dataclass(frozen=True)
class WindowSpec:
    """The layout of X and y."""

    columns: list[str]
    #: The names of y's columns.
    outputs: list[str]
    #: For each lagged series, its {lag: column}, oldest first.
    series: dict[str, dict[int, int]] = field(default_factory=dict)
    #: How many of those series, counted from the first, y continues in the same units.
    n_targets: int = 0
    #: How many consecutive times the targets of one row cover.
    horizon: int = 1
    #: Whether rows come from many series, each with a scale of its own.
    panel: bool = False

    @classmethod
    def build(
        cls,
        targets: Sequence[Hashable],
        past_exog: Categories,
        exog: Categories,
        lags: int,
        horizon: int,
        *,
        panel: bool = False,
    ) -> Self:
        """Lay out the lags of the targets and past regressors, and then the known regressors."""
        names = ["y"] if len(targets) == 1 else list(map(str, targets))
        lagged = names + cls.features(past_exog)
        for name, count in Counter(lagged).items():
            if count > 1:
                raise ValueError(f"past_exog has a column {name!r}, as the targets do. Rename it.")
        columns = [f"{name}_lag{lag}" for name in lagged for lag in range(lags, 0, -1)]
        series = {
            name: {lags - k: number * lags + k for k in range(lags)}
            for number, name in enumerate(lagged)
        }
        columns += _by_step(cls.features(exog), horizon)
        return cls(columns, _by_step(names, horizon), series, len(names), horizon, panel)

    @classmethod
    def parse(cls, columns: Iterable[Any], outputs: Iterable[Any] = ("y",)) -> Self:
        """Read the lags and the horizon from names. Names cannot tell `n_targets`."""
        columns, outputs = list(map(str, columns)), list(map(str, outputs))
        found: dict[str, dict[int, int]] = {}
        for column, name in enumerate(columns):
            if match := _LAG_NAME.fullmatch(name):
                found.setdefault(match[1], {})[int(match[2])] = column
        series = {name: dict(sorted(own.items(), reverse=True)) for name, own in found.items()}
        last_step = _STEP_NAME.fullmatch(outputs[-1])
        return cls(columns, outputs, series, horizon=int(last_step[2]) if last_step else 1)

    @classmethod
    def nameless(cls, n_columns: int, n_outputs: int) -> Self:
        """Describe a table of which only the shape is known."""
        return cls([f"x{k}" for k in range(n_columns)], [f"y{k}" for k in range(n_outputs)])

    @staticmethod
    def features(regressors: Categories) -> list[str]:
        """Name the columns that encode regressors."""
        names = []
        for name, levels in regressors.items():
            names += [name] if levels is None else [f"{name}={level}" for level in levels]
        return names

    @staticmethod
    def categories(features: Sequence[str], given: Sequence[str]) -> dict[str, list[str] | None]:
        """Undo `features`. The `given` regressors' names settle those that contain "="."""
        regressors: dict[str, Any] = {}
        for feature in features:
            if feature in given or "=" not in feature:
                regressors[feature] = None
            else:
                owners = [name for name in given if feature.startswith(f"{name}=")]
                name = max(owners, key=len, default=feature.partition("=")[0])
                regressors.setdefault(name, []).append(feature[len(name) + 1 :])
        return regressors

    @property
    def n_columns(self) -> int:
        return len(self.columns)

    @property
    def n_outputs(self) -> int:
        return len(self.outputs)

    @property
    def lags(self) -> int:
        return max((max(own) for own in self.series.values()), default=0)

    @property
    def other_columns(self) -> list[int]:
        """The columns that are no lags."""
        lagged = {column for own in self.series.values() for column in own.values()}
        return [column for column in range(self.n_columns) if column not in lagged]

    @property
    def known_features(self) -> list[str]:
        """The names of the other columns, each once and without its step."""
        return list(dict.fromkeys(_without_step(self.columns[k]) for k in self.other_columns))

    def latest_columns(self) -> list[int]:
        """Return, for each output, the column that holds the last value of its series."""
        names = list(map(_without_step, self.outputs))
        for name in names:
            if 1 not in self.series.get(name, {}):
                raise ValueError(f"X has no column {name}_lag1. Pass X and y from make_windows.")
        return [self.series[name][1] for name in names]

    def select(self, lags: int | None) -> list[list[int]]:
        """Return the columns to keep, grouped by series; any other column is its own group."""
        if lags is not None and not self.series:
            raise ValueError(
                f"lags={lags} needs to know which columns are lags, but X has no names such as "
                "y_lag1, and its values are not plainly windows of one series. Pass the frame from "
                'make_windows, call set_output(transform="pandas") on any transformer in front, '
                "or use lags=None."
            )
        if lags is not None and lags > self.lags:
            raise ValueError(
                f"lags={lags}, but X holds only {self.lags} lags. Make the windows with "
                f"make_windows(y, lags={lags}), or lower lags."
            )
        longest = lags or self.lags
        kept = [[c for lag, c in own.items() if lag <= longest] for own in self.series.values()]
        return [group for group in kept if group] + [[column] for column in self.other_columns]


def _by_step(names: list[str], horizon: int) -> list[str]:
    """Number names by step; a single step only where the name could pass for a lag or a step."""
    return [
        f"{name}_step{step}" if horizon > 1 or _NUMBERED.fullmatch(name) else name
        for step in range(1, horizon + 1)
        for name in names
    ]


def _without_step(name: str) -> str:
    match = _STEP_NAME.fullmatch(name)
    return match[1] if match else name
