"""
What does fitting noise look like?
==================================

There is nothing to learn in noise, yet the training error falls towards zero. The traces rise as
it does, and the expected error gives the game away with no test rows at all.
"""

import matplotlib.pyplot as plt
from sklearn.metrics import mean_squared_error

from skhess import MLPForecaster, make_windows
from skhess.datasets import make_noise
from skhess.plot import TrainingDisplay

X, y = make_windows(make_noise(1105, random_state=0), lags=5)
network = MLPForecaster(
    linear_skip=False,
    n_networks=1,
    early_stopping=None,
    scaling="standard",
    record_curvature=True,
    random_state=0,
)
TrainingDisplay.from_estimator(network.fit(X[:100], y[:100]))
plt.show()

# %%
# ``early_stopping="curvature"`` keeps the weights of least expected error. The best that any model
# can do here is to forecast zero.

print(f"test MSE, forecasting zero: {(y[100:] ** 2).mean():.2f}")
for stopping in (None, "curvature"):
    network.set_params(early_stopping=stopping).fit(X[:100], y[:100])
    error = mean_squared_error(y[100:], network.predict(X[100:]))
    print(f"test MSE, early_stopping={stopping!r}: {error:.2f} at step {network.n_steps_}")
