"""The regret and cost of each way to choose among 80 candidates.

Regret is the choice's test MSE over the best candidate's, less 1, as a geometric mean. Every other
series, in alphabetical order, served to shape the expected error; --develop runs on those and
publishes nothing. Otherwise the report is on the rest.
"""

import sys
from time import perf_counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import TimeSeriesSplit

from common import PLAIN, publish, read, series_names
from skhess import (
    HessianGeneralizationScorer,
    HessianSearchCV,
    MLPForecaster,
    hessian_scorer,
    make_windows,
)

LAGS, SIZES, TEST_ROWS, N_BEST = 24, (240, 600, 1200), 300, 5
GRID = {
    "lags": [8, 24],
    "hidden_layer_sizes": [(32,), (100, 100)],
    "learning_rate": [1e-3, 1e-2],
    "batch_size": [16, 64],
    "max_steps": [30, 100, 300, 1000, 3000],
}
FAMILIES = {
    "ReLU, Adam": (PLAIN, {}),
    "tanh, Adam": (PLAIN | {"activation": "tanh"}, {}),
    "ReLU, SGD": (PLAIN | {"solver": "sgd"}, {"learning_rate": [3e-3, 3e-2]}),
    "default forecaster": ({}, {}),
}
ON_TRAINING_ROWS = ("expected_error", "weight_trace")


def task(family, X, y, n):
    """Return each rule's (log regret, seconds)."""
    settings, changes = FAMILIES[family]
    model, grid = MLPForecaster(random_state=0, **settings), GRID | changes
    misses = {}

    def test_error(fitted, *_):
        misses[len(misses)] = fitted.predict(X[n:]) - y[n:]
        return len(misses) - 1  # the key, by which each candidate finds its misses

    def search(cv, scoring):
        start = perf_counter()
        results = (
            HessianSearchCV(model, grid, cv=cv, scoring=scoring, refit=False)
            .fit(X[:n], y[:n])
            .cv_results_
        )
        return results, perf_counter() - start

    scorers = {name: HessianGeneralizationScorer(name) for name in ON_TRAINING_ROWS}
    whole, _ = search(None, scorers | {"key": test_error})
    folds, _ = search(
        TimeSeriesSplit(5), {"MSE": "neg_mean_squared_error", "hessian_scorer": hessian_scorer}
    )
    errors = np.array(
        [misses.get(key, np.full(len(y) - n, np.inf)) for key in whole["mean_test_key"]]
    )
    test = np.mean(errors**2, axis=1)

    def regret(scores, count=1):
        best = np.argsort(-np.nan_to_num(scores, nan=-np.inf), kind="stable")[:count]
        return np.log(np.mean(errors[best].mean(0) ** 2) / test.min())

    expected = whole["mean_test_expected_error"]
    regrets = {"a random candidate": np.mean(np.log(test[np.isfinite(test)] / test.min()))}
    regrets["no split: train MSE"] = regret(-whole["mean_train_error"])
    regrets |= {
        f"no split: {name}": regret(whole[f"mean_test_{name}"]) for name in ON_TRAINING_ROWS[::-1]
    }
    regrets[f"no split: expected_error, n_best={N_BEST}"] = regret(expected, N_BEST)
    for label, key in [
        ("one hold-out", "split4"),
        ("5 folds", "mean"),
    ]:  # the last fold is the hold-out
        regrets |= {
            f"{label}: {name}": regret(folds[f"{key}_test_{name}"])
            for name in ("MSE", "hessian_scorer")
        }
    regrets[f"5 folds: MSE, n_best={N_BEST}"] = regret(folds["mean_test_MSE"], N_BEST)
    return regrets


def tasks(names):
    """Yield the first and the last stretch of each series, at each size."""
    for name in names:
        X, y = make_windows(read(name)["value"], LAGS)
        for n in SIZES:
            spare = len(X) - n - TEST_ROWS
            for start in sorted({0, spare} if spare >= 0 else ()):
                rows = slice(start, start + n + TEST_ROWS)
                yield name, X[rows], y[rows].to_numpy(), n


def summarise(table, names):
    """Return "regret (90% interval)" for each column, resampling whole series."""
    groups = table.groupby(np.array(names))
    sums, counts = groups.sum().to_numpy(), groups.size().to_numpy()
    draws = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    low, high = np.quantile(
        sums[draws].sum(1) / counts[draws].sum(1)[:, None], [0.05, 0.95], axis=0
    )
    percent = 100 * np.expm1([table.mean(), low, high])
    return ["{:.1f} ({:.1f} to {:.1f})".format(*column) for column in percent.T]


def costs(X, y):
    """Time each rule's whole search, refit included, on one task."""
    one_hold_out = list(TimeSeriesSplit(5).split(X))[-1:]
    rules = {
        f"no split: {name}": (None, HessianGeneralizationScorer(name)) for name in ON_TRAINING_ROWS
    }
    for label, cv in [("one hold-out", one_hold_out), ("5 folds", TimeSeriesSplit(5))]:
        rules |= {
            f"{label}: MSE": (cv, "neg_mean_squared_error"),
            f"{label}: hessian_scorer": (cv, hessian_scorer),
        }
    seconds = {}
    for rule, (cv, scoring) in rules.items():
        start = perf_counter()
        HessianSearchCV(MLPForecaster(random_state=0, **PLAIN), GRID, cv=cv, scoring=scoring).fit(
            X, y
        )
        seconds[rule] = perf_counter() - start
    return seconds


def main(develop):
    chosen = list(tasks(series_names()[1 - develop :: 2]))
    names, tables = [name for name, *_ in chosen], {}
    for family in FAMILIES:
        tables[family] = pd.DataFrame(
            Parallel(-1)(delayed(task)(family, *each[1:]) for each in chosen)
        )
        print(
            family,
            len(chosen),
            "tasks",
            (100 * np.expm1(tables[family].mean())).round(1),
            flush=True,
        )
    tables["all"] = sum(tables.values()) / len(tables)
    report = pd.DataFrame({family: summarise(table, names) for family, table in tables.items()})
    report.insert(0, "rule", tables["all"].columns)
    _, X, y, n = next(each for each in chosen if each[-1] == SIZES[1])
    report["seconds"] = report["rule"].map(costs(X[:n], y[:n]))
    if not develop:
        publish("selection", report)


if __name__ == "__main__":
    main("--develop" in sys.argv)
