"""
How do I tune it with GridSearchCV?
===================================

:func:`~skhess.make_windows` turns a series into a table, on which the forecaster is an ordinary
regressor. :data:`~skhess.hessian_scorer` blends each fold's error with the error that the
network's curvature predicts.
"""

import matplotlib.pyplot as plt
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from skhess import MLPForecaster, forecast, hessian_scorer, make_windows
from skhess.datasets import load_sunspots
from skhess.plot import ForecastDisplay, TracesDisplay

sunspots = load_sunspots()
X, y = make_windows(sunspots, lags=18)
X_train, y_train, X_test, y_test = X[:-60], y[:-60], X[-60:], y[-60:]

grid = {"lags": [3, 9, 18], "learning_rate": [1e-3, 1e-2]}
search = GridSearchCV(
    MLPForecaster(random_state=0), grid, cv=TimeSeriesSplit(), scoring=hessian_scorer
)
print(search.fit(X_train, y_train).best_params_)

for name, model in [("search", search), ("ridge", RidgeCV().fit(X_train, y_train))]:
    print(f"one-step RMSE, {name}: {root_mean_squared_error(y_test, model.predict(X_test)):.1f}")

# %%
# :func:`~skhess.forecast` rolls any fitted search forward from any history.

ForecastDisplay(forecast(search, sunspots[:-15], steps=15), observed=sunspots[-60:]).plot()
plt.show()

# %%
# The traces show where the winner is sensitive.

TracesDisplay.from_estimator(search, X_train, y_train)
plt.show()
