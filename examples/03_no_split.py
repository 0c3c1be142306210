"""
Can I choose a model without holding rows out?
==============================================

:class:`~skhess.HessianSearchCV` fits each candidate once and ranks by expected error. The baseline
is five-fold cross-validation. One series is an anecdote: :doc:`/criteria` has the evidence.
"""

from time import perf_counter

import matplotlib.pyplot as plt
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import TimeSeriesSplit

from skhess import HessianSearchCV, MLPForecaster, make_windows
from skhess.datasets import load_sea_temperatures
from skhess.plot import SearchDisplay

X, y = make_windows(load_sea_temperatures(), lags=24)
train, test = (X[:400], y[:400]), (X[400:], y[400:])

network = MLPForecaster(linear_skip=False, n_networks=1, early_stopping=None, random_state=0)
grid = {
    "lags": [12, 24],
    "hidden_layer_sizes": [(32,), (100, 100)],
    "learning_rate": [1e-3, 1e-2],
    "max_steps": [100, 300, 1000, 3000],
}
searches = {
    "no split": HessianSearchCV(network, grid),
    "no split, best five": HessianSearchCV(network, grid, n_best=5),
    "five folds": HessianSearchCV(
        network, grid, cv=TimeSeriesSplit(), scoring="neg_mean_squared_error"
    ),
}
for name, search in searches.items():
    start = perf_counter()
    error = mean_squared_error(test[1], search.fit(*train).predict(test[0]))
    print(f"{name:20} test MSE {error:.3f} in {perf_counter() - start:.1f} s")

# %%
# A raw trace cannot tell a smooth network from one that has learned too little. The expected
# error can, because it starts from the training error.

SearchDisplay.from_estimator(searches["no split"], *train, *test)
plt.show()
