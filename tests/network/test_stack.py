"""The engine, held to autograd and torch.optim."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from skhess.network.activations import ACTIVATIONS
from skhess.network.architecture import Architecture
from skhess.network.batches import Feed
from skhess.network.hardware import fast_arithmetic, resolve_device, stack_budget
from skhess.network.plan import LOSSES, Member, Recipe, Run
from skhess.network.stack import Stack
from skhess.network.training import initial_weights, train

SIZES = (3, 5, 4, 2)
SOLVERS = [("adam", 0), ("sgd", 0), ("sgd", 0.9), ("normalized_sgd", 0), ("normalized_sgd", 0.5)]
REGULARISERS = [{}, {"alpha": 0.1}, {"dropout": 0.3}, {"input_noise": 0.2}]
REGULARISERS.append({"alpha": 0.1, "dropout": 0.3, "input_noise": 0.2})


def recipe(activation="tanh", bias=True, sizes=SIZES, device="cpu", **changes):
    usual = Recipe(
        Architecture(sizes, activation, bias),
        "adam",
        0,
        "squared_error",
        7,
        False,
        torch.device(device),
        torch.float64,
    )
    return replace(usual, **changes)


def run(n_rows=(20, 5), device="cpu", **changes):
    table = torch.from_numpy(np.random.default_rng(0).normal(size=(30, 6))).to(device)
    table[:, 3] = 1
    members = [Member(np.arange(n), np.arange(0), None) for n in n_rows]
    return replace(Run(lambda rows: table[rows], members, 0, 0.05, 0, 0, 0, [12]), **changes)


def train_by_autograd(recipe, run, number, steps):
    """Train one network on the same batches and masks, and return (layers, last gradients)."""
    architecture, feed = recipe.architecture, Feed(recipe, run, number)
    start = architecture.layers(initial_weights(recipe, run))
    weights = [layer[number, :-1].clone().requires_grad_() for layer in start]
    biases = [layer[number, -1:].clone().requires_grad_(architecture.bias) for layer in start]
    parameters = weights + biases * architecture.bias
    if recipe.solver == "adam":
        optimizer = torch.optim.Adam(parameters, run.learning_rate)
    else:
        optimizer = torch.optim.SGD(parameters, run.learning_rate, momentum=recipe.momentum)
    for _ in range(steps):
        batch, masks = feed.batches(1)[0], feed.masks(1)[0].split(architecture.sizes[1:-1], 1)
        signal = batch[:, :3]
        for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            signal = signal @ weight + bias
            if depth < len(weights) - 1:
                signal = ACTIVATIONS[architecture.activation].module()(signal)
                signal = signal * masks[depth].to(signal) / (1 - run.dropout)
        error = signal - batch[:, 4:]
        loss = (error**2 if recipe.loss == "squared_error" else error.abs()).mean()
        optimizer.zero_grad()
        (loss + run.alpha * sum((weight**2).sum() for weight in weights)).backward()
        if recipe.solver == "normalized_sgd":
            norm = torch.cat([p.grad.flatten() for p in parameters]).norm()
            for parameter in parameters:
                parameter.grad /= norm.clamp(min=1e-300)
        optimizer.step()
    return [torch.cat(pair).detach() for pair in zip(weights, biases, strict=True)], [
        w.grad for w in weights
    ]


def assert_matches_autograd(recipe, run):
    feeds = [Feed(recipe, run, k) for k in range(2)]
    stack = Stack(recipe, feeds, initial_weights(recipe, run))
    stack.advance(6)
    for k in range(2):
        layers, gradients = train_by_autograd(recipe, run, k, 6)
        ours = recipe.architecture.layers(stack.weights)
        torch.testing.assert_close([layer[k] for layer in ours], layers, rtol=1e-8, atol=1e-9)
        ours = recipe.architecture.layers(stack.gradient)
        torch.testing.assert_close([g[k, :-1] for g in ours], gradients, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("solver", "momentum"), SOLVERS)
def test_gradients_and_updates_equal_autograd(activation, loss, solver, momentum):
    for regulariser in REGULARISERS:
        assert_matches_autograd(
            recipe(activation, loss=loss, solver=solver, momentum=momentum), run(**regulariser)
        )


@pytest.mark.parametrize("sizes", [(3, 2), (3, 1, 2), (3, 4, 1, 4, 2)])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("batch_size", [1, 7, None])
def test_any_shape_equals_autograd(sizes, bias, batch_size):
    assert_matches_autograd(
        recipe("gelu", bias, sizes, batch_size=batch_size), run(alpha=0.1, dropout=0.2)
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize(("solver", "momentum"), SOLVERS)
def test_cuda_equals_autograd(solver, momentum):
    on_cuda = recipe(device="cuda", solver=solver, momentum=momentum)
    assert_matches_autograd(on_cuda, run(device="cuda", **REGULARISERS[-1]))


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("solver", "momentum"), SOLVERS)
def test_steps_stay_on_the_device_and_never_read_from_it(activation, solver, momentum):
    """Meta tensors hold no values and mix with no others, so either fault would raise."""
    on_meta = recipe(activation, device="meta", solver=solver, momentum=momentum, averaged=True)
    meta_run = run(device="meta", **REGULARISERS[-1])
    feeds = [Feed(on_meta, meta_run, k) for k in range(2)]
    stack = Stack(on_meta, feeds, initial_weights(on_meta, meta_run))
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
    shared = recipe(activation, solver=solver[0], momentum=solver[1])
    own = run(lengths=[steps], **regulariser)
    neighbours = [
        run((30,), seed=1, learning_rate=0.01, dropout=0.5, lengths=[9]),
        run(alpha=1, lengths=[50]),
    ]
    [alone] = train([(shared, own)])
    stacked = train(
        [(shared, each) for each in [*neighbours, replace(own, lengths=[3, steps, 60])]]
    )[-1]
    torch.testing.assert_close(stacked[steps].weights, alone[steps].weights, rtol=1e-9, atol=1e-11)
    assert [row["step"] for row in stacked[steps].history] == [
        row["step"] for row in alone[steps].history
    ]


def test_a_diverging_run_fails_alone():
    shared = recipe("relu", solver="sgd")
    wild, tame = train([(shared, run(learning_rate=1e6)), (shared, run())])
    assert "learning_rate" in str(wild[12])
    torch.testing.assert_close(tame[12].weights, train([(shared, run())])[0][12].weights)


def test_every_epoch_visits_every_row_once():
    seen = []
    feed = Feed(
        recipe(), run((20,), take=lambda rows: seen.extend(rows) or torch.zeros(len(rows), 6)), 0
    )
    for steps in (1, 4, 4):
        feed.batches(steps)
    epochs = np.reshape(seen[:60], (3, 20))
    assert (np.sort(epochs) == np.arange(20)).all() and (epochs[0] != epochs[1]).any()


def test_masks_and_jitter_have_the_sizes_asked_for():
    zeros = run(take=lambda rows: torch.zeros(len(rows), 6), dropout=0.3, input_noise=0.5)
    feed = Feed(recipe(), zeros, 0)
    assert feed.masks(500).double().mean() == pytest.approx(0.7, abs=0.01)
    assert feed.batches(500).std((0, 1)).tolist() == pytest.approx([0.5] * 3 + [0] * 3, abs=0.02)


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
    monkeypatch.setattr(
        "skhess.network.training.stack_budget", lambda _: 5 * recipe().network_bytes(20)
    )
    train([(recipe(), run(seed=seed, lengths=[5])) for seed in range(5)])
    assert sizes == [4, 4, 2]
