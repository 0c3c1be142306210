"""One step ahead: the default forecaster beside RidgeCV and MLPRegressor, on the same windows."""

from time import perf_counter

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

from common import geometric_mean, publish, read, series_names
from skhess import MLPForecaster, make_windows

LAGS, TRAINING_SIZES, TEST_ROWS = 24, (240, 1200), 300
PEERS = {
    "RidgeCV": lambda: RidgeCV(np.logspace(-3, 4, 15)),
    "MLPRegressor": lambda: MLPRegressor(random_state=0),
}


def peer_predictions(model, X, y, n, *, by_window):
    """Centre on each window's mean, or on the series', and scale by what is left."""
    level = X.mean(1) if by_window else np.full(len(X), X[:n].mean())
    centred = X - level[:, None]
    scale = centred[:n].std()
    model.fit(centred[:n] / scale, (y - level)[:n] / scale)
    return model.predict(centred[n:] / scale) * scale + level[n:]


def task(X, y, n):
    def error(predictions):
        return np.mean((predictions - y[n:]) ** 2)

    ours = error(MLPForecaster(random_state=0).fit(X[:n], y[:n]).predict(X[n:]))
    return {
        f"{name}, {centring}": ours / error(peer_predictions(make(), X, y, n, by_window=by_window))
        for centring, by_window in [("centred by window", True), ("standardised", False)]
        for name, make in PEERS.items()
    }


def main():
    ratios, seconds = {}, []
    for name in series_names():
        X, y = (part.to_numpy() for part in make_windows(read(name)["value"], LAGS))
        for n in TRAINING_SIZES:
            if len(X) >= n + 100:
                ratios[f"{name}, {n}"] = task(X[: n + TEST_ROWS], y[: n + TEST_ROWS], n)
        if len(X) >= 1000:
            with threadpool_limits(1):
                start = perf_counter()
                MLPForecaster(random_state=0).fit(X[:1000], y[:1000])
                seconds.append(perf_counter() - start)
    table = pd.DataFrame(ratios).T
    print(table.round(3).to_string())
    publish(
        "accuracy",
        [
            {
                "peer": peer,
                "geometric mean": geometric_mean(column),
                "worst": column.max(),
                "worst task": column.idxmax(),
                "tasks won": f"{(column < 1).sum()} of {len(column)}",
            }
            for peer, column in table.items()
        ],
    )
    publish(
        "default_fit",
        [{"series": len(seconds), "median s": np.median(seconds), "slowest s": max(seconds)}],
    )


if __name__ == "__main__":
    main()
