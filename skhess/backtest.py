"""Forecast from past cutoffs as if the rest were still unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from skhess._utils.arguments import flag, integer, named_intervals, optional_integer
from skhess._utils.parallel import run_tasks
from skhess._utils.sampling import chunks
from skhess.estimator.series_fitting import fit_histories, options_of
from skhess.evaluation.baseline import naive_seasons
from skhess.evaluation.report import Backtest, report
from skhess.forecasting.model import ForecastModel, check_steps, require_room
from skhess.forecasting.parts import SeriesChange
from skhess.forecasting.prediction import Request
from skhess.series.history import History, Origins
from skhess.series.tables import read_series

_MOST_REFITS_AT_ONCE = 12
_MOST_ROWS_AT_ONCE = 2_000_000


def backtest(
    forecaster: Any,
    y: Any,
    steps: int | None = None,
    *,
    n_origins: int = 5,
    stride: int | None = None,
    window: int | None = None,
    refit: bool = True,
    horizon: int | None = None,
    exog: Any = None,
    past_exog: Any = None,
    target: Any = None,
    time: Any = None,
    id: Any = None,
    static: Any = None,
    coverage: float | Sequence[float] | None = 0.9,
    season: int | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Backtest:
    """Replay the past: forecast from several cutoffs, each with only what was known by then.

    Parameters
    ----------
    forecaster : estimator
        An :class:`MLPForecaster`, a search, or any regressor. Copies of it are fitted.
    y : Series, DataFrame, array-like or table
        As for :meth:`MLPForecaster.fit_series`. A panel's series share their cutoffs.
    steps : int, optional
        How far to forecast from each cutoff; by default, `horizon` or 1.
    n_origins : int, default=5
        The number of cutoffs. The last forecast ends where the data do.
    stride : int, optional
        The steps between cutoffs; by default, `steps`.
    window : int, optional
        Train on just this many latest steps. By default the training set expands.
    refit : bool, default=True
        If False, fit at the first cutoff only, and then just move the origin.
    horizon : int, optional
        The steps to train for; by default, `steps`. For a model that is rolled forward, the steps
        that it predicts at once; by default, 1.
    exog, past_exog : column names, Series, DataFrame or array-like, optional
        Regressors over all of y, known in advance or only afterwards.
    target, time, id, static : column names, optional
        For a long table, as in :meth:`MLPForecaster.fit_series`.
    coverage : float, sequence of float or None, default=0.9
        The coverage of the interval, or of several; None for none.
    season : int, optional
        The period of the seasonal naive forecast and of MASE. By default the forecast has the
        season that served best before the first cutoff, and MASE the shortest.
    n_jobs : int, optional
        The joblib workers that share the refits.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    Backtest
        Its ``forecasts`` and their ``summary``.

    Examples
    --------
    >>> from skhess import MLPForecaster, backtest
    >>> from skhess.datasets import load_sea_temperatures
    >>> forecasts, summary = backtest(MLPForecaster(random_state=0), load_sea_temperatures(), 3)
    >>> len(forecasts), summary["MASE"].idxmin()
    (15, 'forecaster')
    """
    horizon = optional_integer("horizon", horizon)
    steps = check_steps((horizon or 1) if steps is None else steps)
    if horizon is None and not options_of(forecaster).recursive:
        horizon = steps
    ends = named_intervals(coverage)
    if ends and np.isscalar(coverage):
        ends = dict(zip(["lower", "upper"], ends.values(), strict=True))
    levels = np.array([0.5, *ends.values()]) if ends else None
    history = read_series(y, exog, past_exog, target=target, time=time, id=id, static=static)
    cutoffs = _cutoffs(
        history, steps, integer("n_origins", n_origins), optional_integer("stride", stride)
    )
    require_room(history, len(cutoffs) * len(history.lengths), steps, levels)
    replay = _Replay(
        forecaster, history, steps, horizon, optional_integer("window", window), levels
    )
    season = optional_integer("season", season)
    seasons = (season, season) if season else naive_seasons(replay.known_at(cutoffs[0]), steps)

    tasks = [[cutoffs]]
    if flag("refit", refit):
        share = ceil(len(cutoffs) / effective_n_jobs(n_jobs))
        size = min(share, _MOST_REFITS_AT_ONCE, _MOST_ROWS_AT_ONCE // len(history.values))
        tasks = [list(cutoffs[part, None]) for part in chunks(len(cutoffs), size)]
    unit = "fit" if flag("verbose", verbose) else None
    parts = [part for done in run_tasks(replay.run, tasks, n_jobs, unit) for part in done]
    return report(history, _origins_at(history, cutoffs), np.concatenate(parts), ends, *seasons)


def _cutoffs(history: History, steps: int, n_origins: int, stride: int | None) -> np.ndarray:
    """Return the position of each origin's first forecast."""
    stride = stride or steps
    tested = steps + (n_origins - 1) * stride
    span = history.ends.max() - history.firsts.min()
    if span < tested + 2:
        raise ValueError(
            f"{n_origins:,} origins of {steps:,} steps, {stride:,} apart, need at least "
            f"{tested + 2:,} rows, but {span:,} were given. Lower n_origins, steps or stride."
        )
    return history.ends.max() - tested + stride * np.arange(n_origins)


def _origins_at(history: History, cutoffs: np.ndarray) -> Origins:
    """Return an origin for each cutoff and each series that runs across it."""
    to_go = history.ends - cutoffs[:, None]
    which, series = np.nonzero((to_go > 0) & (to_go < history.lengths))
    return Origins(series, history.stops[series] - to_go[which, series])


@dataclass(frozen=True)
class _Replay:
    """The work of a backtest, in a form that can be sent to a worker."""

    forecaster: Any
    history: History
    steps: int
    horizon: int | None
    window: int | None
    levels: np.ndarray | None

    def known_at(self, cutoff: int) -> History:
        return self.history.between(cutoff - (self.window or 2**40), cutoff)

    def run(self, served: list[np.ndarray]) -> list[np.ndarray]:
        """Fit at the first of each array of cutoffs, and give points and quantiles from all."""
        histories = [self.known_at(cutoffs[0]) for cutoffs in served]
        fits = fit_histories(
            self.forecaster, histories, self.horizon, intervals=self.levels is not None
        )
        results = []
        for cutoffs, (_, model) in zip(served, fits, strict=True):
            history = self.history
            if self.window is not None:
                history = history.between(cutoffs[0] - self.window, history.ends)
            origins = _origins_at(history, cutoffs)
            model = _with_late_series(model, history, origins)
            request = Request(history, origins, self.steps)
            results.append(model.point_and_quantiles(request, self.levels))
        return results


def _with_late_series(model: ForecastModel, history: History, origins: Origins) -> ForecastModel:
    """Add the series that began after the fit, each as it was at its first origin."""
    late = ~np.isin(history.numbers, model.tail.numbers)
    series, first = np.unique(origins.series, return_index=True)
    if not late[series].any():
        return model
    stops, sources = history.firsts.copy(), np.arange(history.schema.n_ids)
    stops[series] = history.positions(origins)[first]
    sources[history.numbers[late]] = -1
    new = history.between(history.firsts, np.where(late, stops, history.firsts))
    return model.for_series(SeriesChange.of(new, sources))
