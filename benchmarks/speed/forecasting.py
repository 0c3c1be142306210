"""Each forecasting job, beside every peer that does it.

All use a 100-100 network, and as many steps of training. "default" is the default forecaster,
which does the same job with all its parts.
"""

from itertools import cycle

import numpy as np
import pandas as pd
from skforecast.model_selection import TimeSeriesFold, backtesting_forecaster
from skforecast.recursive import ForecasterRecursive, ForecasterRecursiveMultiSeries
from sktime.forecasting.compose import make_reduction

from common import PLAIN, long_frame, mlp_regressor, neuralforecast_mlp, publish
from skhess import MLPForecaster, backtest, make_windows
from skhess.sktime import SktimeMLPForecaster
from speed.timing import seconds, series, table

LAGS, BATCH, EPOCHS, ROWS = 24, 32, 20, 1600
STEPS = EPOCHS * ROWS // BATCH
Y = series(ROWS + LAGS)
Y32 = Y.astype("float32")


def both(**changes):
    settings = PLAIN | {"strategy": "recursive", "max_steps": STEPS} | changes
    return MLPForecaster(LAGS, random_state=0, **settings), MLPForecaster(random_state=0)


def skforecast():
    return ForecasterRecursive(mlp_regressor(EPOCHS), lags=LAGS)


def reduction():
    return make_reduction(mlp_regressor(EPOCHS), window_length=LAGS)


def neuralforecast(horizon, steps=STEPS, batch=BATCH):
    return neuralforecast_mlp(
        horizon, LAGS, hidden_size=100, max_steps=steps, windows_batch_size=batch
    )


def row(job, run, models, peers):
    times = {name: seconds(call) for name, call in peers.items()}
    fastest = min(times, key=times.get)
    ours, *default = (seconds(lambda model=model: run(model)) for model in models)
    print(job, ours, default, times, flush=True)
    return {
        "job": job,
        "ms": 1e3 * ours,
        "fastest peer": fastest,
        "x": times[fastest] / ours,
        "x, default": times[fastest] / default[0] if default else np.nan,
    }


def varying(steps):
    """A model keeps its latest paths, so the very same request again would time nothing."""
    return cycle([steps, steps + 1])


def windows():
    for n in (1000, 1_000_000):
        y = series(n)
        peers = {"skforecast": lambda y=y.astype("float32"): skforecast().create_train_X_y(y)}  # noqa: B008
        yield row(
            f"make_windows, {n:,} points", lambda _, y=y: make_windows(y, LAGS), [None], peers
        )


def predictions():
    X, y = table(1_000_000, LAGS)
    peer, *models = (model.fit(X[:ROWS], y[:ROWS]) for model in (mlp_regressor(EPOCHS), *both()))
    for rows in (X[:1], X):
        peers = {"MLPRegressor": lambda rows=rows: peer.predict(rows)}
        yield row(
            f"predict, {len(rows):,} rows",
            lambda model, rows=rows: model.predict(rows),
            models,
            peers,
        )


def forecasts():
    models = [model.fit_series(Y) for model in both()]
    long, short = varying(1000), varying(48)
    recursive, reduced = skforecast(), reduction().fit(Y32)
    recursive.fit(Y32, store_in_sample_residuals=True)
    peers = {
        "skforecast": lambda: recursive.predict(1000),
        "sktime": lambda: reduced.predict(np.arange(1, 1001)),
    }
    yield row("forecast, 1,000 steps", lambda model: model.forecast(next(long)), models, peers)
    peers = {
        f"skforecast, {method}": lambda method=method: recursive.predict_interval(48, method=method)
        for method in ("conformal", "bootstrapping")
    }
    yield row(
        "intervals, 48 steps", lambda model: model.forecast_interval(next(short)), models, peers
    )


def backtests():
    y = series(ROWS + LAGS + 240)
    for refit, n_origins, steps in [(True, 10, 24), (False, 120, 2)]:
        folds = TimeSeriesFold(
            steps, initial_train_size=ROWS + LAGS, refit=refit, fixed_train_size=True
        )
        options = {"n_origins": n_origins, "window": ROWS + LAGS, "refit": refit, "coverage": None}
        frame = long_frame(pd.concat({0: y}))
        peers = {
            "skforecast": lambda folds=folds: backtesting_forecaster(
                skforecast(),
                y.astype("float32"),
                folds,
                "mean_absolute_error",
                n_jobs=1,
                show_progress=False,
            ),
            "neuralforecast": lambda h=steps, n=n_origins, refit=refit, frame=frame: neuralforecast(
                h
            ).cross_validation(frame, n_windows=n, step_size=h, refit=refit),
        }
        job = f"backtest, {n_origins} origins, {'refits' if refit else 'one fit'}"
        yield row(job, lambda model, h=steps, o=options: backtest(model, y, h, **o), both(), peers)


def panels():
    n_series, length, batch = 10_000, 100, 256
    steps = n_series * (length - LAGS) // batch  # one epoch
    values = series(n_series * length).to_numpy().reshape(n_series, length).T
    wide = pd.DataFrame(values * np.geomspace(1, 100, n_series), Y.index[:length]).rename(
        columns=str
    )
    panel, wide = wide.unstack(), wide.astype("float32")
    frame = long_frame(panel)
    neural = neuralforecast(12, steps, batch)
    multi = ForecasterRecursiveMultiSeries(mlp_regressor(1, batch), lags=LAGS, encoding=None)
    models = both(max_steps=steps, batch_size=batch)
    peers = {"neuralforecast": lambda: neural.fit(frame), "skforecast": lambda: multi.fit(wide)}
    yield row(
        "panel of 10,000: fit", lambda model: model.fit_series(panel, horizon=12), models, peers
    )
    peers = {"neuralforecast": neural.predict, "skforecast": lambda: multi.predict(12)}
    ahead = varying(12)
    yield row("panel of 10,000: forecast", lambda model: model.forecast(next(ahead)), models, peers)


def adapter():
    horizon, models, peer = (
        np.arange(1, 25),
        [SktimeMLPForecaster(model) for model in both()],
        reduction(),
    )
    yield row(
        "sktime: fit", lambda model: model.fit(Y), models, {"make_reduction": lambda: peer.fit(Y32)}
    )
    peers = {"make_reduction": lambda: peer.predict(horizon)}
    horizons = (np.arange(steps) + 1 for steps in varying(24))
    yield row(
        "sktime: predict 24 steps", lambda model: model.predict(next(horizons)), models, peers
    )


def main():
    jobs = (windows, predictions, forecasts, backtests, panels, adapter)
    publish("speed_forecasting", [each for job in jobs for each in job()])
