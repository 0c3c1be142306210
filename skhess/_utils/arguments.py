"""Checks of arguments, whose errors name the argument and its legal values."""

from collections.abc import Collection
from math import inf
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np


def reject(name: str, value: object, legal: str) -> NoReturn:
    raise ValueError(f"{name} must be {legal}; got {value!r}.")


def integer(name: str, value: Any, least: int = 1, most: float = inf) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if most == inf else f"from {least} to {most:,}"
        reject(name, value, f"an integer {span}")
    return int(value)


def optional_integer(name: str, value: Any, least: int = 1) -> int | None:
    return None if value is None else integer(f"{name}, unless None,", value, least)


def workers(n_jobs: Any) -> int | None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        reject("n_jobs", n_jobs, "None, a number of workers, or -1 for all cores")
    return None if n_jobs is None else int(n_jobs)


def number(name: str, value: Any, below: float = inf, *, positive: bool = False) -> float:
    """Check that 0 <= value < below, and with `positive` that it is not 0."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not is_real or not 0 <= value < below or (positive and value == 0):
        reject(name, value, f"a number in {'(' if positive else '['}0, {below:g})")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        reject(name, value, "True or False")
    return bool(value)


def choice(name: str, value: Any, options: Collection[str | None]) -> Any:
    if not isinstance(value, str | None) or value not in options:
        reject(name, value, "one of " + ", ".join(map(repr, options)))
    return value


def probabilities(name: str, values: Any) -> np.ndarray:
    listed = np.atleast_1d(values).tolist()
    if not listed:
        reject(name, values, "one or more numbers in (0, 1)")
    return np.array([number(f"Each of {name}", value, below=1, positive=True) for value in listed])


def central_levels(coverage: Any) -> np.ndarray:
    """Return the levels of the two quantiles that bound an interval of this coverage."""
    return 0.5 + number("coverage", coverage, below=1, positive=True) * np.array([-0.5, 0.5])


def named_intervals(coverage: Any) -> dict[str, float]:
    """Return the levels of the ends of one or more intervals, under names such as lower_80."""
    ends: dict[str, float] = {}
    for each in [] if coverage is None else np.atleast_1d(coverage).tolist():
        low, high = central_levels(each)
        ends |= {f"lower_{100 * each:g}": low, f"upper_{100 * each:g}": high}
    return ends
