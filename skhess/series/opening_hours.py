"""Calendars of less than a day's step that are closed at some times of the week."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

_MONDAY = np.datetime64("1970-01-05")
_DAY = np.timedelta64(1, "D")
#: Times count as closed if it is less likely than this that they are all absent by chance.
_CHANCE = 0.01


@dataclass(frozen=True)
class OpeningHours:
    """The open times of a week, which number all open times from a Monday in 1970."""

    #: Seconds since the start of Monday, in order.
    seconds: np.ndarray

    @classmethod
    def find(cls, times: pd.DatetimeIndex, step: pd.Timedelta) -> Self | None:
        """Return None if sorted, distinct times are always open, or do not keep to the step."""
        if _DAY % step or step % pd.Timedelta(seconds=1) or ((times - times[0]) % step).any():
            return None
        per_day = _DAY // step
        slots, shift = divmod(times.to_numpy() - _MONDAY, step.to_timedelta64())
        week = np.arange(7 * per_day)
        seen = np.bincount(slots % len(week), minlength=len(week))
        due = (slots[-1] - week) // len(week) - (slots[0] - 1 - week) // len(week)
        seen, due = seen.reshape(7, per_day), due.reshape(7, per_day)
        absent = 1 - seen.sum() / (due[seen > 0].sum() + 1)
        if len(times) < 2 * seen.astype(bool).sum():  # a slot seen once cannot show its absences
            absent = max(absent, 1 - seen.sum() / due[np.ix_(seen.any(1), seen.any(0))].sum())
        times_of_day = ~seen.any(0) & _is_unlikely(absent, due.sum(0), least=3)
        days = ~seen.any(1) & _is_unlikely(absent, due.min(1), least=2)
        closed = times_of_day | days[:, None] | (seen == 0) & _is_unlikely(absent, due, least=4)
        if not closed.any():
            return None
        opening = np.flatnonzero(~closed) * step.to_timedelta64() + shift[0]
        return cls(opening // np.timedelta64(1, "s"))

    @property
    def times_of_day(self) -> np.ndarray:
        return np.unique(self.seconds % 86_400)

    def numbers(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the times' numbers, and whether each is open."""
        weeks, rest = divmod(times - _MONDAY, 7 * _DAY)
        opening = self.seconds.astype("timedelta64[s]")
        places = np.minimum(np.searchsorted(opening, rest), len(opening) - 1)
        return weeks * len(opening) + places, opening[places] == rest

    def times(self, numbers: np.ndarray) -> np.ndarray:
        weeks, places = divmod(numbers, len(self.seconds))
        return _MONDAY + 7 * _DAY * weeks + self.seconds[places].astype("timedelta64[s]")


def _is_unlikely(absent: float, counts: np.ndarray, least: int) -> np.ndarray:
    return (counts >= least) & (absent**counts * counts.size < _CHANCE)
