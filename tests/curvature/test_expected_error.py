"""The terms of the expected error, held to dense Hessians and autograd."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from torch.func import functional_call

from helpers import mse, nonlinear, plain, quick
from skhess import HessianSearchCV, make_windows, measure_curvature

X, y = make_windows(nonlinear(63), 3)
INPUTS, TARGETS = torch.tensor(X.to_numpy()), torch.tensor(y.to_numpy())


def fitted(activation, steps, **changes):
    settings = {"hidden_layer_sizes": (5, 4), "learning_rate": 0.02, "n_networks": 2} | changes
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


@pytest.mark.parametrize("norm", [False, True], ids=["perceptron", "other"])
def test_a_users_module_gets_the_forecasters_figures(norm):
    model, untrained = (fitted("tanh", steps, n_networks=1) for steps in (60, 0))
    module, start = (each.to_torch().networks[0] for each in (model, untrained))
    if norm:  # the same function, which is no longer recognised as a perceptron
        module, start = (each.append(torch.nn.Flatten(0)) for each in (module, start))
    found, own = measure_curvature(module, X, y, initial=start), model.curvature_
    for name in ("train_error", "weight_trace", "roughness", "flatness", "noise_variance"):
        assert getattr(found, name) == pytest.approx(getattr(own, name), rel=1e-7)
    assert found.expected_error == pytest.approx(own.expected_error - own.drift_error / 2)
    assert measure_curvature(module, X, y).flatness == 0
    with pytest.raises(ValueError, match="trained weights"):
        measure_curvature(module, X, y, initial=module.state_dict())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_search_with_no_split_rejects_an_mlp_regressor_that_fits_noise():
    noise = np.random.default_rng(0).normal(size=(80, 6))
    peer = MLPRegressor(hidden_layer_sizes=(50,), solver="lbfgs", random_state=0)
    search = HessianSearchCV(peer, {"alpha": [0, 30]}).fit(noise[:, :5], noise[:, 5])
    assert search.best_params_ == {"alpha": 30}


def test_the_drift_error_of_a_linear_model_on_a_trend():
    trend = 0.1 * np.arange(203) + np.tile([0.0, 1], 102)[:203]
    X, y = make_windows(trend, 3)
    model = plain(hidden_layer_sizes=(), scaling="standard", dtype="float64").fit(X, y)
    gain = np.mean(model.predict(X + 1) - model.predict(X))
    assert abs(gain - 1) > 0.05
    assert model.curvature_.drift_error == pytest.approx((0.1 * 40 * (gain - 1)) ** 2)
    assert plain().fit(X, y).curvature_.drift_error == 0


def test_a_smooth_nonlinear_series_does_not_pass_for_noise():
    values = [0.3]
    for _ in range(400):
        values.append(3.9 * values[-1] * (1 - values[-1]))
    X, y = make_windows(values, 3)
    linear = mse(y, LinearRegression().fit(X, y).predict(X))
    assert plain().fit(X, y).curvature_.noise_variance < linear / 50


@pytest.mark.parametrize("linear_skip", [False, True])
def test_the_history_records_the_top_eigenvalue_at_its_interval(linear_skip):
    model = fitted("tanh", 30, eigenvalue_interval=7, linear_skip=linear_skip)
    recorded = model.history_["top_eigenvalue"].dropna()
    assert recorded.index.tolist() == [0, 7, 14, 21, 28]
    shorter, tops = fitted("tanh", 21, linear_skip=linear_skip).to_torch(), []
    offset = 0 if shorter.skip is None else INPUTS @ shorter.skip[:-1] + shorter.skip[-1]
    for network in shorter.networks:
        named = dict(network.named_parameters())

        def loss(flat, network=network, named=named):
            parts = zip(named.items(), flat.split([p.numel() for p in named.values()]), strict=True)
            outputs = functional_call(network, {k: v.view_as(p) for (k, p), v in parts}, INPUTS)
            return ((outputs + offset)[:, 0] - TARGETS).square().mean()

        flat = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
        tops.append(torch.linalg.eigvalsh(torch.autograd.functional.hessian(loss, flat))[-1].item())
    assert recorded[21] == pytest.approx(np.mean(tops), rel=1e-7)


def test_recording_eigenvalues_leaves_early_stopping_as_it_was():
    watched, unwatched = (quick(eigenvalue_interval=each).fit(X, y) for each in (3, None))
    np.testing.assert_array_equal(watched.predict(X), unwatched.predict(X))
