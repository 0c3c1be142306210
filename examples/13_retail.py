"""
What will each item sell, given the promotion plan?
===================================================

Weekly sales of 30 drinks, as one long table, with three items that launch after the model is
fitted. The data are simulated.
"""

import matplotlib.pyplot as plt

from skhess import MLPForecaster, backtest
from skhess.datasets import make_retail
from skhess.plot import ForecastDisplay

sales = make_retail(random_state=0)
sales.head(3)

# %%
# Fit in June. Name each column's role, and any others are ignored.

roles = {"target": "units", "time": "week", "id": "sku"}
roles |= {"exog": ["price", "promo"], "static": ["brand"]}
model = MLPForecaster(random_state=0)
model.fit_series(sales[sales["week"] < "2026-07-01"], horizon=12, **roles)
print(model.summary())

# %%
# In October, add the weeks since. They hold eight weeks of the new items, which is enough for a
# forecast: their seasons and their response to price come from their brand.

model.update(sales[sales["week"].between("2026-07-01", "2026-09-30")])
plan = sales[sales["week"] > "2026-09-30"].drop(columns="units")
model.forecast_table(12, coverage=[0.8, 0.95], exog=plan, series="A20").head(4)

# %%
# The peaks are the promotions in the plan. The black line runs on to show what was then sold.

titles = {"A03": "A03, an established item", "A20": "A20, launched in August"}
_, axes = plt.subplots(2, figsize=(8, 6), sharex=True, layout="constrained")
for (sku, title), ax in zip(titles.items(), axes, strict=True):
    shown = sales[sales["week"] > "2026-03-01"]
    ForecastDisplay.from_estimator(model, 12, y=shown, exog=plan, coverage=0.8, series=sku, ax=ax)
    ax.set(title=title, ylabel="units a week", ylim=(0, None))
plt.show()

# %%
# How far off has it been? WAPE is the total error over the total sold, and bias is in units.

result = backtest(model, sales, 12, n_origins=2, coverage=[0.8, 0.95], **roles)
result.summary[["WAPE", "bias", "coverage_80", "coverage_95"]].round(2)
