"""Regular calendars, which turn an index's labels into whole numbers of steps and back."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from skhess._utils.limits import require_memory

#: The position of a label that is not on the calendar.
OFF_CALENDAR = np.iinfo(np.int64).min

_ISO_DATE = re.compile(r"\d{4}(-\d\d(-\d\d([T ]\d\d(:\d\d)*(\.\d+)? ?(Z|[+-]\d\d:?\d\d)?)?)?)?")
_WEEKDAYS = np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
_DAY = pd.Timedelta(days=1)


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

    @property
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

    def labels(self, positions: np.ndarray) -> pd.Index:
        first = int(positions.min())
        count = int(positions.max()) - first + 1
        start = self._origin + first * self.step if first else self.anchor
        span: pd.Index
        if isinstance(start, pd.Timestamp):
            span = pd.date_range(start, periods=count, freq=self.step, unit=self.anchor.unit)
            if self.tz is not None and self.wall_clock:
                summer = np.ones(count, dtype=bool)
                span = span.tz_localize(self.tz, ambiguous=summer, nonexistent="shift_forward")
            elif self.tz is not None:
                span = span.tz_localize("UTC").tz_convert(self.tz)
        elif isinstance(start, pd.Period):
            ordinals = self.anchor.ordinal + np.arange(first, first + count) * self.step
            span = pd.PeriodIndex.from_ordinals(ordinals, freq=start.freq)
        else:
            span = pd.RangeIndex(start, start + count * self.step, self.step)
        whole = count == len(positions) and (np.diff(positions) == 1).all()
        return (span if whole else span[positions - first]).rename(self.name)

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
            distance = _ordinals(index) - getattr(self.anchor, "ordinal", self.anchor)
            return _whole_steps(distance, self.step)
        if self.tz is not None:
            index = _naive(index.tz_convert(self.tz), self.wall_clock)
        origin = self._origin
        index = index.as_unit(origin.unit) if index.unit == "ns" else index
        first, last = min(index.min(), origin), max(index.max(), origin)
        require_memory(
            64 * ((last - first) / (origin + self.step - origin)),
            f"A calendar from {describe(first)} to {describe(last)} at the step of {what}",
            "Drop stray dates, or resample",
        )
        if isinstance(self.step, offsets.Tick | offsets.Day):
            step = (origin + self.step - origin).to_timedelta64()
            distance = index.to_numpy() - origin.to_datetime64()
            step = step.astype(np.promote_types(step.dtype, distance.dtype))
            return _whole_steps(
                distance.astype(step.dtype, copy=False).view(np.int64), step.astype(np.int64)
            )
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
        return float(np.median(np.diff(self.local_times(np.arange(-12, 1))) / _DAY))

    @cached_property
    def cycles(self) -> dict[str, int]:
        """The steps in an "hour", "day", "week" and "year", as far as those are seasons."""
        days = self.step_days
        cycles = {"hour": 1 / 24 / days, "day": 1 / days, "week": 7 / days, "year": 365.25 / days}
        if isinstance(self.step, offsets.BusinessDay) or getattr(self.anchor, "freqstr", "") == "B":
            week = len(set(self.local_times(np.arange(-12, 1)).day_of_week))
            cycles = {"week": week, "year": week * 365.25 / 7}
        elif days > 1 / 288:  # the hour is a cycle only for steps under five minutes
            del cycles["hour"]
        return {name: round(steps) for name, steps in cycles.items() if round(steps) > 1}

    def clock_shifts(self, positions: np.ndarray) -> np.ndarray:
        """Return the steps by which the local clocks are ahead of those at the first position."""
        local = self.local_times(positions)
        steps = np.rint((local - local[0]) / _DAY / self.step_days).to_numpy().astype(int)
        return steps - (positions - positions[0])


def describe(label: Any) -> str:
    return str(label).removesuffix(" 00:00:00")


def as_times(index: pd.Index, what: str) -> pd.Index:
    """Return the index as timestamps, periods or integers, guessing nothing."""
    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(index.categories.dtype)
    if index.hasnans:
        raise ValueError(f"{what} has no date in row {index.isna().argmax()}. Drop that row.")
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        return index
    kind = index.inferred_type
    if kind == "integer" or (kind == "floating" and not (index.to_numpy() % 1).any()):
        return index.astype(np.int64)
    if kind in ("date", "datetime", "datetime64"):
        return pd.to_datetime(index, utc=getattr(index[0], "tzinfo", None) is not None)
    matches = [_ISO_DATE.fullmatch(label) if isinstance(label, str) else None for label in index]
    if None in matches:
        raise ValueError(
            f"The index of {what} holds {index[matches.index(None)]!r}, which is no integer, date "
            "or ISO date string. Parse the dates first, with pd.to_datetime(..., format=...), and "
            "drop rows that are not data; day and month are never guessed."
        )
    return pd.to_datetime(index, format="ISO8601", utc=any(m and m[6] for m in matches))


def infer_calendar(times: pd.Index, name: Hashable, what: str) -> tuple[Calendar, np.ndarray]:
    """Find the calendar of sorted, distinct times, some perhaps absent, and their positions."""
    for calendar in _candidates(times, name):
        positions = calendar.positions(times, what)
        steps = np.diff(positions)
        # Dates written as integers, such as 202012, would pass for a series with long gaps.
        sparse = isinstance(calendar.anchor, int) and steps.sum() > 3 * len(times)
        if positions.min() > OFF_CALENDAR and 2 * (steps == 1).sum() >= len(steps) and not sparse:
            return calendar, positions
    first = ", ".join(describe(label) for label in times[:4])
    raise ValueError(
        f"The index of {what} has no regular step ({first}, ...). Resample it, as in "
        'y.resample("D").mean(), or pass the values alone, as in y.to_numpy().'
    )


def _candidates(times: pd.Index, name: Hashable) -> Iterator[Calendar]:
    if not isinstance(times, pd.DatetimeIndex):
        anchor = times[-1] if isinstance(times, pd.PeriodIndex) else int(times[-1])
        yield Calendar(
            anchor, int(_usual(np.diff(_ordinals(times)))) if len(times) > 1 else 1, name
        )
        return
    within_days = times.tz is not None and (times[1:] - times[:-1]).min() < 0.9 * _DAY
    for wall_clock in [True] if times.tz is None else [not within_days, within_days]:
        naive = _naive(times, wall_clock)
        if naive is times or naive.is_unique:
            for step in _steps(naive, times.freq):
                yield Calendar(naive[-1], step, name, times.tz, wall_clock)


def _steps(times: pd.DatetimeIndex, declared: Any) -> Iterator[Any]:
    """Yield the steps worth trying, the likeliest first."""
    known = declared or pd.DatetimeIndex(times, freq="infer").freq
    if known is not None:
        yield known
    if len(times) < 2:
        return
    usual = pd.Timedelta(_usual(np.diff(times.to_numpy())))
    if usual >= 26 * _DAY:
        months = max(1, int(_usual(np.diff(times.year * 12 + times.month))))
        kinds = (offsets.MonthBegin, offsets.MonthEnd, offsets.BMonthBegin, offsets.BMonthEnd)
        yield from (kind(months) for kind in kinds if kind().is_on_offset(times[-1]))
        yield pd.DateOffset(months=months)
    open_days = np.unique(times.day_of_week)
    if usual == _DAY and len(open_days) < 7 and times[-1] >= times[0] + 14 * _DAY:
        weekmask = " ".join(_WEEKDAYS[open_days])
        yield (
            offsets.BDay()
            if list(open_days) == [0, 1, 2, 3, 4]
            else offsets.CDay(weekmask=weekmask)
        )
    if (usual / _DAY).is_integer():
        yield offsets.Day(usual.days)
    elif usual < _DAY:
        yield to_offset(usual)


def _usual(differences: np.ndarray) -> Any:
    """Return the commonest value, if one makes up half of them; the least on a tie."""
    middle = (len(differences) - 1) // 2
    return np.partition(differences, middle)[middle]


def _whole_steps(distance: np.ndarray, step: int) -> np.ndarray:
    steps = distance // step
    steps[steps * step != distance] = OFF_CALENDAR
    return steps


def _ordinals(index: Any) -> np.ndarray:
    return index.asi8 if isinstance(index, pd.PeriodIndex) else index.to_numpy()


def _naive(times: pd.DatetimeIndex, wall_clock: bool) -> pd.DatetimeIndex:
    if times.tz is None:
        return times
    return times.tz_localize(None) if wall_clock else times.tz_convert(None)


def _kind(label: Any, tz: Any = None) -> str:
    if isinstance(label, pd.Timestamp):
        return "timestamps " + (
            "with no time zone" if (tz or label.tz) is None else "in a time zone"
        )
    return f"periods of {label.freqstr}" if isinstance(label, pd.Period) else "integers"
