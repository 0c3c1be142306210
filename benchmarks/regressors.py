"""Backtests with and without known regressors, beside skforecast with gradient boosting."""

from time import perf_counter

import pandas as pd
from lightgbm import LGBMRegressor
from skforecast.model_selection import TimeSeriesFold, backtesting_forecaster
from skforecast.recursive import ForecasterRecursive

from common import read
from skhess import MLPForecaster, backtest

ORIGINS = 30
#: For each series: its frequency, the steps to forecast, and the lags that the peer tries.
TASKS = {
    "exog_bike_sharing": ("h", 24, (24, 169)),
    "exog_oldman_river": ("D", 7, (7, 28)),
    "exog_vic_electricity": ("D", 7, (7, 28)),
}


def timed_peer(y, exog, steps, lags):
    start = perf_counter()
    forecaster = ForecasterRecursive(LGBMRegressor(random_state=0, verbose=-1), lags=lags)
    folds = TimeSeriesFold(
        steps, initial_train_size=len(y) - ORIGINS * steps, refit=True, fixed_train_size=False
    )
    scores, _ = backtesting_forecaster(
        forecaster, y, folds, "mean_absolute_error", exog=exog, show_progress=False
    )
    return scores.iloc[0, 0], perf_counter() - start


def main():
    rows = []
    for name, (frequency, steps, peer_lags) in TASKS.items():
        frame = read(name).asfreq(frequency)
        y = frame.pop("value")
        for exog in (None, frame):
            start = perf_counter()
            model = MLPForecaster(random_state=0)
            errors = backtest(model, y, steps, n_origins=ORIGINS, exog=exog, coverage=None).summary[
                "MAE"
            ]
            seconds = perf_counter() - start
            peer, peer_seconds = min(timed_peer(y, exog, steps, lags) for lags in peer_lags)
            rows.append(
                {
                    "series": name.removeprefix("exog_"),
                    "regressors": "no" if exog is None else "yes",
                    "skhess MAE": errors["forecaster"],
                    "LightGBM MAE": peer,
                    "seasonal naive MAE": errors["seasonal naive"],
                    "skhess s": seconds,
                    "LightGBM s": peer_seconds,
                }
            )
    print(pd.DataFrame(rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
