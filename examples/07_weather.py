"""
Does training longer overfit Melbourne's weather?
=================================================

The paper's Table 2 in small: tomorrow's minimum temperature from the last 20 days. The full
experiment is in :doc:`/paper`.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from skhess import MLPForecaster, forecast, hessian_scorer, make_windows
from skhess.datasets import fetch_melbourne_temperatures

# Two days are absent from the record, which skhess points out with a warning.
temperature = fetch_melbourne_temperatures()
X, y = make_windows(temperature, lags=20)
paper = {"linear_skip": False, "n_networks": 1, "early_stopping": None, "scaling": "standard"}


def test_error(model):
    return mean_squared_error(y[2900:], model.fit(X[:2900], y[:2900]).predict(X[2900:]))


def measure(batch_size, steps):
    model = MLPForecaster(
        solver="sgd",
        learning_rate=0.01,
        batch_size=batch_size,
        max_steps=steps,
        random_state=0,
        **paper,
    )
    return {"test MSE": test_error(model), "input trace": model.curvature_.input_trace}


lengths = [1000, 5000, 10_000, 20_000]
_, axes = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
for batch_size in (10, 100):
    table = pd.DataFrame([measure(batch_size, steps) for steps in lengths], lengths)
    for ax, name in zip(axes, table, strict=True):
        table[name].plot(ax=ax, marker="o", title=name, xlabel="steps", label=f"batch {batch_size}")
axes[0].axhline(test_error(LinearRegression()), color="grey", linestyle="--", label="linear")
axes[0].legend(frameon=False)
plt.show()

# %%
# In practice, search over the default forecaster, and let it forecast.

search = GridSearchCV(
    MLPForecaster(random_state=0),
    {"lags": [5, 10, 20]},
    cv=TimeSeriesSplit(),
    scoring=hessian_scorer,
)
print(f"test MSE {test_error(search):.2f} with {search.best_params_}")
forecast(search, temperature, steps=5).round(1)
