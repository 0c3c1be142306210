"""
How do I use it in an sktime pipeline?
======================================

:class:`~skhess.sktime.SktimeMLPForecaster` is a native forecaster. Given a search as its
regressor, it tunes itself inside the pipeline.
"""

import matplotlib.pyplot as plt
from sktime.forecasting.model_evaluation import evaluate
from sktime.forecasting.naive import NaiveForecaster
from sktime.split import ExpandingWindowSplitter
from sktime.transformations.series.boxcox import LogTransformer

from skhess import HessianSearchCV, MLPForecaster
from skhess.datasets import load_sea_temperatures
from skhess.plot import ForecastDisplay
from skhess.sktime import SktimeMLPForecaster

y = load_sea_temperatures().to_period().rename("°C")
horizon = list(range(1, 13))
search = HessianSearchCV(MLPForecaster(random_state=0), {"input_noise": [0, 0.3]})
pipeline = LogTransformer() * SktimeMLPForecaster(search)

cv = ExpandingWindowSplitter(horizon, initial_window=400, step_length=17)
for name, forecaster in [("skhess", pipeline), ("seasonal naive", NaiveForecaster(sp=12))]:
    errors = evaluate(forecaster, cv, y)["test_MeanAbsolutePercentageError"]
    print(f"mean percentage error, {name}: {errors.mean():.1%}")

# %%
# Intervals pass back through the transform.

pipeline.fit(y[:-12])
band = pipeline.predict_interval(horizon, coverage=0.9).droplevel([0, 1], axis=1)
ForecastDisplay(pipeline.predict(horizon), {0.9: band}, y[-60:]).plot()
plt.show()
