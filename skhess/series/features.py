"""Columns that describe a time's place in its seasons and in the calendar."""

from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd
from dateutil.easter import easter

from skhess.series.calendar import Calendar
from skhess.series.holidays import Holidays

SPECIAL_DAYS = "special days"
_YEAR = 365.25
_MOST_HARMONICS = 26
#: Of the day's shape: how far weekends may differ, and how far each weekday may.
_HARMONICS_AT_WEEKENDS, _HARMONICS_BY_WEEKDAY = 12, 4


class Term(NamedTuple):
    """Columns whose coefficients share a prior variance."""

    #: The effect that they belong to.
    effect: str
    #: (columns, times)
    columns: np.ndarray


def fourier(phase: np.ndarray, bands: list[range]) -> list[np.ndarray]:
    """Return the rows of sines, and then of cosines, of each band of harmonics.

    A cycle's phase runs to 1.
    """
    places, distinct = pd.factorize(phase)
    turn = np.exp(2j * np.pi * distinct)
    powers = [np.ones_like(turn)]
    for _ in range(bands[-1].stop - 1):
        powers.append(powers[-1] * turn)
    each = [np.array(powers[band.start : band.stop]) for band in bands]
    return [np.vstack([waves.imag, waves.real]).take(places, axis=1) for waves in each]


def octaves(n_harmonics: int) -> list[range]:
    """Split harmonics into 1, 2, 3 to 4, 5 to 8, and so on."""
    edges = [0, *(2**k for k in range(ceil(np.log2(n_harmonics)))), n_harmonics]
    return [range(low + 1, high + 1) for low, high in pairwise(edges)]


def season_name(calendar: Calendar, period: float) -> str:
    names = {steps: name for name, steps in calendar.cycles.items()}
    return names.get(round(period), f"season {period:g}")


def crossed(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the product of every pair of rows."""
    return (left[:, None] * right).reshape(-1, *right.shape[1:])


@dataclass(frozen=True)
class Timeline:
    """Consecutive positions of a calendar, and the seasons to describe them by.

    A season as long as the calendar's day, week or year follows the local clock and date. Any
    other counts steps.
    """

    calendar: Calendar
    first: int
    stop: int
    seasons: list[float]
    holidays: Holidays | None = None

    def __len__(self) -> int:
        return self.stop - self.first

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        return self.calendar.local_times(np.arange(self.first, self.stop))

    @cached_property
    def days(self) -> np.ndarray:
        """Each position's date, in days since 1970."""
        return self.times.to_numpy().astype("datetime64[D]").astype(np.int64)

    @cached_property
    def _months(self) -> np.ndarray:
        return self.times.to_numpy().astype("datetime64[M]").astype(np.int64)

    @cached_property
    def phases(self) -> dict[str, tuple[float, np.ndarray]]:
        """For each season, by name: its period in steps, and each position's phase."""
        phases = {}
        for period in self.seasons:
            name = season_name(self.calendar, period)
            phases[name] = period, self._phase(name, period)
        return phases

    def _phase(self, name: str, period: float) -> np.ndarray:
        if name == "year" and period <= 12:
            return self._months % 12 / 12
        if name == "year":
            return self.days % _YEAR / _YEAR
        if name == "week":
            return (self.days + 3) % 7 / 7  # 1970 began on a Thursday
        if name == "day":
            return self.calendar.share_of_day(self.times)
        if name == "hour":
            return (self.times - self.times.floor("h")).total_seconds().to_numpy() / 3600
        return np.arange(self.first, self.stop) % period / period

    def waves(self, name: str, n_harmonics: int) -> np.ndarray:
        period, phase = self.phases[name]
        return fourier(phase, [range(1, min(n_harmonics, int(period // 2)) + 1)])[0]

    @cached_property
    def weekdays(self) -> np.ndarray:
        return (self.phases["week"][1] == np.arange(7)[:, None] / 7) - 1 / 7

    @property
    def weekend(self) -> np.ndarray:
        return self.weekdays[5:].sum(0, keepdims=True)

    @cached_property
    def terms(self) -> list[Term]:
        """Return the columns from which a linear model can build any fixed seasonal pattern."""
        terms = []
        for name, (period, phase) in self.phases.items():
            if name == "week":
                terms.append(Term(name, self.weekdays))
            else:
                bands = octaves(min(int(period // 2), _MOST_HARMONICS))
                terms += [Term(name, waves) for waves in fourier(phase, bands)]
        if "day" in self.phases and "week" in self.phases:
            period, phase = self.phases["day"]
            bands = octaves(min(int(period // 2), _HARMONICS_AT_WEEKENDS))
            for band, waves in zip(bands, fourier(phase, bands), strict=True):
                terms.append(Term("week", waves * self.weekend))
                if band[-1] <= _HARMONICS_BY_WEEKDAY:
                    terms.append(Term("week", crossed(self.weekdays, waves)))
        if "day" in self.phases and "year" in self.phases:
            terms.append(Term("year", crossed(self.waves("year", 2), self.waves("day", 4))))
        if "year" in self.phases and self.phases["year"][0] <= 12:
            terms += self._trading_days()
        return terms + self._holiday_terms()

    @cached_property
    def columns(self) -> np.ndarray:
        """The (columns, times) of all terms."""
        return np.vstack([np.empty((0, len(self))), *(term.columns for term in self.terms)])

    @cached_property
    def _periods(self) -> tuple[np.ndarray, np.ndarray]:
        """The first day of each step, and the day after its last, in days since 1970."""
        days = self.calendar.step_days
        if days < 26:
            return self.days, self.days + ceil(days)
        months = round(days * 12 / _YEAR)
        start = (self._months - self._months % months).astype("datetime64[M]")
        first, stop = (each.astype("M8[D]").astype(np.int64) for each in (start, start + months))
        return first, stop

    @cached_property
    def _holiday_counts(self) -> dict[int, np.ndarray]:
        """The (names, times) holidays, by how many days, weeks or months earlier they fall."""
        if self.holidays is None or not self.holidays.days:
            return {}
        start, stop = self._periods
        shifts = {lag: lag * (stop - start) for lag in range(-2, 3)}
        return {lag: self.holidays.counts(start - by, stop - by) for lag, by in shifts.items()}

    def _holiday_terms(self) -> list[Term]:
        """Let all holidays share an effect, from which each departs as far as its days show."""
        if not (named := self._holiday_counts):
            return []
        holiday = {
            lag: np.minimum(counts.sum(0, keepdims=True), 1) for lag, counts in named.items()
        }
        ordinary = 1 - holiday[0]
        around = ordinary * np.vstack([holiday[lag] for lag in (-2, -1, 1, 2)])
        groups = [holiday[0], around, named[0], np.vstack([named[-1], named[1]])]
        if "week" in self.phases:
            weekday = self.weekdays > 0
            bridge = ordinary * (weekday[0] * holiday[-1] + weekday[4] * holiday[1])
            long_weekend = weekday[5:].sum(0) * ordinary * around.max(0)
            groups += [holiday[0] * weekday[5:], np.vstack([bridge, long_weekend])]
        if "day" in self.phases:
            waves = self.waves("day", 4)
            groups += [holiday[0] * waves, crossed(around[1:3], waves)]
        return [Term(SPECIAL_DAYS, columns) for columns in groups]

    def _trading_days(self) -> list[Term]:
        """Return what makes a month or quarter differ from itself in other years."""
        months = round(12 / self.phases["year"][0])
        start, stop = self._periods
        shifts = 2 - np.arange(7)[:, None]  # from Monday on: 1970 began on a Thursday
        counts = (stop + shifts) // 7 - (start + shifts) // 7
        weekdays = counts - counts.mean(0)
        sunday = easter_days(1970 + self._months // 12)
        holy_week = np.array(
            [(start <= day) & (day < stop) for day in sunday - np.arange(7)[:, None]]
        )
        in_spring = self._months % 12 // months
        usual = np.select([in_spring == 2 // months, in_spring == 3 // months], [0.33, 0.67])
        return [
            Term(SPECIAL_DAYS, weekdays[:5].sum(0, keepdims=True)),
            Term(SPECIAL_DAYS, weekdays),
            Term(SPECIAL_DAYS, holy_week.mean(0, keepdims=True) - usual),
        ]

    @cached_property
    def summary(self) -> dict[str, np.ndarray]:
        """Return a few named columns, for a network."""
        columns: dict[str, np.ndarray] = {}
        for name in self.phases:
            rows = self.weekdays if name == "week" else self.waves(name, 3 if name == "day" else 2)
            columns |= {f"{name} {k + 1}": row for k, row in enumerate(rows)}
        for lag, counts in self._holiday_counts.items():
            columns[f"holiday {lag:+}"] = np.minimum(counts.sum(0), 1)
        return columns


def easter_days(years: np.ndarray) -> np.ndarray:
    """Return Easter Sunday of each year, in days since 1970."""
    places, distinct = pd.factorize(years.clip(1, 9999))
    return np.array([_easter_day(year) for year in distinct.tolist()])[places]


@cache
def _easter_day(year: int) -> int:
    return (easter(year) - date(1970, 1, 1)).days
