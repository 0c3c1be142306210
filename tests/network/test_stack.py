"""The engine, held to autograd and torch.optim."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_pinball_loss
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from skhess import MLPForecaster
from skhess.network import hardware
from skhess.network.activations import ACTIVATIONS
from skhess.network.batches import BatchSampler
from skhess.network.hardware import fast_arithmetic, resolve_device, stack_budget
from skhess.network.losses import LOSSES, Loss, QuantileLoss
from skhess.network.run import Fold, Run, network_bytes
from skhess.network.settings import check_settings
from skhess.network.stack import Stack
from skhess.network.training import initial_weights, train

SOLVERS = [{"solver": solver} for solver in ("adam", "sgd", "normalized_sgd")]
SOLVERS += [{"solver": "sgd", "momentum": 0.9}, {"solver": "normalized_sgd", "momentum": 0.5}]
REGULARISERS = [{}, {"alpha": 0.1}, {"dropout": 0.3}, {"input_noise": 0.2}, {"sharpness": 0.3}]
REGULARISERS.append({"alpha": 0.1, "dropout": 0.3, "input_noise": 0.2, "sharpness": 0.05})


TORCH_LOSSES = {
    LOSSES["squared_error"]: torch.nn.functional.mse_loss,
    LOSSES["absolute_error"]: torch.nn.functional.l1_loss,
}


def make_run(n_rows=(20, 5), lengths=(12,), take=None, averaged=False, **changes):
    """A run of networks with three inputs and two outputs."""
    usual = {"hidden_layer_sizes": (5, 4), "activation": "tanh", "dtype": "float64"}
    usual |= {"batch_size": 7, "learning_rate": 0.05, "random_state": 0}
    settings = check_settings(MLPForecaster(**usual | changes).get_params())
    table = torch.from_numpy(np.random.default_rng(0).normal(size=(30, 6))).to(settings.device)
    table[:, 3] = 1
    folds = [Fold(np.arange(n), np.arange(0), None) for n in n_rows]
    take = take or (lambda rows: table[rows])
    return Run(settings, settings.architecture(3, 2), take, folds, lengths, averaged)


def stack_of(run):
    return Stack([BatchSampler(run, k) for k in range(2)], initial_weights(run))


def train_by_autograd(run, number, steps):
    """Train one network on the same batches and masks, and return (layers, last gradients)."""
    architecture, settings, sampler = run.architecture, run.settings, BatchSampler(run, number)
    start = architecture.layers(initial_weights(run))
    weights = [layer[number, :-1].clone().requires_grad_() for layer in start]
    biases = [layer[number, -1:].clone().requires_grad_(architecture.bias) for layer in start]
    parameters = weights + biases * architecture.bias
    if settings.solver == "adam":
        optimizer = torch.optim.Adam(parameters, settings.learning_rate)
    else:
        optimizer = torch.optim.SGD(parameters, settings.learning_rate, momentum=settings.momentum)

    def loss(batch, masks):
        signal = batch[:, :3]
        for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            signal = signal @ weight + bias
            if depth < len(weights) - 1:
                signal = ACTIVATIONS[architecture.activation].module()(signal)
                signal = signal * masks[depth].to(signal) / (1 - settings.dropout)
        return TORCH_LOSSES[settings.loss](signal, batch[:, 4:])

    for _ in range(steps):
        rows = sampler.batches(1)[0], sampler.masks(1)[0].split(architecture.sizes[1:-1], 1)
        here = parameters_to_vector(parameters).detach()
        if settings.sharpness:
            uphill = parameters_to_vector(torch.autograd.grad(loss(*rows), parameters))
            uphill = torch.nn.functional.normalize(uphill, dim=0)
            vector_to_parameters(here + settings.sharpness * uphill, parameters)
        optimizer.zero_grad()
        loss(*rows).backward()
        vector_to_parameters(here, parameters)
        (settings.alpha * sum((weight**2).sum() for weight in weights)).backward()
        if settings.solver == "normalized_sgd":
            norm = torch.cat([p.grad.flatten() for p in parameters]).norm()
            for parameter in parameters:
                parameter.grad /= norm.clamp(min=1e-300)
        optimizer.step()
    return [torch.cat(pair).detach() for pair in zip(weights, biases, strict=True)], [
        w.grad for w in weights
    ]


def assert_matches_autograd(run):
    stack = stack_of(run)
    stack.advance(6)
    for k in range(2):
        layers, gradients = train_by_autograd(run, k, 6)
        ours = run.architecture.layers(stack.weights)
        torch.testing.assert_close([layer[k] for layer in ours], layers, rtol=1e-8, atol=1e-9)
        ours = run.architecture.layers(stack.gradient)
        torch.testing.assert_close([g[k, :-1] for g in ours], gradients, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", SOLVERS)
def test_gradients_and_updates_equal_autograd(activation, loss, solver):
    for regulariser in REGULARISERS:
        assert_matches_autograd(make_run(activation=activation, loss=loss, **solver | regulariser))


@pytest.mark.parametrize("hidden", [(), (1,), (4, 1, 4)])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("batch_size", [1, 7, None])
def test_any_shape_equals_autograd(hidden, bias, batch_size):
    shape = {"hidden_layer_sizes": hidden, "fit_intercept": bias, "batch_size": batch_size}
    assert_matches_autograd(make_run(activation="gelu", alpha=0.1, dropout=0.2, **shape))


@pytest.mark.parametrize("hidden", [(), (5, 4), (4, 1, 4)])
def test_torchs_matrix_product_serves_as_numpys_does(monkeypatch, hidden):
    """Accelerators take this branch."""
    run = make_run(hidden_layer_sizes=hidden, **REGULARISERS[-1])
    [by_numpy] = train([run])
    monkeypatch.setattr(hardware, "uses_numpy", lambda tensor: False)
    monkeypatch.setattr(np, "matmul", None)
    assert_matches_autograd(run)
    [by_torch] = train([run])
    assert by_torch[12].history[-1] == pytest.approx(by_numpy[12].history[-1])


def test_a_new_loss_trains_by_its_own_gradient(monkeypatch):
    class Huber(Loss):
        def value(self, outputs, targets):
            return torch.nn.functional.huber_loss(outputs, targets, reduction="none")

        def bind_gradient(self, outputs, targets, weights):
            return [lambda: outputs.sub_(targets).clamp_(-1, 1).mul_(weights)]

        def output_hessian(self, outputs, targets):
            return ((outputs - targets).abs() < 1).to(outputs)

    monkeypatch.setitem(LOSSES, "huber", Huber())
    monkeypatch.setitem(TORCH_LOSSES, LOSSES["huber"], torch.nn.functional.huber_loss)
    assert_matches_autograd(make_run(loss="huber"))


@pytest.mark.parametrize("loss", LOSSES.values())
def test_a_losss_derivatives_equal_autograd(loss):
    outputs, targets = torch.from_numpy(np.random.default_rng(0).normal(size=(2, 9)))

    def total(outputs):
        return loss.value(outputs, targets).sum()

    torch.testing.assert_close(total(outputs) / 9, TORCH_LOSSES[loss](outputs, targets))
    torch.testing.assert_close(loss.gradient(outputs, targets), torch.func.grad(total)(outputs))
    torch.testing.assert_close(
        loss.output_hessian(outputs, targets).diag(),
        torch.autograd.functional.hessian(total, outputs),
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("solver", SOLVERS)
def test_cuda_equals_autograd(solver):
    assert_matches_autograd(make_run(device="cuda", **solver | REGULARISERS[-1]))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_steps_stay_on_the_device_and_never_read_from_it(activation, solver):
    """Meta tensors hold no values and mix with no others, so either fault would raise."""
    changes = solver | REGULARISERS[-1]
    stack = stack_of(make_run(activation=activation, device="meta", averaged=True, **changes))
    stack.advance(2)
    stack.keep([1])
    stack.advance(1)
    assert stack.weights.is_meta and len(stack.weights) == 1


@given(
    st.sampled_from(list(ACTIVATIONS)),
    st.sampled_from(SOLVERS),
    st.sampled_from(REGULARISERS),
    st.integers(1, 40),
)
def test_a_run_is_the_same_alone_as_in_a_longer_stack(activation, solver, regulariser, steps):
    shared = solver | {"activation": activation}
    own = make_run(lengths=[steps], **shared | regulariser)
    neighbours = [
        make_run((30,), [9], random_state=1, learning_rate=0.01, dropout=0.5, **shared),
        make_run(lengths=[50], alpha=1, **shared),
    ]
    [alone] = train([own])
    stacked = train([*neighbours, replace(own, lengths=[3, steps, 60])])[-1]
    torch.testing.assert_close(stacked[steps].weights, alone[steps].weights, rtol=1e-9, atol=1e-11)
    assert [row["step"] for row in stacked[steps].history] == [
        row["step"] for row in alone[steps].history
    ]


def test_a_diverging_run_fails_alone():
    shared = {"activation": "relu", "solver": "sgd"}
    wild, tame = train([make_run(learning_rate=1e6, **shared), make_run(**shared)])
    assert "learning_rate" in str(wild[12])
    torch.testing.assert_close(tame[12].weights, train([make_run(**shared)])[0][12].weights)


def test_every_epoch_visits_every_row_once():
    seen = []
    run = make_run((20,), take=lambda rows: seen.extend(rows) or torch.zeros(len(rows), 6))
    sampler = BatchSampler(run, 0)
    for steps in (1, 4, 4):
        sampler.batches(steps)
    epochs = np.reshape(seen[:60], (3, 20))
    assert (np.sort(epochs) == np.arange(20)).all() and (epochs[0] != epochs[1]).any()


def test_masks_and_jitter_have_the_sizes_asked_for():
    run = make_run(take=lambda rows: torch.zeros(len(rows), 6), dropout=0.3, input_noise=0.5)
    sampler = BatchSampler(run, 0)
    assert sampler.masks(500).double().mean() == pytest.approx(0.7, abs=0.01)
    assert sampler.batches(500).std((0, 1)).tolist() == pytest.approx([0.5] * 3 + [0] * 3, abs=0.02)


@pytest.mark.parametrize("flushing", [True, False])
def test_fast_arithmetic_restores_what_it_changes(flushing):
    threads = torch.get_num_threads()
    supported = torch.set_flush_denormal(flushing)
    with fast_arithmetic():
        pass
    still_flushing = (torch.tensor(1e-30) * 1e-10).item() == 0
    torch.set_flush_denormal(False)
    assert still_flushing == (flushing and supported) and torch.get_num_threads() == threads


@pytest.mark.parametrize("device", ["cuda:99", "gpu", None, "hpu"])
def test_an_unavailable_device_is_named(device):
    with pytest.raises(ValueError, match="device=.* is not available.*'cpu'"):
        resolve_device(device)


def test_stacks_are_cut_to_the_devices_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (4000, 9000))
    assert stack_budget(torch.device("cuda")) == 1000
    sizes, advance = [], Stack.advance
    monkeypatch.setattr(
        Stack, "advance", lambda self, n: sizes.append(len(self.weights)) or advance(self, n)
    )
    runs = [make_run(lengths=[5], random_state=seed) for seed in range(5)]
    five_networks = 5 * network_bytes(runs[0].settings, runs[0].architecture, 20)
    monkeypatch.setattr("skhess.network.training.stack_budget", lambda _: five_networks)
    train(runs)
    assert sizes == [4, 4, 2]


@given(st.integers(0, 1000))
def test_the_quantile_loss_is_the_pinball_loss_and_its_gradient_autograds(seed):
    rng, levels = np.random.default_rng(seed), (0.05, 0.3, 0.5, 0.7, 0.95)
    loss = QuantileLoss(levels, gaps=(1.0, 0.5, 0.2, 2.0))
    outputs = torch.tensor(rng.normal(size=(1, 9, loss.n_outputs(1))), requires_grad=True)
    targets = torch.tensor(rng.normal(0, 2, size=(1, 9, 1)))
    quantiles = loss.quantiles(outputs.detach().numpy())[0]
    assert (np.diff(quantiles) > 0).all() and quantiles[:, 2].tolist() == outputs[0, :, 0].tolist()
    each = [
        mean_pinball_loss(targets.ravel(), q, alpha=a)
        for q, a in zip(quantiles.T, levels, strict=True)
    ]
    value = loss.value(outputs, targets)
    assert value.mean().item() == pytest.approx(2 * np.mean(each))
    [expected] = torch.autograd.grad(value.sum(), outputs)
    torch.testing.assert_close(loss.gradient(outputs.detach(), targets), expected)
