"""
How do I make a first forecast?
===============================

Fit a series in one line, and ask for a forecast. Here the last two years of sea temperatures are
held back to judge it by.
"""

import matplotlib.pyplot as plt

from skhess import MLPForecaster
from skhess.datasets import load_sea_temperatures
from skhess.plot import ForecastDisplay

temperature = load_sea_temperatures().rename("°C")
past, future = temperature[:-24], temperature[-24:]

model = MLPForecaster(random_state=0).fit_series(past)
model.forecast_interval(3).round(1)

# %%
# The baseline repeats the last year seen.

last_year = past[-12:].tolist() * 2
print(f"MAE of the forecaster: {(model.forecast(24) - future).abs().mean():.2f}")
print(f"MAE of last year again: {(future - last_year).abs().mean():.2f}")

ForecastDisplay.from_estimator(model, 24, y=temperature[-72:])
plt.show()
