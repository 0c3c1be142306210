"""A search, its traces and a forecast, on bundled data. ``make demo`` runs this."""

import pandas as pd
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from skhess import MLPForecaster, forecast, hessian_scorer, hessian_traces, make_windows
from skhess.datasets import load_sunspots

sunspots = load_sunspots()
X, y = make_windows(sunspots, lags=18)
grid = {"lags": [3, 9, 18], "hidden_layer_sizes": [(32,), (100, 100)]}
search = GridSearchCV(
    MLPForecaster(random_state=0), grid, cv=TimeSeriesSplit(), scoring=hessian_scorer
).fit(X, y)

results = pd.DataFrame(search.cv_results_).sort_values("rank_test_score")
print("Yearly sunspots: candidates, best first")
print(results.filter(regex="^param_|mean_test").round(1).to_string(index=False))
print("\nThe winner's curvature:", hessian_traces(search, X, y), sep="\n")
print("\nIts forecast:", forecast(search, sunspots, steps=6).round(1).to_string(), sep="\n")
