"""
How do steps, batch size and learning rate shape curvature?
===========================================================

The paper's three controls, on its noisy sine, with a smaller network. Each point is the mean over
three networks, each trained and tested alone. The dashed line is a linear autoregression.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error

from skhess import MLPForecaster, make_windows
from skhess.datasets import make_noisy_sine

X, y = make_windows(make_noisy_sine(600, noise=0.3, random_state=0), lags=5)
usual = {
    "hidden_layer_sizes": (50, 50, 50),
    "solver": "normalized_sgd",
    "learning_rate": 0.03,
    "batch_size": None,
    "max_steps": 3000,
    "linear_skip": False,
    "early_stopping": None,
    "scaling": "standard",
    "n_networks": 1,
}
controls = {
    "max_steps": [100, 300, 1000, 3000],
    "batch_size": [3, 10, 30, 100],
    "learning_rate": [0.01, 0.03, 0.1, 0.3],
}


def test_error(model):
    return mean_squared_error(y[100:], model.fit(X[:100], y[:100]).predict(X[100:]))


def measure(change, seed):
    model = MLPForecaster(random_state=seed, **usual | change)
    return {
        "test MSE": test_error(model),
        "input trace": model.curvature_.input_trace,
        "weight trace": model.curvature_.weight_trace,
    }


_, axes = plt.subplots(3, 3, figsize=(9, 6), sharex="col", sharey="row", layout="constrained")
for column, (control, values) in zip(axes.T, controls.items(), strict=True):
    runs = {(value, seed): measure({control: value}, seed) for value in values for seed in range(3)}
    table = pd.DataFrame(runs).T.groupby(level=0).mean()
    for ax, name in zip(column, table, strict=True):
        table[name].plot(ax=ax, marker="o", logx=True, xlabel=control, ylabel=name)
    column[-1].set_xticks(values, values)
    column[0].axhline(test_error(LinearRegression()), color="grey", linestyle="--")
plt.show()
