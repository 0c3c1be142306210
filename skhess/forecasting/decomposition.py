"""Fit the transforms of ``strategy="auto"``, and choose their seasons."""

from dataclasses import replace
from typing import NamedTuple

from skhess.forecasting.box_cox import BoxCox, choose_power
from skhess.forecasting.options import Options
from skhess.forecasting.structure import Structure
from skhess.series.cycles import find_cycles
from skhess.series.history import History
from skhess.series.holidays import Holidays

#: Only this many of a series' latest values are fitted.
LATEST_ROWS = 2**16
#: A calendar's cycle may be a season once this share of it, and this many steps, have come again.
_SHARE_SEEN_AGAIN, _STEPS_SEEN_AGAIN = 0.15, 8


class Decomposition(NamedTuple):
    """A history, its transforms, and what they leave of it."""

    history: History
    box_cox: BoxCox
    structure: Structure
    #: Each block of time is transformed by a fit that held it out.
    residuals: History


def candidate_seasons(history: History) -> list[float]:
    length = history.lengths.max()
    return [
        period
        for period in history.schema.calendar.cycles.values()
        if length - period >= max(_SHARE_SEEN_AGAIN * period, min(period, _STEPS_SEEN_AGAIN))
    ]


def decompose(history: History, options: Options) -> Decomposition:
    """Fit the transforms, and again for as long as they leave a cycle over."""
    history = history.tail(LATEST_ROWS)
    seasons = candidate_seasons(history) if options.seasons is None else options.seasons
    holidays = None if options.holidays is None else Holidays.of(options.holidays, history)
    for rounds_left in (2, 1, 0):
        power = options.power
        if power is None:
            power = choose_power(history, round(min(seasons, default=1)))
        box_cox = BoxCox.fit(history, power)
        transformed = box_cox.apply(history)
        structure, residuals = Structure.fit(transformed, seasons, holidays, options.n_jobs)
        if options.seasons is not None or not rounds_left:
            break
        # These still have their wild values, which may be the peaks of a long cycle.
        left = transformed.with_targets(transformed.targets - residuals.explained)
        found = find_cycles(left, seasons)
        if not found:
            break
        seasons = sorted([*seasons, *found])
    if options.seasons is not None:
        structure = replace(structure, evident_seasons=options.seasons)
    return Decomposition(history, box_cox, structure, residuals)
