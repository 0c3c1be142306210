"""Every experiment of Borovykh, Bohte and Oosterlee (2019), through the public API.

The paper gives no activation, learning rate, scaling or split. Here: ReLU, no biases, plain SGD at
0.01, standardised data, and tests on rows that follow the training rows. Name parts to run only
those: python paper.py noise weather
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.linear_model import LinearRegression

from common import PLAIN, ROOT, publish
from skhess import HessianSearchCV, MLPForecaster, hessian_traces, make_windows
from skhess.datasets import (
    fetch_market_indices,
    fetch_melbourne_temperatures,
    make_noise,
    make_noisy_sine,
)
from skhess.metrics import hit_rate
from skhess.plot import TrainingDisplay

NETWORK = PLAIN | {
    "scaling": "standard",
    "fit_intercept": False,
    "solver": "sgd",
    "learning_rate": 0.01,
}
DEEP = {"hidden_layer_sizes": (500,) * 10, "batch_size": None, "max_steps": 10_000}
DEEP_REPEATS, RANKING_REPEATS, TABLE_REPEATS = 3, 5, 20
#: The paper's (steps, batch size): its figures.
TABLE_1 = {
    (10_000, 100): {"MSE": 2.80, "hit rate": 0.49, "input": 0.73, "first + last layer": 50.76},
    (5_000, 100): {"MSE": 2.65, "hit rate": 0.513, "input": 0.73, "first + last layer": 50.34},
    (10_000, 300): {"MSE": 2.76, "hit rate": 0.500, "input": 0.83, "first + last layer": 52.07},
    (5_000, 300): {"MSE": 2.71, "hit rate": 0.505, "input": 0.74, "first + last layer": 51.1},
}
TABLE_2 = {
    (10_000, 10): {"MSE": 0.44, "input": 0.078, "first layer": 6.05, "last layer": 34.9},
    (5_000, 10): {"MSE": 0.36, "input": 0.023, "first layer": 5.85, "last layer": 27.5},
    (10_000, 100): {"MSE": 0.49, "input": 0.11, "first layer": 36.7, "last layer": 40.2},
    (5_000, 100): {"MSE": 0.36, "input": 0.030, "first layer": 38.4, "last layer": 31.9},
    (10_000, 200): {"MSE": 0.50, "input": 0.10, "first layer": 42.6, "last layer": 40.9},
    (5_000, 200): {"MSE": 0.37, "input": 0.032, "first layer": 56.7, "last layer": 31.7},
}


def split(X, y, n):
    return X[:n], y[:n], X[n:], y[n:]


def measure(model, X, y, X_test, y_test):
    """Fit, and return the errors, and the traces on the training rows."""
    predictions = model.fit(X, y).predict(X_test)
    found = {
        "train MSE": np.mean((model.predict(X) - y) ** 2),
        "MSE": np.mean((predictions - y_test) ** 2),
        "hit rate": hit_rate(y_test, predictions),
    }
    if isinstance(model, MLPForecaster):
        traces = hessian_traces(model, X, y)
        first, last = traces.layers[0], traces.layers[-1]
        found |= {"input": traces.input, "weight": traces.weight, "first layer": first}
        found |= {"last layer": last, "first + last layer": first + last}
    return found


def repeated(settings, data, repeats):
    """Measure each of the settings with each seed; `data` maps a seed to the rows."""
    jobs = [(label, seed) for label in settings for seed in range(repeats)]
    results = Parallel(-1)(
        delayed(measure)(MLPForecaster(random_state=seed, **settings[label]), *data(seed))
        for label, seed in jobs
    )
    return {
        label: pd.DataFrame(results[k * repeats : (k + 1) * repeats])
        for k, label in enumerate(settings)
    }


def with_baselines(runs, data, repeats):
    linear = pd.DataFrame([measure(LinearRegression(), *data(seed)) for seed in range(repeats)])
    return (
        runs
        | {"linear autoregression": linear}
        | repeated({"default forecaster": {}}, data, repeats)
    )


def rounded(value, digits):
    return f"{float(f'{value:.{digits}g}'):g}"


def spread(values):
    deviation = values.std() if values.nunique() > 1 else 0
    return rounded(values.mean(), 3) + (f" ± {rounded(deviation, 2)}" if deviation else "")


def tabulate(name, runs, columns, published=None):
    rows = []
    for label, frame in runs.items():
        theirs = (published or {}).get(label, {})
        rows.append({"model": "{:,} steps, batch {}".format(*label) if theirs else label})
        for column in columns:
            ours = spread(frame[column]) if column in frame else ""
            rows[-1][column] = ours + (f" [{theirs[column]:g}]" if theirs else "")
    publish(name, rows)


def noise():
    """Figure 1."""

    def fit(seed):
        model = MLPForecaster(random_state=seed, record_curvature=True, **NETWORK | DEEP)
        return model.fit(*make_windows(make_noise(105, random_state=seed), 5)).history_

    histories = Parallel(-1)(delayed(fit)(seed) for seed in range(DEEP_REPEATS))
    display = TrainingDisplay(histories[0]).plot()
    display.figure_.savefig(ROOT / "docs" / "results" / "paper_noise.png", dpi=80)
    plt.close(display.figure_)
    by_step = (
        pd.concat(histories).rename(columns=lambda name: name.replace("_", " ")).groupby("step")
    )
    steps = histories[0].index[histories[0].index.searchsorted([0, 100, 1000, 3000, 10_000])]
    runs = {f"{step:,} steps": by_step.get_group(step) for step in steps}
    tabulate("paper_noise", runs, ["train error", "input trace", "weight trace"])


def sine(name, level, settings):
    def data(seed):
        return split(*make_windows(make_noisy_sine(401, noise=level, random_state=seed), 5), 96)

    runs = repeated(
        {label: NETWORK | DEEP | each for label, each in settings.items()}, data, DEEP_REPEATS
    )
    tabulate(
        name, with_baselines(runs, data, DEEP_REPEATS), ["train MSE", "MSE", "input", "weight"]
    )


def steps():
    """Figure 2, top."""
    sine("paper_steps", 0.1, {f"{n:,} steps": {"max_steps": n} for n in (1000, 3000, 10_000)})


def batches():
    """Figure 2, centre and bottom."""
    sine("paper_batches", 0.3, {f"batch {n}": {"batch_size": n} for n in (10, 96)})


def rates():
    """Figure 3."""
    rates = {
        f"rate {rate}": {"solver": "normalized_sgd", "learning_rate": rate}
        for rate in (0.001, 0.01, 0.1)
    }
    sine("paper_rates", 0.3, rates)


def ranking():
    """Do small traces go with small test errors? Rank correlations over grids, on the sine."""
    grid = {
        "hidden_layer_sizes": [(20,), (50, 50), (100, 100, 100)],
        "learning_rate": [0.003, 0.01, 0.03],
        "batch_size": [10, 96],
        "max_steps": [10, 30, 100, 300, 1000, 3000, 10_000],
    }

    def correlations(seed):
        X, y = make_windows(make_noisy_sine(401, noise=0.3, random_state=seed), 5)
        model = MLPForecaster(random_state=seed, **NETWORK)
        halves = [np.split(np.arange(len(X)), [96])]
        search = HessianSearchCV(
            model, grid, cv=halves, scoring="neg_mean_squared_error", refit=False
        )
        results = pd.DataFrame(search.fit(X, y).cv_results_).filter(like="mean_")
        linear = measure(LinearRegression(), *split(X, y, 96))["train MSE"]
        fits = results["mean_train_error"] <= linear
        groups = {
            "all": results,
            "fit better than a line": results[fits],
            "undertrained": results[~fits],
        }
        names = ["input_trace", "weight_trace", "expected_error"]
        return {
            label: {"count": len(own)}
            | {
                name.replace("_", " "): -own[f"mean_{name}"].corr(
                    own["mean_test_score"], "spearman"
                )
                for name in names
            }
            for label, own in groups.items()
        }

    found = Parallel(-1)(delayed(correlations)(seed) for seed in range(RANKING_REPEATS))
    runs = {label: pd.DataFrame([each[label] for each in found]) for label in found[0]}
    tabulate("paper_ranking", runs, list(runs["all"]))


def table(name, published, rows):
    settings = {key: NETWORK | {"max_steps": key[0], "batch_size": key[1]} for key in published}
    runs = with_baselines(
        repeated(settings, lambda _: rows, TABLE_REPEATS), lambda _: rows, TABLE_REPEATS
    )
    tabulate(name, runs, list(next(iter(published.values()))), published)


def index():
    """Table 1: "absolute returns" are read as day-to-day differences, since they have a sign."""
    returns = fetch_market_indices().diff().dropna().reset_index(drop=True)
    n = len(returns) * 4 // 5
    returns /= returns[:n].std()
    X, y = make_windows(returns["sp500"], 5, past_exog=returns[["rate", "vix"]])
    table("paper_index", TABLE_1, split(X, y, n - 5))


def weather():
    """Table 2."""
    values = fetch_melbourne_temperatures().to_numpy()
    values = (values - values[:2920].mean()) / values[:2920].std()
    table("paper_weather", TABLE_2, split(*make_windows(values, 20), 2900))


if __name__ == "__main__":
    for part in (weather, index, ranking, noise, steps, batches, rates):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
