"""
How do I make a first forecast?
===============================

Fit a series in one line, and ask for a forecast. Here the last two years of sea temperatures are
held back to judge it by.
"""

import matplotlib.pyplot as plt

from skhess import MLPForecaster, backtest
from skhess.datasets import load_sea_temperatures
from skhess.plot import ForecastDisplay

temperature = load_sea_temperatures().rename("°C")
model = MLPForecaster(random_state=0).fit_series(temperature[:-24])
model.forecast_interval(3).round(1)

# %%
# The networks forecast the bands themselves, and held-out errors calibrate them.

ForecastDisplay.from_estimator(model, 24, y=temperature[-72:])
plt.show()

# %%
# One forecast can be lucky or not. A backtest makes thirty, each a year long, beside the baseline
# of repeating the last year seen.

backtest(model, temperature, steps=12, n_origins=30, stride=11).summary.round(2)
