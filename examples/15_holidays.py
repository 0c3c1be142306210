"""
What drives next year's visits?
===============================

A year of daily forecasts for a museum, split into its seasons and holidays. The visits are
simulated: busy weekends, a summer peak, crowds on public holidays, and few at Thanksgiving and
Christmas.
"""

import holidays
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhess import MLPForecaster
from skhess.plot import ComponentsDisplay, ForecastDisplay

rng, days = np.random.default_rng(0), pd.date_range("2023-01-01", "2026-12-31")
names = pd.Series(days.date, days).map(holidays.country_holidays("US").get)
holiday = np.select([names.isin(["Thanksgiving Day", "Christmas Day"]), names.notna()], [-1, 0.35])
week = np.array([-0.2, -0.15, -0.1, -0.05, 0.05, 0.25, 0.2])[days.day_of_week]
year = 0.3 * np.exp(-(((days.day_of_year.to_numpy() - 200) / 45) ** 2))
noise = rng.normal(0, 0.04, len(days)) + rng.normal(0, 0.002, len(days)).cumsum()
visits = pd.Series(1200 * np.exp(holiday + week + year + noise), days, name="visits").round()

model = MLPForecaster(holidays="US", random_state=0).fit_series(visits[:"2025"], horizon=365)
print(model.summary())

# %%
# The components are in visits a day, and add up to the forecast. "network" is all that the others
# leave: it carries any trend.

display = ComponentsDisplay.from_estimator(model, 365)
display.ax_[0].set_title("Daily visits in 2026, and their components")
plt.show()

# %%
# The first ten weeks, against what came. Two holidays make long weekends.

display = ForecastDisplay.from_estimator(model, 70, y=visits["2025-12":"2026-03-11"], coverage=0.8)
display.ax_.set_title("Forecast from 31 December")
plt.show()

# %%
# The days that the holidays change most:

parts = model.explain(365)
parts.loc[parts["special days"].abs().nlargest(4).index].round()
