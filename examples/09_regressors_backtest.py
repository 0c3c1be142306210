"""
Do my regressors help, and do the intervals hold?
=================================================

A backtest answers both. The data are simulated: a shop's daily sales, with a weekly season, a
wandering level, and promotions that are planned ahead.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhess import MLPForecaster, backtest
from skhess.plot import BacktestDisplay

rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=600)
plan = pd.Series(
    rng.choice(["none", "flyer", "sale"], 600, p=[0.8, 0.1, 0.1]), days, name="promotion"
)
usual = 100 + rng.normal(0, 1, 600).cumsum() + 25 * (days.day_of_week >= 5)
sales = (usual * plan.map({"none": 1, "flyer": 1.15, "sale": 1.4}) + rng.normal(0, 4, 600)).rename(
    "sales"
)

model = MLPForecaster(random_state=0)
without = backtest(model, sales, steps=14, n_origins=6)
informed = backtest(model, sales, steps=14, n_origins=6, exog=plan)
pd.concat({"without": without.summary, "with promotions": informed.summary}).round(2)

# %%
# Dots mark the first step after each cutoff.

BacktestDisplay.from_backtest(informed)
plt.show()
