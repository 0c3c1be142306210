"""What ten times the regressors, columns, series, points or steps costs, in fresh processes."""

import numpy as np
import pandas as pd

from common import publish
from skhess import MLPForecaster
from speed.timing import in_fresh_process, series


def daily(n_rows, n_columns):
    rng = np.random.default_rng(0)
    week = np.sin(np.arange(n_rows) * 2 * np.pi / 7)[:, None] * rng.uniform(1, 3, n_columns)
    walks = 0.2 * rng.normal(size=(n_rows, n_columns)).cumsum(0)
    values = 50 + week + walks + rng.normal(size=walks.shape)
    return pd.DataFrame(values, pd.date_range("2020", periods=n_rows)).add_prefix("x")


def fit_and_forecast(y, steps, exog=None):
    model = MLPForecaster(random_state=0)
    return lambda: model.fit_series(y, horizon=steps, exog=exog).forecast_table(steps, exog=exog)


def regressors(count):
    exog = daily(2028, count)
    return fit_and_forecast(exog.iloc[:2000, :3].sum(axis=1), 28, exog)


def columns(count):
    return fit_and_forecast(daily(1000, count), 28)


def short_series(count):
    return fit_and_forecast(daily(60, count).unstack(), 12)


def points(count):
    return fit_and_forecast(series(count), 24)


def windows(count):
    y, model = series(count), MLPForecaster(168, strategy="recursive", random_state=0)
    return lambda: model.fit_series(y).forecast(24)


def steps(count):
    model = MLPForecaster(random_state=0).fit_series(series(5000))
    return lambda: model.forecast_table(count)


def update(count):
    y = series(count + 24)
    model = MLPForecaster(random_state=0).fit_series(y[:count])
    return lambda: model.update(y[count:]).forecast_table(24)


JOBS = {
    "regressors, on 2,000 days": (regressors, [10, 100]),
    "joint columns of 1,000 days": (columns, [5, 50, 500]),
    "series of 60 days": (short_series, [500, 5000, 50_000]),
    "hourly points": (points, [5000, 50_000, 10_000_000]),
    "hourly points, recursive with 168 lags": (windows, [10_000_000]),
    "steps, forecast alone": (steps, [10_000, 100_000]),
    "points before an update by 24, and a forecast": (update, [5000, 50_000]),
}


def main():
    rows = []
    for name, (job, counts) in JOBS.items():
        for count in counts:
            setup = f"from speed import growth\nrun = growth.{job.__name__}({count})"
            took, before, peak = in_fresh_process(setup, "run()")
            rows.append({"what": name, "count": f"{count:,}", "seconds": took})
            rows[-1] |= {"peak MB before": before, "peak MB": peak}
            print(rows[-1], flush=True)
    publish("speed_growth", rows)
