"""Series and estimators that many tests share."""

import numpy as np
import pandas as pd

from skhess import MLPForecaster

PLAIN = {"linear_skip": False, "n_networks": 1, "early_stopping": None}


def quick(**changes):
    settings = {"hidden_layer_sizes": (8,), "max_steps": 40, "n_networks": 2, "random_state": 0}
    return MLPForecaster(**settings | changes)


def rolled(**changes):
    return quick(strategy="recursive", **changes)


def plain(**changes):
    return rolled(**PLAIN | changes)


def seasonal(n=200, period=12, noise=0.1, seed=0, freq="MS", start="2000-01-01"):
    values = 10 + np.sin(2 * np.pi * np.arange(n) / period)
    values += noise * np.random.default_rng(seed).standard_normal(n)
    return pd.Series(values, pd.date_range(start, periods=n, freq=freq), name="sales")


def nonlinear(n=500, seed=0):
    """A noisy series that a linear model cannot follow."""
    values, rng = np.zeros(n), np.random.default_rng(seed)
    for t in range(2, n):
        values[t] = 1.2 - 1.6 * abs(values[t - 1]) + 0.2 * values[t - 2] + 0.15 * rng.normal()
        values[t] = np.clip(values[t], -1.2, 1.5)
    return pd.Series(values)


def panel(lengths=(90, 70, 120, 60), scales=(1, 1000, 0.01, 50)):
    parts = {
        f"shop {k}": scale * seasonal(n, seed=k)
        for k, (n, scale) in enumerate(zip(lengths, scales, strict=True))
    }
    return pd.concat(parts, names=["shop", "month"])


def mse(actual, predicted):
    return np.mean((np.asarray(actual) - np.asarray(predicted)) ** 2)
