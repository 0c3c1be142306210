"""What a fit decided, in words."""

import numpy as np

from skhess.forecasting.box_cox import BoxCox
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.structure import Structure


def describe_fit(model: ForecastModel, members: dict[str, float]) -> str:
    tail, schema = model.tail, model.tail.schema
    named = {period: f"{name} ({period} steps)" for name, period in schema.calendar.cycles.items()}
    seasons = [named.get(round(period), f"{period:g} steps") for period in model.seasons]
    n_ended = int((tail.ends < tail.ends.max()).sum())
    lines = {
        "series": f"{schema.n_ids * tail.n_targets:,}"
        + f", of which {n_ended:,} ended early" * bool(n_ended),
        "latest time": schema.calendar.label(tail.ends.max() - 1),
        "horizon": f"{model.horizon} steps",
        "seasons": ", ".join(seasons) or "none",
        "transform": "none",
        "bounds": _bounds(model),
        "known regressors": ", ".join(schema.exog.categories),
        "past regressors": ", ".join(schema.past_exog.categories),
        "static attributes": ", ".join(schema.static),
    }
    for part in model.transforms:
        if isinstance(part, BoxCox) and part.power != 1:
            lines["transform"] = f"Box-Cox, power {part.power:.2f}" if part.power else "logarithm"
        if isinstance(part, Structure) and part.holidays is not None:
            lines["holidays"] = f"{len(part.holidays.days)}, with the days around them"
    lines["members"] = ", ".join(f"{name} {weight:.0%}" for name, weight in members.items())
    return "\n".join(f"{name + ':':<19}{text}" for name, text in lines.items() if text)


def _bounds(model: ForecastModel) -> str:
    lows, high = model.bounds.at(model.tail, model.tail.latest)[0], model.bounds.high
    limits = []
    if np.isfinite(lows).any():
        where = "" if np.isfinite(lows).all() else " for the series that were never negative"
        limits.append(f"at least {lows.max():g}{where}")
    if np.isfinite(high):
        limits.append(f"at most {high:g}")
    return " and ".join(limits) or "none"
