"""
What do early stopping, L2 and dropout do?
==========================================

The three classic remedies, alone and together, on a network far too large for 240 rows. The
dashed line is a ridge autoregression.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import mean_squared_error

from skhess import MLPForecaster, make_windows
from skhess.datasets import load_sea_temperatures

X, y = make_windows(load_sea_temperatures(), lags=24)
remedies = {
    "none": {},
    "early stopping": {"early_stopping": "validation"},
    "L2": {"alpha": 0.003},
    "dropout": {"dropout": 0.2},
}
remedies["all three"] = remedies["early stopping"] | remedies["L2"] | remedies["dropout"]


def test_error(model):
    return mean_squared_error(y[240:], model.fit(X[:240], y[:240]).predict(X[240:]))


network = {"linear_skip": False, "n_networks": 1, "early_stopping": None, "random_state": 0}
models = {name: MLPForecaster(**network | remedy) for name, remedy in remedies.items()}
table = pd.DataFrame(
    {
        name: {
            "test MSE": test_error(model),
            "roughness": model.curvature_.roughness,
            "input trace": model.curvature_.input_trace,
            "weight trace": model.curvature_.weight_trace,
        }
        for name, model in models.items()
    }
).T

_, axes = plt.subplots(1, 4, figsize=(10, 3), sharey=True, layout="constrained")
for ax, name in zip(axes, table, strict=True):
    table[name][::-1].plot.barh(ax=ax, title=name)
axes[0].axvline(test_error(RidgeCV()), color="black", linestyle="--")
plt.show()

# %%
# To size ``alpha``, compare the penalty with the data loss. One that dwarfs the other decides the
# fit alone.

models["L2"].history_.tail(3)
