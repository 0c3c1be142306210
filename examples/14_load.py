"""
How much power will the town need tomorrow?
===========================================

Day-ahead hourly load, with the temperature as a regressor. The data are simulated. Here the
temperature is known exactly; a real weather forecast would add its own error.
"""

import matplotlib.pyplot as plt

from skhess import MLPForecaster, backtest
from skhess.datasets import make_electricity
from skhess.plot import BacktestDisplay

town = make_electricity(random_state=0)
model = MLPForecaster(random_state=0)

# %%
# Replay four weeks, with a forecast at each midnight.

replay = {"target": "load", "time": "time", "n_origins": 28, "refit": False, "coverage": 0.8}
without = backtest(model, town, 24, **replay)
informed = backtest(model, town, 24, exog=["temperature"], **replay)
informed.summary[["MAE", "WAPE", "bias", "coverage"]].round(3)

# %%
# The last week of those forecasts, and the error at each hour with the weather and without.

_, (top, bottom) = plt.subplots(2, figsize=(8, 6), height_ratios=[3, 2], layout="constrained")
last_week = backtest(model, town, 24, exog=["temperature"], **replay | {"n_origins": 7})
BacktestDisplay.from_backtest(last_week, ax=top)
top.set(title="Day-ahead forecasts, with 80% intervals", ylabel="load, MW")

bottom.plot(informed.by_step["seasonal_naive_MAE"], ":", color="grey", label="seasonal naive")
bottom.plot(without.by_step["MAE"], color="#D55E00", label="without weather")
bottom.plot(informed.by_step["MAE"], color="#0072B2", label="with weather")
bottom.set(title="Mean error over four weeks", xlabel="hours ahead", ylabel="MW", ylim=(0, None))
bottom.spines[["top", "right"]].set_visible(False)
bottom.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
plt.show()
