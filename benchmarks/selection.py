"""The regret of each way to choose among candidates, and what each term of the formula adds.

Regret is the choice's test MSE over the best candidate's, less 1, as a geometric mean. Every other
series, in alphabetical order, served to shape the expected error; --develop runs on those and
publishes nothing. Otherwise the report is on the rest.
"""

import sys
from dataclasses import asdict
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit
from torch.nn.utils import parameters_to_vector

from common import PLAIN, publish, read, series_names
from skhess import HessianSearchCV, MLPForecaster, hessian_scorer, make_windows
from skhess.regressor.ridge import fit_ridge

LAGS, SIZES, TEST_ROWS, N_BEST = 24, (240, 600, 1200), 300, 5
REFERENCE, WHOLE = "5 folds: MSE", "no split: expected error"
CONSTANTS = np.geomspace(0.01, 100, 17)


def alike_grid(seed):
    return {
        "lags": [8, 24],
        "hidden_layer_sizes": [(32,), (100, 100)],
        "learning_rate": [1e-3, 1e-2],
        "batch_size": [16, 64],
        "max_steps": [30, 100, 300, 1000, 3000],
    }


def mixed_grid(seed):
    """Draw 24 networks of unlike kinds, each to be trained for three lengths."""
    rng, grids = np.random.default_rng(seed), []

    def pick(*options):
        return options[rng.integers(len(options))]

    for _ in range(24):
        solver, rates = pick(("adam", (1e-3, 1e-2)), ("sgd", (3e-3, 3e-2)))
        drawn = {
            "hidden_layer_sizes": (pick(8, 16, 32, 64, 100, 200),) * pick(1, 2, 3, 4),
            "activation": pick("relu", "tanh"),
            "solver": solver,
            "learning_rate": pick(*rates),
            "alpha": pick(0, 0, 1e-4, 1e-2),
            "dropout": pick(0, 0, 0.2),
            "input_noise": pick(0, 0, 0.1, 0.3),
        }
        grids.append(
            {name: [value] for name, value in drawn.items()} | {"max_steps": [100, 400, 1200]}
        )
    return grids


FAMILIES = {
    "mixed, window scaling": ({}, mixed_grid),
    "mixed, standard scaling": ({"scaling": "standard"}, mixed_grid),
    "alike, ReLU": ({}, alike_grid),
    "alike, tanh": ({"activation": "tanh"}, alike_grid),
}


def measure(family, seed, X, y, n):
    """Return a row for each candidate that trained: its terms, its folds' scores, its misses."""
    settings, grid = FAMILIES[family]
    model, rows, starts = MLPForecaster(random_state=0, **PLAIN, **settings), [], {}

    def weights(fitted):
        return parameters_to_vector(fitted.to_torch().parameters()).detach()

    def record(fitted, *_):
        shape = fitted.lags, fitted.hidden_layer_sizes
        if shape not in starts:
            starts[shape] = weights(clone(fitted).set_params(max_steps=0).fit(X[:n], y[:n]))
        moved = (weights(fitted) - starts[shape]).square().sum().item() / n
        misses = fitted.predict(X[n:]) - y[n:]
        rows.append(asdict(fitted.curvature_) | {"moved": moved, "misses": misses})
        return len(rows) - 1  # the key, by which each candidate finds its row

    def search(cv, scoring):
        found = HessianSearchCV(model, grid(seed), cv=cv, scoring=scoring, refit=False)
        return pd.DataFrame(found.fit(X[:n], y[:n]).cv_results_)

    whole = search(None, {"key": record})
    folds = search(TimeSeriesSplit(5), {"MSE": "neg_mean_squared_error", "scorer": hessian_scorer})
    table = whole.join(pd.DataFrame(rows), "mean_test_key", "inner")
    table = table.join(folds.filter(regex="(mean|split4)_test"))
    lags = X[:n].to_numpy()
    return table.assign(linear_noise=fit_ridge(lags / lags.std(0), y[:n, None]).error[0])


def criteria(table):
    """Return each rule's values, of which the least is chosen, and those of each ablation."""
    t, noise = table, table["noise_variance"]
    terms = {
        "the count of inputs": noise * 4 * t["inputs_per_row"],
        "roughness": noise * 2 * t["roughness"],
        "flatness": noise * t["flatness"] ** 2 / 8,
        "the drift error": t["drift_error"] / 2,
    }
    whole = t["expected_error"]
    np.testing.assert_allclose(t["train_error"] + sum(terms.values()), whole)
    rules = {
        "no split: train MSE": t["train_error"],
        "no split: input trace": t["input_trace"].abs(),
        "no split: weight trace": t["mean_weight_trace"].abs(),
        WHOLE: whole,
        "one hold-out: MSE": -t["split4_test_MSE"],  # the last fold is the hold-out
        "one hold-out: hessian_scorer": -t["split4_test_scorer"],
        REFERENCE: -t["mean_test_MSE"],
        "5 folds: hessian_scorer": -t["mean_test_scorer"],
    }
    changes = {f"without {name}": whole - term for name, term in terms.items()}
    charge = whole - t["train_error"] - terms["the drift error"]
    changes["s² from a linear fit alone"] = whole + charge * (t["linear_noise"] / noise - 1)
    for constant in CONSTANTS:
        changes[constant] = changes["without flatness"] + noise * constant * t["moved"] / 8
    return rules, changes


def task(family, seed, X, y, n):
    """Return the log regret of each rule, and of each ablation."""
    table = measure(family, seed, X, y, n)
    misses = np.array(table["misses"].tolist())
    test = np.mean(misses**2, axis=1)

    def regret(values, count=1):
        best = np.argsort(values.fillna(np.inf).to_numpy(), kind="stable")[:count]
        return np.log(np.mean(misses[best].mean(0) ** 2) / test.min())

    rules, changes = criteria(table)
    regrets = {"a random candidate": np.mean(np.log(test / test.min()))}
    regrets |= {name: regret(values) for name, values in rules.items()}
    regrets |= {
        f"{name}, n_best={N_BEST}": regret(rules[name], N_BEST) for name in (WHOLE, REFERENCE)
    }
    return regrets, {name: regret(values) for name, values in changes.items()}


def tasks(names):
    """Yield the first and the last stretch of each series, at each size."""
    for name in names:
        X, y = make_windows(read(name)["value"], LAGS)
        for n in SIZES:
            spare = len(X) - n - TEST_ROWS
            for start in sorted({0, spare} if spare >= 0 else ()):
                rows = slice(start, start + n + TEST_ROWS)
                yield name, X[rows], y[rows].to_numpy(), n


def summarise(table, names, sign=""):
    """Return "percent (90% interval)" for each column, resampling whole series."""
    groups = table.groupby(np.array(names))
    sums, counts = groups.sum().to_numpy(), groups.size().to_numpy()
    draws = np.random.default_rng(0).integers(len(counts), size=(2000, len(counts)))
    low, high = np.quantile(sums[draws].sum(1) / counts[draws].sum(1)[:, None], [0.05, 0.95], 0)
    percent = 100 * np.expm1([table.mean(), low, high])
    texts = ["{:{s}.1f} ({:{s}.1f} to {:{s}.1f})".format(*each, s=sign) for each in percent.T]
    return pd.Series(texts, table.columns)


def chaotic():
    """Nearly noise-free series, on which a linear fit's error is far above the noise."""
    maps = {
        "logistic": lambda last, _: 3.9 * last * (1 - last),
        "Hénon": lambda last, before: 1 - 1.4 * last**2 + 0.3 * before,
    }
    jobs = {}
    for (name, step), noise in product(maps.items(), [0.01, 0.05]):
        values = [0.1, 0.3]
        while len(values) < LAGS + SIZES[1] + TEST_ROWS:
            values.append(step(values[-1], values[-2]))
        X, y = make_windows(np.random.default_rng(0).normal(values, noise * np.std(values)), LAGS)
        jobs[f"{name}, {noise:.0%} noise"] = delayed(task)(
            "alike, ReLU", 0, X, y.to_numpy(), SIZES[1]
        )
    shown = [WHOLE, "s² from a linear fit alone", REFERENCE]
    table = pd.DataFrame([rules | changes for rules, changes in Parallel(-1)(jobs.values())], jobs)
    publish("selection_chaotic", (100 * np.expm1(table[shown])).reset_index(names="series"))


def main(develop):
    chosen = list(tasks(series_names()[1 - develop :: 2]))
    names, reports = [name for name, *_ in chosen], {"": {}, "_paired": {}, "_ablation": {}}
    for family in FAMILIES:
        found = Parallel(-1)(delayed(task)(family, k, *each[1:]) for k, each in enumerate(chosen))
        rules, changes = (pd.DataFrame(part) for part in zip(*found, strict=True))
        best = changes[CONSTANTS.tolist()].mean().idxmin()
        changes["the best constant for the weight trace"] = changes[best]
        changes = changes.drop(columns=CONSTANTS).sub(rules[WHOLE], axis=0)
        paired = rules[[WHOLE, f"{WHOLE}, n_best={N_BEST}", "5 folds: hessian_scorer"]]
        reports[""][family] = summarise(rules, names)
        reports["_paired"][family] = summarise(paired.sub(rules[REFERENCE], axis=0), names, "+")
        reports["_ablation"][family] = summarise(changes, names, "+")
        print(
            family, len(chosen), "tasks", *(each[family] for each in reports.values()), flush=True
        )
    if not develop:
        for suffix, columns in reports.items():
            publish(f"selection{suffix}", pd.DataFrame(columns).reset_index(names="rule"))
        chaotic()


if __name__ == "__main__":
    main("--develop" in sys.argv)
