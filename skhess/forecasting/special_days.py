"""Days that stand out month after month, or year after year."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter

from skhess.series.features import Timeline, easter_days
from skhess.series.filters import fill_forward, or_zero, ratio

#: Slots are worked out, and kept, for this many days at a time.
_ERA = 4096
#: From Carnival to Corpus Christi.
_AROUND_EASTER = range(-49, 62)
#: The kinds of day, with their numbers of slots in a table of effects. They are fitted in this
#: order, each to what those before it leave.
_KINDS = {
    "end of the month": 1,
    "day of the month": 31,
    "date": 12 * 31,
    "n-th weekday of a month": 12 * 5 * 7,
    "last such weekday": 12 * 7,
    "days from Easter": len(_AROUND_EASTER),
}
_FIRST_SLOTS = dict(zip(_KINDS, np.cumsum([0, *_KINDS.values()]), strict=False))
#: The last slot stays 0, and serves the days that are not of a kind.
N_SLOTS = sum(_KINDS.values()) + 1
#: An effect is kept as far as its squared t-statistic exceeds this.
_EVIDENCE, _EVIDENCE_FOR_FEASTS = 8, 3
#: Days that are special in much of the world, so that one sight of them counts: the New Year,
#: the first of May, Christmas week, and Maundy Thursday to Easter Monday.
_FEASTS = np.isin(
    np.arange(N_SLOTS),
    [
        *(_FIRST_SLOTS["date"] + np.array([0, 1, 4 * 31, *range(11 * 31 + 23, 12 * 31)])),
        *(_FIRST_SLOTS["days from Easter"] - _AROUND_EASTER.start + np.arange(-3, 2)),
    ],
)


def day_slots(first: int, stop: int) -> np.ndarray:
    """Return the (kinds, days) slots of a span of days since 1970."""
    eras = range(first // _ERA, (stop - 1) // _ERA + 1)
    slots = np.hstack([_slots_of_era(era) for era in eras])
    return slots[:, first % _ERA :][:, : stop - first]


@cache
def _slots_of_era(era: int) -> np.ndarray:
    days = era * _ERA + np.arange(_ERA)
    dates = pd.DatetimeIndex(days.astype("datetime64[D]"))
    month, day = dates.month.to_numpy() - 1, dates.day.to_numpy() - 1
    weekday, to_go = dates.day_of_week.to_numpy(), dates.days_in_month.to_numpy() - 1 - day
    keys = {
        "end of the month": to_go,
        "day of the month": day,
        "date": month * 31 + day,
        "n-th weekday of a month": (month * 5 + day // 7) * 7 + weekday,
        "last such weekday": np.where(to_go < 7, month * 7 + weekday, -1),
        "days from Easter": days - easter_days(dates.year.to_numpy()) - _AROUND_EASTER.start,
    }
    return np.array(
        [
            np.where((key >= 0) & (key < _KINDS[kind]), key + _FIRST_SLOTS[kind], N_SLOTS - 1)
            for kind, key in keys.items()
        ]
    )


def special_effects(
    tables: np.ndarray, key: tuple[np.ndarray, np.ndarray], days: np.ndarray
) -> np.ndarray:
    """Look days up in (ids, targets, slots) tables. The key's arrays broadcast against them."""
    first, (numbers, targets) = days.min(), key
    starts, places = (numbers * tables.shape[1] + targets) * N_SLOTS, days - first
    each = [tables.take(starts + slots[places]) for slots in day_slots(first, days.max() + 1)]
    return np.add.reduce(each, dtype=np.float64)


def fit_special_days(
    residuals: np.ndarray, timeline: Timeline, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each line's table, and the effects at its places as the other such days give them."""
    first = timeline.days[places[:, :1]]
    days = timeline.days[places] - first
    daily = _daily_departures(residuals, days)
    present, sizes = np.isfinite(daily), np.sort(np.abs(daily), axis=1)  # blanks sort last
    noise = 1.48 * or_zero(np.take_along_axis(sizes, present.sum(1, keepdims=True) // 2, 1))
    daily = or_zero(daily)

    tables, left_out = np.zeros((len(daily), N_SLOTS), np.float32), np.zeros_like(daily)
    for of_kind in day_slots(first.min(), first.max() + daily.shape[1]):
        used, slots = np.unique(of_kind, return_inverse=True)
        slots = slots[first - first.min() + np.arange(daily.shape[1])]
        count, total, squares = (_sum_by(slots, v, len(used)) for v in (present, daily, daily**2))
        kept = _share_kept(used, count, total, squares, noise)
        tables[:, used] += kept * ratio(total, count)
        count, total, kept = (np.take_along_axis(v, slots, 1) for v in (count, total, kept))
        left_out += kept * ratio(total - daily, count - present)
        daily = daily - present * kept * ratio(total, count)
    return tables, np.take_along_axis(left_out, days, 1)


def _daily_departures(residuals: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Return each day's mean less the median of the fortnight around it; NaN if it is blank."""
    count = _sum_by(days, np.isfinite(residuals), days.max() + 1)
    daily = _sum_by(days, or_zero(residuals), days.max() + 1) / np.where(count > 0, count, np.nan)
    return daily - median_filter(or_zero(fill_forward(daily)), size=(1, 15), mode="reflect")


def _share_kept(
    slots: np.ndarray, count: np.ndarray, total: np.ndarray, squares: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return the factor for each slot's mean, given its moments and an ordinary day's noise."""
    signal = ratio(total**2, count)
    variance = (np.maximum(squares - signal, 0) + 2 * noise**2) / (count + 1)
    evidence = np.where(_FEASTS[slots], _EVIDENCE_FOR_FEASTS, _EVIDENCE)
    eligible = ((count > 1) | _FEASTS[slots]) & (slots < N_SLOTS - 1)
    return ratio(signal - evidence * variance, signal).clip(0, 1) * eligible


def _sum_by(keys: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Sum each line's values by their keys."""
    flat = keys + size * np.arange(len(keys))[:, None]
    return np.bincount(flat.ravel(), values.ravel(), size * len(keys)).reshape(-1, size)
