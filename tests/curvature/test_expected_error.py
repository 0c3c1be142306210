"""The terms of the expected error, held to dense Hessians and autograd."""

import numpy as np
import pytest
import torch
from torch.func import functional_call

from helpers import nonlinear, plain
from skhess import make_windows

X, y = make_windows(nonlinear(63), 3)
INPUTS, TARGETS = torch.tensor(X.to_numpy()), torch.tensor(y.to_numpy())


def fitted(activation, steps):
    settings = {"hidden_layer_sizes": (5, 4), "learning_rate": 0.02, "n_networks": 2}
    model = plain(activation=activation, max_steps=steps, scaling=None, dtype="float64", **settings)
    return model.fit(X, y)


def dense_trace(network, name):
    def loss(value):
        return (functional_call(network, {name: value}, INPUTS)[:, 0] - TARGETS).square().mean()

    value = network.get_parameter(name).detach()
    return torch.autograd.functional.hessian(loss, value).reshape(value.numel(), -1).trace().item()


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_flatness_roughness_and_their_sum(activation):
    model, untrained = fitted(activation, 60), fitted(activation, 0)
    roots = []
    for network, start in zip(
        model.to_torch().networks, untrained.to_torch().networks, strict=True
    ):
        total = 0
        for layer in (0, 2, 4):
            names = [f"{layer}.weight", f"{layer}.bias"]
            moves = [network.get_parameter(name) - start.get_parameter(name) for name in names]
            trace = sum(dense_trace(network, name) for name in names)
            total += abs(trace) * sum(move.square().sum().item() for move in moves)
        roots.append(np.sqrt(total / len(X)))
    flatness = np.mean(roots) / y.std(ddof=0)

    inputs = INPUTS.clone().requires_grad_()
    (slopes,) = torch.autograd.grad(model.to_torch()(inputs).sum(), inputs)
    roughness = 3 * np.median((slopes.numpy() * X.to_numpy().std(0) / y.std(ddof=0)).var(0))

    found = model.curvature_
    assert (found.flatness, found.roughness) == pytest.approx((flatness, roughness), rel=1e-8)
    charge = found.noise_variance * (4 * 3 / len(X) + 2 * roughness + flatness**2 / 8)
    assert found.expected_error == pytest.approx(
        np.mean((model.predict(X) - y) ** 2) + charge + found.drift_error / 2
    )
