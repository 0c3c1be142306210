"""Traces, held to dense float64 Hessians and closed forms."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neural_network import MLPRegressor
from skorch import NeuralNetRegressor
from torch import nn
from torch.func import functional_call

from helpers import nonlinear, plain, quick
from skhess import HessianGeneralizationScorer, hessian_traces, make_windows, measure_curvature
from skhess.curvature.layerwise import Perceptrons, layerwise_traces
from skhess.network.losses import SquaredError


class Sine(nn.Module):
    def forward(self, x):
        return x.sin()


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.norm, self.out = nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 1)

    def forward(self, x):
        return self.out(self.norm(x + self.inner(x).tanh())).squeeze(1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.out = nn.LSTM(1, 2, batch_first=True), nn.Linear(2, 1)

    def forward(self, x):
        return self.out(self.cell(x.unsqueeze(2))[0][:, -1])


ACTIVATIONS = [nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.Softplus, nn.Identity, Sine]
ACTIVATIONS.append(lambda: nn.ELU(inplace=True))


def mlp(sizes, activation=nn.Tanh, bias=True, seed=0):
    torch.manual_seed(seed)
    parts = []
    for n, m in zip(sizes, sizes[1:], strict=False):
        parts += [nn.Linear(n, m, bias), activation()]
    return nn.Sequential(*parts[:-1]).double()


def rows(n, n_inputs, n_outputs=1):
    rng = np.random.default_rng(n)
    return torch.tensor(rng.normal(size=(n, n_inputs))), torch.tensor(
        3 * rng.normal(size=(n, n_outputs))
    )


def dense(module, X, y):
    """Return the rows' mean input Hessian, the weight Hessian, and its trace by parameter."""
    module = copy.deepcopy(module).eval()
    named = dict(module.named_parameters())
    sizes = [p.numel() for p in named.values()]

    def loss(flat, X, y):
        parts = {k: v.view_as(named[k]) for k, v in zip(named, flat.split(sizes), strict=True)}
        return ((functional_call(module, parts, (X,)).reshape(y.shape) - y) ** 2).mean()

    hessian = torch.autograd.functional.hessian
    flat = torch.cat([p.detach().flatten() for p in named.values()])
    inputs = [
        hessian(lambda x, t=t: loss(flat, x[None], t[None]), x) for x, t in zip(X, y, strict=True)
    ]
    weights = hessian(lambda w: loss(w, X, y), flat)
    by_parameter = [part.sum().item() for part in weights.diag().split(sizes)]
    return torch.stack(inputs).mean(0), weights, by_parameter


@settings(max_examples=60)
@given(
    st.lists(st.integers(1, 4), min_size=2, max_size=7),
    st.sampled_from(ACTIVATIONS),
    st.booleans(),
    st.integers(1, 6),
    st.sampled_from([None, 1, 4]),
)
def test_traces_equal_dense_hessians(sizes, activation, bias, n_rows, chunk_size):
    module, (X, y) = mlp(sizes, activation, bias), rows(n_rows, sizes[0], sizes[-1])
    inputs, _, by_parameter = dense(module, X, y)
    traces = hessian_traces(module, X, y, chunk_size=chunk_size)
    assert traces.exact and traces.layer_names[0] == "layer1"
    np.testing.assert_allclose(traces.inputs, inputs.diag(), rtol=1e-8, atol=1e-12)
    by_layer = np.reshape(by_parameter, (len(sizes) - 1, -1)).sum(1)
    np.testing.assert_allclose(traces.layers, by_layer, rtol=1e-8, atol=1e-12)


def tied():
    shared = nn.Linear(4, 4)
    return nn.Sequential(shared, nn.Tanh(), shared, nn.Tanh(), nn.Linear(4, 1))


def hooked():
    module = mlp((4, 3, 1))
    module[0].register_forward_hook(lambda _, __, output: output * 2)
    return module


OTHER_MODULES = {
    "residual": Residual,
    "recurrent": Recurrent,
    "tied": tied,
    "hooked": hooked,
    "convolution": lambda: nn.Sequential(
        nn.Unflatten(1, (1, 4)), nn.Conv1d(1, 2, 3), nn.GELU(), nn.Flatten(), nn.Linear(4, 1)
    ),
    "attention": lambda: nn.Sequential(
        nn.Unflatten(1, (2, 2)),
        nn.TransformerEncoderLayer(2, 2, 3, batch_first=True),
        nn.Flatten(),
        nn.Linear(4, 1),
    ),
    "softmax": lambda: nn.Sequential(nn.Linear(4, 3), nn.Softmax(1), nn.Linear(3, 1)),
    "batch norm": lambda: nn.Sequential(
        nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 1)
    ),
    "dropout": lambda: nn.Sequential(nn.Linear(4, 3), nn.Dropout(), nn.Tanh(), nn.Linear(3, 1)),
    "squashed": lambda: nn.Sequential(nn.Linear(4, 1), nn.Sigmoid()),
}


@pytest.mark.parametrize("name", OTHER_MODULES)
def test_any_module_equals_its_dense_hessians(name):
    torch.manual_seed(0)
    module, (X, y) = OTHER_MODULES[name]().double(), rows(7, 4)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        inputs, weights, _ = dense(module, X, y)
    parameters = list(map(id, module.parameters()))
    traces = hessian_traces(module, X, y, chunk_size=3, n_eigenvalues=2)
    assert list(map(id, module.parameters())) == parameters
    assert traces.exact and traces.weight_standard_error == 0
    assert (traces.input, traces.weight) == pytest.approx(
        (inputs.trace().item(), weights.trace().item()), 1e-8
    )
    for found, hessian in [
        (traces.input_eigenvalues, inputs),
        (traces.weight_eigenvalues, weights),
    ]:
        np.testing.assert_allclose(found, np.linalg.eigvalsh(hessian)[:-3:-1], 1e-7, 1e-10)
    assert hessian_traces(module.float(), X, y).weight == pytest.approx(traces.weight, 1e-3)


def test_an_estimate_is_seeded_and_its_standard_error_is_honest():
    module, (X, y) = mlp((6, 8, 1)), rows(20, 6)
    truth = hessian_traces(module, X, y)
    estimates = [
        hessian_traces(module, X, y, exact=False, n_probes=50, random_state=k) for k in range(40)
    ]
    for part in ("input", "weight"):
        z = [
            (getattr(e, part) - getattr(truth, part)) / getattr(e, f"{part}_standard_error")
            for e in estimates
        ]
        assert abs(np.mean(z)) < 0.5 and 0.7 < np.std(z) < 1.4
    again = hessian_traces(module, X, y, exact=False, n_probes=50, chunk_size=7)
    assert (
        not again.exact
        and again.weight == pytest.approx(estimates[0].weight)
        and "±" in repr(again)
    )


def test_a_large_module_is_estimated_unasked():
    module = nn.Sequential(
        nn.Linear(4, 200), nn.LayerNorm(200), nn.Linear(200, 100), nn.Linear(100, 1)
    )
    traces = hessian_traces(module, *rows(50, 4), n_probes=5)
    assert not traces.exact and traces.weight_standard_error > 0 == traces.input_standard_error


@pytest.mark.parametrize("n_outputs", [1, 6])
def test_closed_forms(n_outputs):
    X, y = rows(9, 3, n_outputs)
    line, network = mlp((3, n_outputs)), mlp((3, 5, n_outputs))
    expected = 2 * line[0].weight.square().sum().item() / n_outputs
    assert hessian_traces(line, X, y).input == pytest.approx(expected)
    assert hessian_traces(line, X.numpy(), y.squeeze().tolist()).input == pytest.approx(expected)
    last = 2 * (network[:2](X).square().sum(1) + 1).mean().item()
    assert hessian_traces(network, X, y).layers[-1] == pytest.approx(last)
    with pytest.raises(ValueError, match="one target for each output"):
        hessian_traces(network, X, rows(9, 3, n_outputs + 1)[1])


def test_invariances():
    module, (X, y) = mlp((3, 5, 1), nn.ReLU), rows(9, 3)
    before = hessian_traces(module, X, y)
    assert hessian_traces(module, X.repeat(2, 1), y.repeat(2, 1)).layers == pytest.approx(
        before.layers
    )
    with torch.no_grad():
        module[0].weight *= 10
        module[0].bias *= 10
        module[2].weight /= 10
    after = hessian_traces(module, X, y)
    assert after.input == pytest.approx(before.input) and after.weight > 5 * before.weight


@pytest.mark.parametrize("context", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("make", [lambda: mlp((4, 3, 3, 1), nn.GELU), lambda: Residual().double()])
def test_the_module_is_untouched_in_any_mode(context, make):
    module, (X, y) = make(), rows(5, 4)
    state, expected = copy.deepcopy(module.state_dict()), hessian_traces(module, X, y)
    generator = torch.get_rng_state()
    with context():
        assert all(hessian_traces(module, X.clone(), y) == expected for _ in range(10))
    assert module.training and all(p.grad is None and p.requires_grad for p in module.parameters())
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
    assert torch.equal(generator, torch.get_rng_state())


def test_repeated_calls_leave_no_tensors_behind():
    import gc

    def live_tensors():
        gc.collect()
        return sum(type(each) is torch.Tensor for each in gc.get_objects())

    module, (X, y) = mlp((4, 3, 1)), rows(5, 4)
    hessian_traces(module, X, y)
    before = live_tensors()
    for _ in range(200):
        hessian_traces(module, X, y)
    assert live_tensors() <= before


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_forecaster_equals_its_export(activation, fit_intercept):
    X, y = make_windows(nonlinear(30), 3, horizon=2)
    model = plain(
        activation=activation,
        fit_intercept=fit_intercept,
        linear_skip=True,
        scaling=None,
        dtype="float64",
    )
    inputs, weights, _ = dense(
        model.fit(X, y).to_torch(), torch.tensor(X.values), torch.tensor(y.values)
    )
    traces = hessian_traces(model, X, y, n_eigenvalues=1)
    np.testing.assert_allclose(traces.inputs, inputs.diag(), rtol=1e-8)
    assert (
        traces.weight
        == pytest.approx(weights.trace().item(), 1e-8)
        == model.curvature_.weight_trace
    )
    assert traces.weight_eigenvalues[0] == pytest.approx(np.linalg.eigvalsh(weights)[-1])


def test_a_forecasters_traces_are_standardised_and_averaged():
    X, y = make_windows(nonlinear(100), 5)
    traces = hessian_traces(quick(lags=3, n_networks=3).fit(X, y), X, y)
    assert traces.input_names == ("y_lag3", "y_lag2", "y_lag1") and len(traces.networks) == 3
    assert traces.weight == pytest.approx(np.mean([each.weight for each in traces.networks]))
    X, y = 1000 * X + 5, 1000 * y + 5
    rescaled = hessian_traces(quick(lags=3, n_networks=3).fit(X, y), X, y)
    assert (rescaled.input, rescaled.weight) == pytest.approx((traces.input, traces.weight), 1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_and_skorch_networks():
    X, y = rows(12, 3)
    peer = MLPRegressor(hidden_layer_sizes=(4,), activation="logistic", max_iter=3, random_state=0)
    peer.fit(X.numpy(), y.numpy().ravel())
    twin = mlp((3, 4, 1), nn.Sigmoid)
    for linear, weight, bias in zip(twin[::2], peer.coefs_, peer.intercepts_, strict=True):
        linear.weight.data, linear.bias.data = torch.tensor(weight.T.copy()), torch.tensor(bias)
    inputs, weights, _ = dense(twin, X, y)
    for model in (peer, NeuralNetRegressor(twin).initialize()):
        traces = hessian_traces(model, X.numpy(), y.numpy())
        assert (traces.input, traces.weight) == pytest.approx(
            (inputs.trace().item(), weights.trace().item())
        )
        robustness = HessianGeneralizationScorer("noise_robustness", noise=2)(
            model, X.numpy(), y.numpy()
        )
        assert -robustness == pytest.approx(
            ((twin(X) - y) ** 2).mean().item() + 2 * abs(traces.input)
        )
        expected = HessianGeneralizationScorer("expected_error")(model, X.numpy(), y.numpy())
        assert -expected == pytest.approx(measure_curvature(twin, X, y).expected_error)


def test_a_negative_trace_keeps_its_sign_and_earns_no_reward():
    module, X = mlp((1, 1, 1)), np.ones((3, 1))
    for linear in module[::2]:
        linear.weight.data.fill_(1), linear.bias.data.zero_()
    y, model = np.full((3, 1), -50.0), NeuralNetRegressor(module).initialize()
    trace = hessian_traces(module, X, y).input
    assert (
        trace == pytest.approx(dense(module, torch.tensor(X), torch.tensor(y))[0].item())
        and trace < 0
    )
    assert HessianGeneralizationScorer("input_trace")(model, X, y) == pytest.approx(trace)


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.Tanh()])
def test_layerwise_traces_stay_on_the_device(activation):
    def meta(*shape):
        return torch.empty(shape, device="meta")

    layers = [(meta(2, n, m), meta(2, 1, m)) for n, m in [(3, 4), (4, 4), (4, 4), (4, 2)]]
    traces = layerwise_traces(
        Perceptrons(layers, [activation] * 3, meta(4, 2)), meta(9, 3), meta(9, 2), SquaredError()
    )
    assert all(part.is_meta for part in traces)
