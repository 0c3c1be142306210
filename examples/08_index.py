"""
Can a network call the S&P 500?
===============================

The paper's Table 1 in small: the index's next move, from five days of its own moves and those of
the 10-year rate and the VIX. Longer training buys curvature, and no skill.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.metrics import mean_squared_error

from skhess import MLPForecaster, make_windows
from skhess.datasets import fetch_market_indices
from skhess.metrics import hit_rate

# Counting trading days, not dates, leaves no gaps for holidays.
returns = 100 * fetch_market_indices().pct_change().dropna().reset_index(drop=True)
X, y = make_windows(returns["sp500"], lags=5, past_exog=returns[["rate", "vix"]])
X_train, y_train, X_test, y_test = X[:4000], y[:4000], X[4000:], y[4000:]
paper = {"linear_skip": False, "n_networks": 1, "early_stopping": None, "scaling": "standard"}


def measure(steps):
    model = MLPForecaster(
        solver="sgd", learning_rate=0.01, batch_size=100, max_steps=steps, random_state=0, **paper
    )
    predictions = model.fit(X_train, y_train).predict(X_test)
    return {
        "test MSE": mean_squared_error(y_test, predictions),
        "hit rate": hit_rate(y_test, predictions),
        "input trace": model.curvature_.input_trace,
    }


lengths = [300, 1000, 3000, 10_000, 30_000]
table = pd.DataFrame(map(measure, lengths), lengths)
_, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
for ax, name in zip(axes, table, strict=True):
    table[name].plot(ax=ax, marker="o", logx=True, title=name, xlabel="steps", label="network")
axes[0].axhline((y_test**2).mean(), color="grey", linestyle="--", label="no change")
axes[1].axhline((y_test > 0).mean(), color="grey", linestyle="--", label="always up")
for ax in axes[:2]:
    ax.legend(frameon=False)
plt.show()
