"""
How do I forecast many series at once?
======================================

Index them by (series, time) and make the same call. Each series gets its own seasons, and all
share the networks. The 500 series here are simulated, and differ in length and scale.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhess import MLPForecaster, backtest
from skhess.plot import ForecastDisplay

rng = np.random.default_rng(0)


def simulate(length):
    months = pd.period_range(end="2026-12", periods=length, freq="M")
    season = rng.uniform(0.1, 0.3) * np.sin((months.month + rng.integers(12)) * np.pi / 6)
    wander = rng.normal(0.003, 0.015, length).cumsum() + rng.normal(0, 0.04, length)
    return pd.Series(10 ** rng.uniform(1, 5) * np.exp(season + wander), months)


lengths = [120, 20, *rng.integers(30, 120, 498)]
panel = pd.concat(dict(enumerate(map(simulate, lengths))), names=["product", "month"])
forecaster = MLPForecaster(random_state=0)
backtest(forecaster, panel, horizon=6, n_origins=2).summary.round(2)

# %%
# The second series has under two years of values, and leans on what the others have taught.

forecaster.fit_series(panel, horizon=12)
_, axes = plt.subplots(2, figsize=(8, 5.5), sharex=True, layout="constrained")
for product, ax in enumerate(axes):
    ForecastDisplay.from_estimator(forecaster, 12, series=product, ax=ax)
    ax.set_ylabel(f"product {product}")
plt.show()
