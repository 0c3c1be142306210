"""Both traces beside BackPACK's weight trace alone, and what curvature adds to a fit."""

import copy

import numpy as np
import torch
from backpack import backpack, extend
from backpack.extensions import DiagHessian
from sklearn.metrics import get_scorer
from torch import nn

from common import publish
from skhess import MLPForecaster, hessian_scorer, hessian_traces, make_windows
from skhess.regressor.ensemble import Ensemble
from speed.timing import in_fresh_process, seconds, series, table, threads, torch_mlp

#: (layers, activation, rows, threads)
CASES = [
    ((20, 100, 100, 1), nn.ReLU, 2900, 1),
    ((20, 100, 100, 1), nn.Tanh, 2900, 1),
    ((20, 100, 100, 1), nn.ReLU, 2900, 2),
    ((20, 100, 100, 1), nn.Tanh, 2900, 2),
    ((12, 64, 32, 1), nn.ReLU, 200, 1),
    ((12, 64, 32, 1), nn.Tanh, 200, 1),
    ((48, 200, 50, 1), nn.ReLU, 20_000, 1),
    ((48, 200, 50, 1), nn.Tanh, 1000, 1),
]


def measure(sizes, activation, n_rows, n_threads):
    X, y = map(torch.from_numpy, table(n_rows, sizes[0]))
    module = torch_mlp(sizes, activation)
    extended, loss = extend(copy.deepcopy(module)), extend(nn.MSELoss())

    def with_backpack():
        with backpack(DiagHessian()):
            loss(extended(X), y[:, None]).backward()
        return sum(parameter.diag_h.sum().item() for parameter in extended.parameters())

    exact = hessian_traces(module, X, y).weight
    np.testing.assert_allclose(exact, with_backpack(), rtol=1e-4)
    with threads(n_threads):
        ours, peer = seconds(lambda: hessian_traces(module, X, y)), seconds(with_backpack)
        probing = seconds(lambda: hessian_traces(module, X, y, exact=False))
    return {
        "layers": "-".join(map(str, sizes)),
        "activation": activation.__name__,
        "rows": n_rows,
        "threads": n_threads,
        "ms": 1e3 * ours,
        "x BackPACK": peer / ours,
        "100 probes, ms": 1e3 * probing,
        "their standard error %": 100
        * hessian_traces(module, X, y, exact=False).weight_standard_error
        / exact,
    }


def share_of_recording(X, y):
    """Return the time that a default fit spends on curvature_, over its whole time."""
    calls, assess = [], Ensemble._assess
    Ensemble._assess = lambda *arguments: calls.append(arguments) or assess(*arguments)
    whole = seconds(lambda: MLPForecaster(random_state=0).fit(X, y))
    Ensemble._assess = assess

    def record():
        del calls[0][0]._data.examples.__dict__["noise_variance"]
        assess(*calls[0])

    return seconds(record) / whole


def main():
    publish("speed_traces", [measure(*case) for case in CASES])
    setup = """
from skhess import hessian_traces
from speed.timing import table, torch, torch_mlp
module, (X, y) = torch_mlp((5, *[500] * 10, 1), torch.nn.Tanh), table(100, 5)"""
    took, _, peak = in_fresh_process(setup, "hessian_traces(module, X, y)")
    rows = [
        ("10 x 500 tanh network, 100 rows: seconds", took),
        ("the same: peak MB of the process", peak),
    ]
    noise = np.random.default_rng(0).normal(size=1024)
    for name, values in [
        ("a nonlinear series", series(1024)),
        ("noise, where training stops soonest", noise),
    ]:
        rows.append(
            (
                f"recording curvature, as a share of a default fit to {name}",
                share_of_recording(*make_windows(values, 24)),
            )
        )
    X, y = make_windows(series(1024), 24)
    model, plain = MLPForecaster(random_state=0).fit(X, y), get_scorer("neg_mean_squared_error")
    ratio = seconds(lambda: hessian_scorer(model, X, y)) / seconds(lambda: plain(model, X, y))
    rows.append(("hessian_scorer's time over neg_mean_squared_error's", ratio))
    publish("speed_curvature", [{"measure": name, "value": value} for name, value in rows])
