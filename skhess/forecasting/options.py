"""The parameters that shape a forecast model, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from skhess._utils.arguments import choice, flag, reject, workers

#: The parameters that `fit(X, y)` has no use for.
SERIES_PARAMETERS = ("strategy", "seasons", "power", "bounds", "holidays")
UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Options:
    """None stands for "auto". The defaults are those for a regressor from another package."""

    recursive: bool = True
    seasons: list[float] | None = None
    power: float | None = None
    bounds: tuple[float, float] | None = None
    #: As the user gave them; None for none.
    holidays: Any = None
    #: Whether each series also gets a linear model of its own.
    autoregressions: bool = False
    #: Whether the point forecast is the median, and not the mean.
    median: bool = False
    #: The workers that share a panel's series.
    n_jobs: int | None = None


def check_options(given: Mapping[str, Any]) -> Options:
    options = Options(
        recursive=choice("strategy", given["strategy"], ("auto", "recursive")) == "recursive",
        seasons=_seasons(given["seasons"]),
        power=_power(given["power"]),
        bounds=check_bounds(given["bounds"]),
        holidays=given["holidays"],
        autoregressions=flag("linear_skip", given["linear_skip"]),
        median=given["loss"] == "absolute_error",
        n_jobs=workers(given["n_jobs"]),
    )
    if options.recursive and options.power not in (None, 1):
        reject('With strategy="recursive", power', given["power"], '"auto" or 1')
    return options


def check_bounds(bounds: Any) -> tuple[float, float] | None:
    if _is_auto(bounds):
        return None
    if bounds is None:
        return UNBOUNDED
    legal = '"auto", None, or (low, high) with low < high, each a number or None'
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        reject("bounds", bounds, legal)
    low, high = (b if b is not None else end for b, end in zip(bounds, UNBOUNDED, strict=True))
    if not (_is_number(low) and _is_number(high) and low < high):
        reject("bounds", bounds, legal)
    return float(low), float(high)


def _seasons(seasons: Any) -> list[float] | None:
    if _is_auto(seasons):
        return None
    periods = [] if seasons is None else np.ravel(seasons).tolist()
    if not all(_is_number(period) and 2 <= period < np.inf for period in periods):
        reject("seasons", seasons, '"auto" or a list of periods, each of at least 2 steps')
    return sorted({int(period) if period % 1 == 0 else period for period in periods})


def _power(power: Any) -> float | None:
    if _is_auto(power):
        return None
    if not _is_number(power) or not 0 <= power <= 2:
        reject("power", power, '"auto" or a number from 0 to 2')
    return float(power)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
