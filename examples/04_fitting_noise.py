"""
What does fitting noise look like?
==================================

There is nothing to learn in noise, yet the training error falls towards zero. The traces rise as
it does, and so does the error on new rows. The expected error sees that with no test rows. It is
a score for ranking and runs far above the test error, so it has its own scale.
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


def test_error(model):
    return mean_squared_error(y[100:], model.fit(X[:100], y[:100]).predict(X[100:]))


steps = [0, 10, 30, 100, 300, 1000, 3000]
tested = [test_error(network.set_params(max_steps=count)) for count in steps]
errors = TrainingDisplay.from_estimator(network).ax_[0]
errors.plot(steps, tested, "o--", label="on test rows")
errors.legend(frameon=False, fontsize="small", loc="upper left")
plt.show()

# %%
# ``early_stopping="curvature"`` keeps the weights of least expected error. The best that any model
# can do here is to forecast zero.

print(f"test MSE, forecasting zero: {(y[100:] ** 2).mean():.2f}")
for stopping in (None, "curvature"):
    error = test_error(network.set_params(early_stopping=stopping))
    print(f"test MSE, early_stopping={stopping!r}: {error:.2f} at step {network.n_steps_}")
