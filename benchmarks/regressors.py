"""Backtests with known regressors, beside skforecast with LightGBM and statsforecast's MSTL."""

from time import perf_counter

import numpy as np
from lightgbm import LGBMRegressor
from skforecast.model_selection import TimeSeriesFold, backtesting_forecaster
from skforecast.recursive import ForecasterRecursive
from statsforecast.models import MSTL

from common import publish, read
from skhess import MLPForecaster, backtest

ORIGINS = 30
#: For each series: its frequency, the steps to forecast, its seasons, and the lags LightGBM tries.
TASKS = {
    "exog_bike_sharing": ("h", 24, [24, 168], (24, 169)),
    "exog_oldman_river": ("D", 7, [365], (7, 28)),
    "exog_vic_electricity": ("D", 7, [7, 365], (7, 28)),
}


def with_calendar(exog):
    times = exog.index
    calendar = {"hour": times.hour, "weekday": times.day_of_week, "day": times.day_of_year}
    return exog.assign(**{f"calendar_{name}": each for name, each in calendar.items()})


def ours(y, exog, steps, refit):
    start, model = perf_counter(), MLPForecaster(random_state=0)
    result = backtest(model, y, steps, n_origins=ORIGINS, refit=refit, exog=exog, coverage=None)
    return result.summary.loc["forecaster", "MAE"], perf_counter() - start


def lightgbm(y, exog, steps, refit, lags):
    start, first = perf_counter(), len(y) - ORIGINS * steps
    forecaster = ForecasterRecursive(LGBMRegressor(random_state=0, verbose=-1), lags=lags)
    folds = TimeSeriesFold(steps, initial_train_size=first, refit=refit, fixed_train_size=False)
    scores, _ = backtesting_forecaster(
        forecaster, y, folds, "mean_absolute_error", exog=with_calendar(exog), show_progress=False
    )
    return scores.iloc[0, 0], perf_counter() - start


def mstl(y, steps, seasons):
    """It takes no regressors, and reads the last twelve of its longest cycles."""
    values, errors = y.to_numpy(float), []
    for cutoff in range(len(y) - ORIGINS * steps, len(y), steps):
        found = MSTL(seasons).forecast(values[:cutoff][-12 * seasons[-1] :], steps)["mean"]
        errors.append(found - values[cutoff : cutoff + steps])
    return np.abs(errors).mean()


def main():
    rows = []
    for name, (frequency, steps, seasons, peer_lags) in TASKS.items():
        exog = read(name).asfreq(frequency)
        y = exog.pop("value")
        for refit in (True, False):
            error, seconds = ours(y, exog, steps, refit)
            peer, peer_seconds = min(lightgbm(y, exog, steps, refit, lags) for lags in peer_lags)
            rows.append(
                {
                    "series": name.removeprefix("exog_"),
                    "fits": ORIGINS if refit else 1,
                    "skhess MAE": error,
                    "LightGBM MAE": peer,
                    "MSTL MAE": mstl(y, steps, seasons) if refit else np.nan,
                    "skhess s": seconds,
                    "x LightGBM": peer_seconds / seconds,
                }
            )
    publish("regressors", rows)


if __name__ == "__main__":
    main()
