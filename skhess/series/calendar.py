"""Regular calendars, which turn an index's labels into whole numbers of steps and back."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas import offsets

from skhess._utils.limits import require_memory
from skhess.series.opening_hours import OpeningHours

#: The position of a label that is not on the calendar.
OFF_CALENDAR = np.iinfo(np.int64).min

_DAY = pd.Timedelta(days=1)
_EVEN_STEPS = (offsets.Tick, offsets.Day, offsets.Week)
_MONTHS = {
    offsets.MonthBegin: 1,
    offsets.MonthEnd: 1,
    offsets.QuarterBegin: 3,
    offsets.QuarterEnd: 3,
    offsets.YearBegin: 12,
    offsets.YearEnd: 12,
}


@dataclass(frozen=True)
class Calendar:
    """Position 0 is the anchor, and every other label is a whole number of steps from it."""

    #: An integer, a Period, or a Timestamp without its time zone.
    anchor: Any
    #: An integer or, for timestamps, an offset.
    step: Any
    name: Hashable = None
    tz: Any = None
    #: Whether steps are even on the zone's clocks, as days are, and not in UTC, as hours are.
    wall_clock: bool = True
    #: If given, only these times are steps.
    hours: OpeningHours | None = None
    #: A day that short months lack, such as the 30th. The anchor and step are then months' starts.
    day: int | None = None

    @cached_property
    def _origin(self) -> Any:
        """The anchor for arithmetic: a difference in nanoseconds overflows at 292 years."""
        anchor = self.anchor
        if (
            getattr(anchor, "unit", None) != "ns"
            or anchor.nanosecond
            or isinstance(self.step, offsets.Nano)
        ):
            return anchor
        return anchor.as_unit("us")

    @cached_property
    def _duration(self) -> np.timedelta64:
        return (self._origin + self.step - self._origin).to_timedelta64()

    def labels(self, positions: np.ndarray) -> pd.Index:
        first = int(positions.min())
        count = int(positions.max()) - first + 1
        start = self._origin + first * self.step if first else self.anchor
        span: pd.Index
        if isinstance(start, pd.Timestamp):
            span = self._timestamps(start, first, count)
            if self.tz is not None and self.wall_clock:
                summer = np.ones(count, dtype=bool)
                span = span.tz_localize(self.tz, ambiguous=summer, nonexistent="shift_forward")
            elif self.tz is not None:
                span = span.tz_localize("UTC").tz_convert(self.tz)
        elif isinstance(start, pd.Period):
            numbers = self.anchor.ordinal + np.arange(first, first + count) * self.step
            span = pd.PeriodIndex.from_ordinals(numbers, freq=start.freq)
        else:
            span = pd.RangeIndex(start, start + count * self.step, self.step)
        whole = count == len(positions) and (np.diff(positions) == 1).all()
        return (span if whole else span[positions - first]).rename(self.name)

    def _timestamps(self, start: pd.Timestamp, first: int, count: int) -> pd.DatetimeIndex:
        if self.hours is not None:
            number = self.hours.numbers(self.anchor.to_datetime64())[0]
            times = self.hours.times(number + np.arange(first, first + count))
            return pd.DatetimeIndex(times).as_unit(self.anchor.unit)
        span = pd.date_range(start, periods=count, freq=self.step, unit=self.anchor.unit)
        return span if self.day is None else span + self._days_into_month(span)

    def _days_into_month(self, times: pd.DatetimeIndex) -> np.ndarray:
        assert self.day is not None
        return (np.minimum(times.days_in_month.to_numpy(), self.day) - 1).astype("timedelta64[D]")

    def label(self, position: int) -> str:
        return describe(self.labels(np.array([position]))[0])

    def positions(self, index: pd.Index, what: str) -> np.ndarray:
        """Return each label's position, or OFF_CALENDAR."""
        if _kind(index[0]) != _kind(self.anchor, self.tz):
            raise ValueError(
                f"{what} is indexed by {_kind(index[0])}, but the series by "
                f"{_kind(self.anchor, self.tz)}. Index both alike."
            )
        if not isinstance(index, pd.DatetimeIndex):
            distance = ordinals(index) - getattr(self.anchor, "ordinal", self.anchor)
            return _whole_steps(distance, self.step)
        if self.tz is not None:
            index = without_zone(index.tz_convert(self.tz), self.wall_clock)
        if self.hours is not None:
            numbers, are_open = self.hours.numbers(index.to_numpy())
            number = self.hours.numbers(self.anchor.to_datetime64())[0]
            return np.where(are_open, numbers - number, OFF_CALENDAR)
        if self.day is not None:
            index = index - self._days_into_month(index)
        origin = self._origin
        index = index.as_unit(origin.unit) if index.unit == "ns" else index
        first, last = min(index.min(), origin), max(index.max(), origin)
        require_memory(
            64 * ((last - first) / (origin + self.step - origin)),
            f"A calendar from {describe(first)} to {describe(last)} at the step of {what}",
            "Drop stray dates, or resample",
        )
        if isinstance(self.step, _EVEN_STEPS):
            distance = index.to_numpy() - origin.to_datetime64()
            step = self._duration.astype(np.promote_types(self._duration.dtype, distance.dtype))
            return _whole_steps(
                distance.astype(step.dtype, copy=False).view(np.int64), step.astype(np.int64)
            )
        if months := _months_in(self.step):
            distance = (index.year - origin.year) * 12 + index.month - origin.month
            nearest = distance.to_numpy(np.int64) // months
            found = _months_later(origin, nearest, self.step)
            return np.where(found == index.to_numpy(), nearest, OFF_CALENDAR)
        before = pd.date_range(self.anchor, first - _DAY, freq=-self.step)[:0:-1]
        found = before.append(pd.date_range(self.anchor, last, freq=self.step)).get_indexer(index)
        return np.where(found < 0, OFF_CALENDAR, found - len(before))

    def distance_to(self, other: "Calendar") -> int | None:
        """Return the position of another calendar's anchor, or None if their steps differ."""
        if _kind(other.anchor, other.tz) != _kind(self.anchor, self.tz):
            return None
        first, second = self.positions(other.labels(np.arange(2)), "history")
        return int(first) if first > OFF_CALENDAR and second == first + 1 else None

    def local_times(self, positions: np.ndarray) -> pd.DatetimeIndex:
        """Return what the local clocks show. A period stands at its start."""
        # Plain arithmetic is far faster than pandas, which makes months and weeks one by one.
        if _months_in(self.step) and self.day is None:
            return pd.DatetimeIndex(_months_later(self._origin, positions, self.step))
        if isinstance(self.step, _EVEN_STEPS) and self.tz is None and self.hours is None:
            return pd.DatetimeIndex(self._origin.to_datetime64() + positions * self._duration)
        labels = self.labels(positions)
        times = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels
        return times.tz_localize(None)

    @property
    def is_dated(self) -> bool:
        return not isinstance(self.anchor, int)

    @cached_property
    def step_days(self) -> float:
        """The usual length of a step; infinite if the calendar has no dates."""
        if not self.is_dated:
            return np.inf
        if self.hours is not None:
            return pd.Timedelta(self.step) / _DAY
        return float(np.median(np.diff(self.local_times(np.arange(-12, 1))) / _DAY))

    @cached_property
    def cycles(self) -> dict[str, int]:
        """The steps in an "hour", "day", "week" and "year", as far as those are seasons."""
        days = self.step_days
        cycles = {"hour": 1 / 24 / days, "day": 1 / days, "week": 7 / days, "year": 365.25 / days}
        if self.hours is not None:
            week = len(self.hours.seconds)
            cycles = {"day": len(self.hours.times_of_day), "week": week, "year": week * 365.25 / 7}
        elif (
            isinstance(self.step, offsets.BusinessDay) or getattr(self.anchor, "freqstr", "") == "B"
        ):
            week = len(set(self.local_times(np.arange(-12, 1)).day_of_week))
            cycles = {"week": week, "year": week * 365.25 / 7}
        elif days > 1 / 288:  # the hour is a cycle only for steps under five minutes
            del cycles["hour"]
        return {name: round(steps) for name, steps in cycles.items() if round(steps) > 1}

    def share_of_day(self, times: pd.DatetimeIndex) -> np.ndarray:
        """Return how much of the day, or of its opening hours, has passed at these local times."""
        values = times.to_numpy()
        seconds = (values - values.astype("datetime64[D]")) / np.timedelta64(1, "s")
        if self.hours is None:
            return seconds / 86_400
        return np.searchsorted(self.hours.times_of_day, seconds) / len(self.hours.times_of_day)

    def clock_shifts(self, positions: np.ndarray) -> np.ndarray:
        """Return the steps by which the local clocks are ahead of those at the first position."""
        local = self.local_times(positions)
        steps = np.rint((local - local[0]) / _DAY / self.step_days).to_numpy().astype(int)
        return steps - (positions - positions[0])


def _months_in(step: Any) -> int:
    """Return the months between a step's dates, if those are months' starts or ends; else 0."""
    return _MONTHS[type(step)] * step.n if type(step) in _MONTHS else 0


def _months_later(start: pd.Timestamp, counts: np.ndarray, step: Any) -> np.ndarray:
    time, at_end = start.to_datetime64(), int(start.day > 1)
    months = time.astype("datetime64[M]") + counts * _months_in(step) + at_end
    return months.astype("datetime64[D]") - at_end + (time - time.astype("datetime64[D]"))


def describe(label: Any) -> str:
    return str(label).removesuffix(" 00:00:00")


def _whole_steps(distance: np.ndarray, step: int) -> np.ndarray:
    steps = distance // step
    steps[steps * step != distance] = OFF_CALENDAR
    return steps


def ordinals(index: Any) -> np.ndarray:
    return index.asi8 if isinstance(index, pd.PeriodIndex) else index.to_numpy()


def without_zone(times: pd.DatetimeIndex, wall_clock: bool) -> pd.DatetimeIndex:
    if times.tz is None:
        return times
    return times.tz_localize(None) if wall_clock else times.tz_convert(None)


def _kind(label: Any, tz: Any = None) -> str:
    if isinstance(label, pd.Timestamp):
        return "timestamps " + (
            "with no time zone" if (tz or label.tz) is None else "in a time zone"
        )
    return f"periods of {label.freqstr}" if isinstance(label, pd.Period) else "integers"
