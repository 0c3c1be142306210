"""Find the calendar that a series' times keep to."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from skhess.series.calendar import OFF_CALENDAR, Calendar, describe, ordinals, without_zone
from skhess.series.opening_hours import OpeningHours

_WEEKDAYS = np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
_DAY = pd.Timedelta(days=1)
#: A day or hour of the week that has not occurred for this long is closed.
_CLOSED_AFTER = pd.Timedelta(weeks=53)


def infer_calendar(times: pd.Index, name: Hashable, what: str) -> tuple[Calendar, np.ndarray]:
    """Find the calendar of sorted, distinct times, some perhaps absent, and their positions.

    Times of the week that have since closed are OFF_CALENDAR.
    """
    for calendar in _candidates(times, name):
        positions = calendar.positions(times, what)
        on_calendar = positions > OFF_CALENDAR
        closes = calendar.hours is not None or isinstance(calendar.step, offsets.BusinessDay)
        if not on_calendar[-len(_recent(times)) if closes else 0 :].all():
            continue
        steps = np.diff(positions[on_calendar])
        # Dates written as integers would pass for a series with long gaps.
        sparse = isinstance(calendar.anchor, int) and steps.sum() > 3 * len(times)
        if 2 * (steps == 1).sum() >= len(steps) and not sparse:
            return calendar, positions
    first = ", ".join(describe(label) for label in times[:4])
    raise ValueError(
        f"The index of {what} has no regular step ({first}, ...). Resample it, as in "
        'y.resample("D").mean(), or pass the values alone, as in y.to_numpy().'
    )


def _recent(times: pd.Index) -> pd.Index:
    return times[times.searchsorted(times[-1] - _CLOSED_AFTER) :]


def _candidates(times: pd.Index, name: Hashable) -> Iterator[Calendar]:
    if not isinstance(times, pd.DatetimeIndex):
        anchor = times[-1] if isinstance(times, pd.PeriodIndex) else int(times[-1])
        yield Calendar(anchor, int(_usual(np.diff(ordinals(times)))) if len(times) > 1 else 1, name)
        return
    yield from _with_opening_hours(times, name)
    within_days = times.tz is not None and (times[1:] - times[:-1]).min() < 0.9 * _DAY
    for wall_clock in [True] if times.tz is None else [not within_days, within_days]:
        naive = without_zone(times, wall_clock)
        if naive is times or naive.is_unique:
            for anchor, step, day in _steps(naive, times.freq):
                yield Calendar(anchor, step, name, times.tz, wall_clock, day=day)


def _with_opening_hours(times: pd.DatetimeIndex, name: Hashable) -> Iterator[Calendar]:
    if isinstance(times.freq, offsets.BusinessHour):  # it tells more than a few days could
        times = pd.date_range(end=times[-1], periods=1000, freq=times.freq)
    if len(times) < 3 or isinstance(times.freq, offsets.Tick | offsets.Day):
        return
    local = _recent(times).tz_localize(None)
    gaps = np.diff(local.to_numpy())
    if not len(gaps) or gaps.min() <= np.timedelta64(0) or gaps.min() == gaps.max():
        return
    step = pd.Timedelta(_usual(gaps))
    if step < _DAY and (hours := OpeningHours.find(local, step)) is not None:
        yield Calendar(local[-1], to_offset(step), name, times.tz, hours=hours)


def _steps(
    times: pd.DatetimeIndex, declared: Any
) -> Iterator[tuple[pd.Timestamp, Any, int | None]]:
    """Yield each (anchor, step, day of the month) worth trying, the likeliest first."""
    last = times[-1]
    known = declared or pd.DatetimeIndex(times, freq="infer").freq
    if known is not None and not isinstance(known, offsets.BusinessHour):
        yield last, known, None
    if len(times) < 2:
        return
    usual = pd.Timedelta(_usual(np.diff(times.to_numpy())))
    if usual >= 26 * _DAY:
        months = max(1, int(_usual(np.diff(times.year * 12 + times.month))))
        for kind in (offsets.MonthBegin, offsets.MonthEnd, offsets.BMonthBegin, offsets.BMonthEnd):
            if kind().is_on_offset(last):
                yield last, kind(months), None
        if times.day.max() > 28:
            yield last.replace(day=1), offsets.MonthBegin(months), int(times.day.max())
        yield last, pd.DateOffset(months=months), None
    if usual == _DAY and last >= times[0] + 14 * _DAY:
        open_days = np.unique(_recent(times).day_of_week).tolist()
        if open_days == [0, 1, 2, 3, 4]:
            yield last, offsets.BDay(), None
        elif len(open_days) < 7 and len(_recent(times)) >= 2 * len(open_days):
            yield last, offsets.CDay(weekmask=" ".join(_WEEKDAYS[open_days])), None
    if (usual / _DAY).is_integer():
        yield last, offsets.Day(usual.days), None
    elif usual < _DAY:
        yield last, to_offset(usual), None


def _usual(differences: np.ndarray) -> Any:
    """Return the commonest value, if one makes up half of them; the least on a tie."""
    middle = (len(differences) - 1) // 2
    return np.partition(differences, middle)[middle]
