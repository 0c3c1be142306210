"""The result of a backtest: every forecast beside what happened, and their summaries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skhess.evaluation.baseline import naive_errors, naive_forecasts
from skhess.series.history import History, Origins


@dataclass(frozen=True)
class Backtest:
    """What :func:`backtest` returns. It unpacks as ``forecasts, summary``.

    After a long table in polars or Arrow these are in that library, with the index as a column.

    Attributes
    ----------
    forecasts : DataFrame
        A row for each forecast: ``series``, ``cutoff`` (the last time known), ``time``, ``step``,
        ``actual`` (NaN where blank), ``forecast``, ``lower``, ``upper`` and ``seasonal_naive``.
        Given several coverages, the ends are ``lower_80``, ``upper_80`` and so on.
    summary : DataFrame
        ``MAE``, ``RMSE``, ``MASE``, ``bias``, ``WAPE``, ``quantile_loss``, ``coverage`` and
        ``hit_rate``, for the forecaster and for the seasonal naive forecast.
    by_series, by_step : DataFrame
        The forecaster's scores for each series, and at each step, with ``seasonal_naive_MAE``.
    season : int
        The period of the seasonal naive forecast.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skhess import backtest
    >>> from skhess.datasets import load_sunspots
    >>> result = backtest(Ridge(), load_sunspots(), steps=3)
    >>> result.summary.index.tolist(), result.by_step.index.tolist()
    (['forecaster', 'seasonal naive'], [1, 2, 3])
    """

    forecasts: Any
    summary: Any
    by_series: Any
    by_step: Any
    season: int

    def __iter__(self) -> Iterator[Any]:
        return iter((self.forecasts, self.summary))

    def __getitem__(self, place: int) -> Any:
        return tuple(self)[place]


def report(
    history: History,
    origins: Origins,
    values: np.ndarray,
    ends: dict[str, float],
    season: int,
    season_of_mase: int,
) -> Backtest:
    """Tabulate (origins, steps, targets, values): the point, and any median and `ends`."""
    schema, steps = history.schema, np.arange(values.shape[1])
    inside = origins.rows[:, None] + steps < history.stops[origins.series, None]
    cells = origin, step, target = np.nonzero(np.broadcast_to(inside[..., None], values.shape[:3]))
    first, values = history.positions(origins)[origin], values[cells]
    frame = pd.DataFrame(
        {
            "series": _series_names(history, history.numbers[origins.series][origin], target),
            "cutoff": schema.calendar.labels(first - 1),
            "time": schema.calendar.labels(first + step),
            "step": step + 1,
            "actual": history.actuals_after(origins, steps + 1)[cells],
            "forecast": values[:, 0],
            **dict(zip(ends, values[:, 2:].T, strict=True)),
            "seasonal_naive": naive_forecasts(history, origins, len(steps), season)[cells],
        }
    )
    if frame["actual"].isna().all():
        raise ValueError("Every value after the cutoffs is blank. Drop the series' blank end.")
    scale = naive_errors(history, origins, season_of_mase)[origin, target]
    previous = history.targets[origins.rows[origin] - 1, target]
    ours, naive = (
        _row_scores(frame, name, scale, previous) for name in ("forecast", "seasonal_naive")
    )
    ours = _with_interval_scores(ours, frame, values[:, 1:], ends)
    naive["quantile_loss"] = naive["MAE"]  # all its quantiles are the same

    means = pd.DataFrame([ours.mean(), naive.mean()], ["forecaster", "seasonal naive"])
    ours["seasonal_naive_MAE"] = naive["MAE"]
    views = [_scores(ours.groupby(frame[key], sort=False).mean()) for key in ("series", "step")]
    tables = [_scores(means), *views]
    if schema.library is None or not schema.long_table:
        return Backtest(frame, tables[0], tables[1], tables[2], season)
    library = schema.library.with_aliases(schema.index_names, ["series"], ["cutoff", "time"])
    summary, by_series, by_step = (
        library.convert(table.reset_index(names=table.index.name or "method")) for table in tables
    )
    return Backtest(library.convert(frame), summary, by_series, by_step, season)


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


def _row_scores(
    frame: pd.DataFrame, column: str, scale: np.ndarray, previous: np.ndarray
) -> pd.DataFrame:
    """Return what is averaged for each score; NaN in rows that do not count."""
    error, move = frame[column] - frame["actual"], frame["actual"] - previous
    hits = np.sign(move) == np.sign(frame[column] - previous)
    return pd.DataFrame(
        {
            "MAE": error.abs(),
            "RMSE": error**2,
            "MASE": error.abs() / scale,
            "bias": error,
            "WAPE": frame["actual"].abs(),
            "hit_rate": hits.astype(float).where(move.abs() > 0),
        }
    )


def _with_interval_scores(
    scores: pd.DataFrame, frame: pd.DataFrame, quantiles: np.ndarray, ends: dict[str, float]
) -> pd.DataFrame:
    actual, found = frame["actual"], {"quantile_loss": np.nan, "coverage": np.nan}
    if ends:
        levels = np.array([0.5, *ends.values()])
        found = {"quantile_loss": quantile_loss(actual.to_numpy(), quantiles, levels)}
    for lower, upper in zip(list(ends)[::2], list(ends)[1::2], strict=True):
        covered = actual.between(frame[lower], frame[upper]).astype(float)
        found[lower.replace("lower", "coverage")] = covered.where(actual.notna())
    return scores.drop(columns="hit_rate").assign(**found, hit_rate=scores["hit_rate"])


def quantile_loss(actual: np.ndarray, quantiles: np.ndarray, levels: np.ndarray) -> Any:
    """Return twice the mean pinball loss of each row of (rows, levels) quantiles."""
    misses = actual[:, None] - quantiles
    return 2 * np.maximum(levels * misses, (levels - 1) * misses).mean(1)


def _scores(means: pd.DataFrame) -> pd.DataFrame:
    sizes = means["WAPE"].where(means["WAPE"] > 0)
    return means.assign(RMSE=means["RMSE"] ** 0.5, WAPE=means["MAE"] / sizes)
