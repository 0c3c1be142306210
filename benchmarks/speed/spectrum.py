"""Both ends of the spectrum and its density, beside PyHessian and curvlinops."""

import copy
from functools import partial
from unittest.mock import patch

import numpy as np
import pyhessian
import torch
from curvlinops import HessianLinearOperator, lanczos_approximate_spectrum
from scipy.sparse.linalg import eigsh
from torch import nn

from common import publish
from skhess import hessian_operator, hessian_spectrum
from speed.timing import seconds, table, threads, torch_mlp

COUNT, PROBES, STEPS, ACCURACY = 3, 4, 50, 1e-3


def convolutional():
    torch.manual_seed(0)
    front = [nn.Unflatten(1, (1, 24)), nn.Conv1d(1, 16, 3), nn.Tanh(), nn.Conv1d(16, 16, 3)]
    return nn.Sequential(*front, nn.Tanh(), nn.Flatten(), nn.Linear(320, 1))


#: (name, module, lags, rows, threads)
CASES = [
    ("12-32-1, tanh", torch_mlp((12, 32, 1), nn.Tanh), 12, 300, 1),
    ("20-100-100-1, ReLU", torch_mlp((20, 100, 100, 1)), 20, 2900, 1),
    ("20-100-100-1, tanh", torch_mlp((20, 100, 100, 1), nn.Tanh), 20, 2900, 2),
    ("48-256-256-64-1, GELU", torch_mlp((48, 256, 256, 64, 1), nn.GELU), 48, 400, 1),
    ("two convolutions, tanh", convolutional(), 24, 500, 1),
]


def trained(module, X, y):
    optimizer = torch.optim.Adam(module.parameters(), 3e-3)
    for _ in range(100):
        nn.functional.mse_loss(module(X), y).backward()
        optimizer.step()
        optimizer.zero_grad()
    return module


def removed_eig(matrix, eigenvectors):
    """PyHessian's density calls torch.eig, which torch no longer has."""
    values, vectors = torch.linalg.eigh(matrix)
    return values[:, None], vectors


def measure(name, module, lags, n_rows, n_threads):
    X, y = map(torch.from_numpy, table(n_rows, lags))
    y = y[:, None]
    module = trained(module, X, y)
    exact = hessian_operator(copy.deepcopy(module).double(), X, y)
    truth = np.sort(eigsh(exact, 2 * COUNT, which="BE", tol=1e-3)[0])[::-1]

    def error(values):
        """Return the worst error, over the largest eigenvalue."""
        return np.abs(np.sort(values)[::-1] - truth[: len(values)]).max() / truth[0]

    def ours(density, tolerance):
        found = hessian_spectrum(
            module, X, y, n_probes=PROBES * density, n_steps=STEPS, tol=tolerance
        )
        return [*found.largest, *found.smallest]

    def with_pyhessian(density, tolerance):
        """It finds only the eigenvalues of largest size."""
        torch.manual_seed(0)
        hessian = pyhessian.hessian(copy.deepcopy(module), nn.MSELoss(), (X, y), cuda=False)
        if density:
            with patch.object(torch, "eig", removed_eig, create=True):
                hessian.density(STEPS, PROBES)
        return hessian.eigenvalues(1000, tolerance, COUNT)[0]

    def with_curvlinops(density, tolerance):
        parameters = list(module.parameters())
        hessian = HessianLinearOperator(
            module, nn.MSELoss(), parameters, [(X, y)], check_deterministic=False
        )
        start = np.random.default_rng(0).standard_normal(hessian.shape[0])
        values = eigsh(hessian.to_scipy(), 2 * COUNT, which="BE", tol=tolerance, v0=start)[0]
        if density:
            ends = float(values.min()), float(values.max())
            lanczos_approximate_spectrum(hessian, STEPS, num_repeats=PROBES, boundaries=ends)
        return values

    def loosest(method):
        tolerances = [1e-1, 1e-2, 1e-3, 1e-4, 1e-5]
        return next((t for t in tolerances if error(method(False, t)) <= ACCURACY), 1e-6)

    row = {"network": name, "rows": n_rows, "threads": n_threads}
    with threads(n_threads):
        methods = {"ms": ours, "x PyHessian": with_pyhessian, "x curvlinops": with_curvlinops}
        tolerances = {label: loosest(method) for label, method in methods.items()}
        for job, density in [("with the density", True), ("eigenvalues alone", False)]:
            took = {
                label: seconds(partial(method, density, tolerances[label]))
                for label, method in methods.items()
            }
            ratios = {label: each / took["ms"] for label, each in took.items()}
            yield row | {"job": job} | ratios | {"ms": 1e3 * took["ms"]}


def main():
    publish("speed_spectrum", [row for case in CASES for row in measure(*case)])
