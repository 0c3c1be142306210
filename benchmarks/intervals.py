"""Nominal 90% intervals over rolling origins, at steps 1 and 12, beside AutoETS."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from common import geometric_mean, interval_score, publish, read, series_names
from skhess import MLPForecaster, backtest

STEPS, ORIGINS, LONGEST = 12, 200, 4000


def forecasts(y):
    """Fit once, then move through origins that spread over the last third of the series."""
    stride = max(1, len(y) // 3 // ORIGINS)
    model = MLPForecaster(random_state=0)
    return backtest(model, y, STEPS, n_origins=ORIGINS, stride=stride, refit=False).forecasts


def auto_ets(y, cutoffs):
    from statsforecast.models import AutoETS

    # It gets the likeliest short cycle, and drops the season itself where that fits better.
    filled, known = y.ffill().to_numpy(), y.index.searchsorted(cutoffs, side="right")
    changes = pd.Series(np.diff(filled[: known[0]]))
    season = max((7, 12, 24, 48), key=changes.autocorr)
    model = AutoETS(season).fit(filled[: known[0]])
    found = [model.forward(filled[:stop], STEPS, level=[90]) for stop in known]
    return [np.concatenate([each[bound] for each in found]) for bound in ("lo-90", "hi-90")]


def measure(name):
    y = read(name)["value"][-LONGEST:]
    frame = forecasts(y)
    peer = frame.copy()
    peer["lower"], peer["upper"] = auto_ets(y, frame["cutoff"].unique())
    rows = []
    for method, table in [("skhess", frame), ("AutoETS", peer)]:
        for step in (1, STEPS):
            actual, lower, upper = (
                table[table["step"] == step].dropna()[["actual", "lower", "upper"]].to_numpy().T
            )
            rows.append(
                {
                    "series": name,
                    "method": method,
                    "step": step,
                    "coverage": 100 * np.mean((lower <= actual) & (actual <= upper)),
                    "width": np.mean(upper - lower) / y.std(),
                    "score": np.mean(interval_score(actual, lower, upper)) / y.std(),
                }
            )
    return rows


def main():
    table = pd.DataFrame(sum(Parallel(-1)(map(delayed(measure), series_names())), []))
    print(table.pivot(index="series", columns=["method", "step"], values="coverage").round(1))
    publish(
        "intervals",
        [
            {
                "step": step,
                "method": method,
                "coverage %": part["coverage"].mean(),
                "lowest": part["coverage"].min(),
                "highest": part["coverage"].max(),
                "series within 86 to 94": int(part["coverage"].between(86, 94).sum()),
                "width": geometric_mean(part["width"]),
                "interval score": geometric_mean(part["score"]),
            }
            for (step, method), part in table.groupby(["step", "method"], sort=True)
        ],
    )


if __name__ == "__main__":
    main()
