"""Whole fits of equal steps, beside MLPRegressor and skorch."""

from itertools import pairwise

import numpy as np
import torch
from skorch import NeuralNetRegressor
from torch.utils.data import TensorDataset

from common import PLAIN, mlp_regressor, publish
from skhess import MLPForecaster
from speed.timing import seconds, table, threads, torch_mlp

#: (lags, hidden layers, rows, batch, epochs, networks, threads)
CASES = [
    (20, (100, 100), 2000, 10, 10, 1, 1),
    (20, (100, 100), 1920, 32, 30, 1, 1),
    (7, (32,), 480, 16, 60, 1, 1),
    (48, (256, 64, 16), 1920, 32, 20, 1, 1),
    (20, (100, 100), 2000, 200, 100, 1, 1),
    (20, (100, 100), 2000, 2000, 200, 1, 1),
    (20, (100, 100), 2000, 10, 5, 16, 1),
    (12, (50, 50), 960, 16, 15, 32, 1),
    (5, (500,) * 10, 100, 100, 100, 1, 1),
    (20, (100, 100), 1920, 32, 30, 1, 2),
    (20, (100, 100), 2000, 200, 100, 1, 2),
    (20, (100, 100), 2000, 2000, 200, 1, 2),
    (20, (100, 100), 2000, 10, 5, 16, 2),
    (5, (500,) * 10, 100, 100, 100, 1, 2),
]


def best_gigaflops():
    matrix = np.ones((1500, 1500), dtype="float32")
    other, tensor = matrix.copy(), torch.from_numpy(matrix)
    return (
        2 * 1500**3 / 1e9 / min(seconds(lambda: matrix @ other), seconds(lambda: tensor @ tensor))
    )


def measure(lags, hidden, n_rows, batch, epochs, n_networks, n_threads):
    X, y = table(n_rows, lags)
    sizes, steps = (lags, *hidden, 1), epochs * n_rows // batch
    settings = PLAIN | {"n_networks": n_networks, "hidden_layer_sizes": hidden}
    model = MLPForecaster(batch_size=batch, max_steps=steps, random_state=0, **settings)

    rows = TensorDataset(torch.from_numpy(X), torch.from_numpy(y[:, None]))

    def with_scikit_learn():
        for _ in range(n_networks):
            mlp_regressor(epochs, batch, hidden).fit(X, y)

    def with_skorch():
        for _ in range(n_networks):
            NeuralNetRegressor(
                torch_mlp(sizes),
                optimizer=torch.optim.Adam,
                optimizer__fused=True,
                lr=1e-3,
                batch_size=batch,
                max_epochs=epochs,
                iterator_train__shuffle=True,
                train_split=None,
                callbacks="disable",
            ).fit(rows, None)

    with threads(n_threads):
        ours, scikit_learn, skorch = map(
            seconds, [lambda: model.fit(X, y), with_scikit_learn, with_skorch]
        )
    # Three products for each layer, but none to carry the error back to the input.
    flops = 2 * (3 * sum(n * m for n, m in pairwise(sizes)) - lags * hidden[0]) * batch
    return {
        "layers": "-".join(map(str, sizes)) if len(sizes) < 6 else f"{len(hidden)} x {hidden[0]}",
        "batch": batch,
        "networks": n_networks,
        "threads": n_threads,
        "µs per step and network": 1e6 * ours / steps / n_networks,
        "GFLOP/s": flops * steps * n_networks / ours / 1e9,
        "x MLPRegressor": scikit_learn / ours,
        "x skorch": skorch / ours,
    }


def main():
    publish("speed_training", [measure(*case) for case in CASES])
    limits = []
    for count in (1, 2):
        with threads(count):
            limits.append({"threads": count, "best matrix product, GFLOP/s": best_gigaflops()})
    publish("speed_limit", limits)
