"""The result of a backtest: every forecast beside what happened, and their summary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from skhess.metrics import hit_rate
from skhess.series.history import History, Origins


class Backtest(NamedTuple):
    """What :func:`backtest` returns.

    Attributes
    ----------
    forecasts : DataFrame
        A row for each forecast: ``series``, ``cutoff`` (the last time known), ``time``, ``step``,
        ``actual`` (NaN where blank), ``forecast``, ``lower``, ``upper`` and ``seasonal_naive``.
    summary : DataFrame
        ``MAE``, ``RMSE``, ``MASE``, ``coverage`` and ``hit_rate``, for the forecaster and for the
        seasonal naive forecast.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skhess import backtest
    >>> from skhess.datasets import load_sunspots
    >>> backtest(Ridge(), load_sunspots(), steps=3).summary.index.tolist()
    ['forecaster', 'seasonal naive']
    """

    forecasts: pd.DataFrame
    summary: pd.DataFrame


def report(
    history: History, origins: Origins, columns: dict[str, np.ndarray], season: int
) -> Backtest:
    """Tabulate `columns` of (origins, steps, targets): "forecast", and any bounds."""
    schema, shape = history.schema, columns["forecast"].shape
    steps = np.arange(shape[1])
    last_season = history.before(history.targets, origins, season).mT
    too_short = origins.rows - history.starts[origins.series] < season
    columns = {
        "actual": history.actuals_after(origins, steps + 1),
        **columns,
        "seasonal_naive": np.where(
            too_short[:, None, None], last_season[:, -1:], last_season[:, steps % season]
        ),
    }
    inside = origins.rows[:, None] + steps < history.stops[origins.series, None]
    origin, step, target = np.nonzero(np.broadcast_to(inside[..., None], shape))
    first = history.positions(origins)[origin]
    frame = pd.DataFrame(
        {
            "series": _series_names(history, history.numbers[origins.series][origin], target),
            "cutoff": schema.calendar.labels(first - 1),
            "time": schema.calendar.labels(first + step),
            "step": step + 1,
            **{name: values[origin, step, target] for name, values in columns.items()},
        }
    )
    scale = _naive_errors(history, origins, season)[origin, target]
    return Backtest(frame, _summary(frame, scale, last_season[origin, -1, target]))


def _series_names(
    history: History, numbers: np.ndarray, targets: np.ndarray
) -> Sequence | pd.Index:
    schema = history.schema
    names = pd.Index(
        ["y" if name is None else name for name in schema.targets], tupleize_cols=False
    )
    if schema.ids is None:
        return names[targets]
    ids = schema.ids.to_flat_index()[numbers]
    return ids if len(names) == 1 else list(zip(ids, names[targets], strict=True))


def _naive_errors(history: History, origins: Origins, season: int) -> np.ndarray:
    """Return the seasonal naive forecast's mean absolute error up to each origin: MASE's scale."""
    counted = np.zeros(len(history.values), dtype=bool)
    counted[season:] = history.observed[season:] & history.observed[:-season]
    errors = np.abs(history.targets - np.roll(history.targets, season, axis=0))
    scales = np.full((len(origins.rows), errors.shape[1]), np.nan)
    firsts = history.starts[origins.series] + season
    enough = firsts < origins.rows
    if enough.any():  # one running sum would lose a small series after a large one
        bounds = np.column_stack([firsts, origins.rows])[enough].ravel()
        totals = np.add.reduceat(errors * counted[:, None], bounds)[::2]
        counts = np.add.reduceat(counted.astype(int), bounds)[::2, None]
        scales[enough] = np.where(totals > 0, totals / np.maximum(counts, 1), np.nan)
    return scales


def _summary(frame: pd.DataFrame, scale: np.ndarray, previous: np.ndarray) -> pd.DataFrame:
    known = frame["actual"].notna().to_numpy()
    if not known.any():
        raise ValueError("Every value after the cutoffs is blank. Drop the series' blank end.")
    frame, scale, previous = frame[known], scale[known], previous[known]
    rows = {}
    for name, column in [("forecaster", "forecast"), ("seasonal naive", "seasonal_naive")]:
        errors = (frame["actual"] - frame[column]).abs()
        rows[name] = {
            "MAE": errors.mean(),
            "RMSE": (errors**2).mean() ** 0.5,
            "MASE": (errors / scale).mean(),
            "coverage": np.nan,
            "hit_rate": hit_rate(frame["actual"], frame[column], previous=previous),
        }
    if "lower" in frame:
        rows["forecaster"]["coverage"] = (
            frame["actual"].between(frame["lower"], frame["upper"]).mean()
        )
    return pd.DataFrame.from_dict(rows, orient="index")
