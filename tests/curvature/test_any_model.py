"""Other losses, inputs and modules, operators and spectra, held to dense float64 Hessians."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neural_network import MLPRegressor
from skorch import NeuralNetClassifier, NeuralNetRegressor
from torch import nn
from torch.autograd.functional import hessian, jacobian
from torch.func import functional_call
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader, TensorDataset

from helpers import nonlinear, panel, plain, quick
from skhess import (
    HessianSearchCV,
    hessian_operator,
    hessian_scorer,
    hessian_spectrum,
    hessian_traces,
    make_windows,
)
from skhess.curvature.layerwise import Perceptrons, layerwise_traces
from skhess.network import hardware
from skhess.network.losses import SquaredError
from skhess.plot import SharpnessDisplay, SpectrumDisplay

RNG = np.random.default_rng(0)
X, Y = torch.tensor(RNG.normal(size=(11, 4))), torch.tensor(RNG.normal(size=(11, 3)))
CLASSES = torch.tensor(RNG.integers(3, size=11))
MSE = nn.MSELoss()


def mlp(*more):
    torch.manual_seed(0)
    layers = nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 4), nn.GELU(), nn.Linear(4, 3)
    return nn.Sequential(*layers, *more).double()


def of_weights(module, *inputs):
    """Return the flat trained weights, and the outputs as a function of them."""
    named = {name: p for name, p in module.named_parameters() if p.requires_grad}

    def outputs(flat):
        parts = zip(named.items(), flat.split([p.numel() for p in named.values()]), strict=True)
        return functional_call(module, {name: v.view_as(p) for (name, p), v in parts}, inputs)

    return torch.cat([p.detach().flatten() for p in named.values()]), outputs


def dense(module, loss=MSE, targets=Y):
    """Return the Hessians in a shift of all rows, and in the weights."""
    flat, outputs = of_weights(module, X)
    of_input = hessian(lambda shift: loss(module(X + shift), targets).mean(), 0 * X[0])
    return of_input.numpy(), hessian(lambda w: loss(outputs(w), targets).mean(), flat).numpy()


def assert_traces(traces, of_input, of_weight):
    assert traces.exact
    np.testing.assert_allclose(traces.inputs, np.diag(of_input), rtol=1e-7, atol=1e-12)
    assert traces.weight == pytest.approx(np.trace(of_weight), 1e-7)


CLASS_WEIGHTS = torch.tensor([1, 5, 0.2]).double()
LOSSES = {
    "Huber": (nn.HuberLoss(), Y),
    "absolute": (nn.L1Loss(), Y),
    "summed": (nn.MSELoss(reduction="sum"), Y),
    "unreduced": (nn.SmoothL1Loss(reduction="none"), Y),
    "cross-entropy": (nn.CrossEntropyLoss(), CLASSES),
    "weighted classes": (nn.CrossEntropyLoss(CLASS_WEIGHTS, ignore_index=2), CLASSES),
    "binary": (nn.BCEWithLogitsLoss(), (Y > 0).double()),
    "a root, which couples rows": (lambda outputs, y: MSE(outputs, y).sqrt(), Y),
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("last", [[], [nn.LayerNorm(3)]], ids=["perceptron", "other"])
def test_any_loss(name, last):
    module, (loss, targets) = mlp(*last), LOSSES[name]
    expected = dense(module, loss, targets)
    traces = hessian_traces(module, X, targets, loss=loss, chunk_size=4)
    assert_traces(traces, *expected)
    assert (traces.layer_names[0] == "layer1") == (not last and "root" not in name)
    if "root" not in name:
        loader = DataLoader(TensorDataset(X, targets), batch_size=4)
        assert_traces(hessian_traces(module, loader, loss=loss), *expected)
    operator = hessian_operator(module, X, targets, loss=loss, chunk_size=4)
    np.testing.assert_allclose(operator @ np.eye(operator.shape[0]), expected[1], atol=1e-9)


class Embedded(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.body = nn.Embedding(3, 4).double(), mlp()

    def forward(self, values, kinds):
        return self.body(values + self.table(kinds)), "a second output"


def test_tuple_dict_and_integer_inputs_and_tuple_outputs():
    module = Embedded()
    flat, outputs = of_weights(module, X, CLASSES)
    of_input = hessian(lambda shift: MSE(module(X + shift, CLASSES)[0], Y), 0 * X[0])
    expected = of_input, hessian(lambda w: MSE(outputs(w)[0], Y), flat)
    for rows in [
        ((X, CLASSES.numpy()), Y),
        ({"kinds": CLASSES, "values": X}, Y),
        (DataLoader(TensorDataset(X, CLASSES, Y), batch_size=5),),
        (DataLoader(list(zip(zip(X, CLASSES, strict=True), Y, strict=True)), batch_size=2),),
    ]:
        assert_traces(hessian_traces(module, *rows), *expected)
    only_indices = hessian_traces(nn.Sequential(module.table, module.body), CLASSES, Y)
    assert only_indices.inputs == () and only_indices.weight > 0


class Normed(nn.Linear):
    """Weight normalisation, written out."""

    def __init__(self):
        super().__init__(3, 3, dtype=torch.float64)
        self.length = nn.Parameter(self.weight.detach().norm(dim=1, keepdim=True))

    def forward(self, x):
        return x @ (self.length * self.weight / self.weight.norm(dim=1, keepdim=True)).T + self.bias


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("wrap", [nn.utils.parametrizations.weight_norm, nn.utils.weight_norm])
def test_weight_normalisation(wrap):
    twin, layer = mlp(nn.Tanh(), Normed()), nn.Linear(3, 3).double()
    layer.load_state_dict(twin[-1].state_dict(), strict=False)
    assert_traces(hessian_traces(mlp(nn.Tanh(), wrap(layer)), X, Y), *dense(twin))


@pytest.mark.parametrize(
    "wrap", [lambda m: torch.compile(m, backend="eager"), torch.jit.script, nn.DataParallel]
)
def test_wrapped_modules(wrap):
    with warnings.catch_warnings(action="ignore"):
        wrapped = wrap(mlp())
    assert_traces(hessian_traces(wrapped, X, Y), *dense(mlp()))


def test_a_hard_sigmoid():
    twin = mlp(nn.Hardtanh(-3, 3), nn.Linear(3, 3))
    module = copy.deepcopy(twin)
    module[-2] = nn.Hardsigmoid()
    traces = hessian_traces(module, X, Y)
    line = twin[-1]
    expected = dense(twin[:-1], lambda outputs, y: MSE(line(outputs / 6 + 0.5), y))
    np.testing.assert_allclose(traces.inputs, np.diag(expected[0]))
    assert sum(traces.layers[:-1]) == pytest.approx(np.trace(expected[1]))


def test_frozen_parameters_are_left_out():
    module = mlp()
    module[0].requires_grad_(False)
    module[2].bias.requires_grad_(False)
    traces = hessian_traces(module, X, Y)
    assert_traces(traces, *dense(module))
    assert traces.layer_names == ("2", "4")
    assert hessian_traces(module.requires_grad_(False), X, Y) == hessian_traces(mlp(), X, Y)


def test_a_skorch_net_gets_its_own_criterion():
    regressor = NeuralNetRegressor(mlp(), criterion=nn.HuberLoss).initialize()
    assert_traces(hessian_traces(regressor, X, Y), *dense(mlp(), nn.HuberLoss()))
    classifier = NeuralNetClassifier(mlp(nn.Softmax(1))).initialize()
    found = hessian_traces(classifier, X, CLASSES)
    assert found.weight == pytest.approx(np.trace(dense(mlp(), nn.CrossEntropyLoss(), CLASSES)[1]))


def test_standard_errors_by_layer_are_honest():
    truth = hessian_traces(mlp(), X, Y)
    runs = [
        hessian_traces(mlp(), X, Y, exact=False, n_probes=30, random_state=k) for k in range(40)
    ]
    z = np.array([np.subtract(r.layers, truth.layers) / r.layer_standard_errors for r in runs])
    assert (np.abs(z.mean(0)) < 0.6).all() and (np.abs(z.std(0) - 1) < 0.4).all()


@pytest.mark.parametrize("name", ["Huber", "cross-entropy"])
def test_the_gauss_newton_operator(name):
    module, (loss, targets) = mlp(), LOSSES[name]
    flat, outputs = of_weights(module, X)
    J = jacobian(lambda w: outputs(w).flatten(), flat)
    H = hessian(lambda o: loss(o.view(11, 3), targets), outputs(flat).detach().flatten())
    operator = hessian_operator(module, X, targets, loss=loss, gauss_newton=True, chunk_size=4)
    module[0].weight.data.zero_()  # the operator has its own copy
    np.testing.assert_allclose(operator @ np.eye(len(flat)), J.T @ H @ J, atol=1e-12)
    np.testing.assert_allclose(operator.T @ np.ones(len(flat)), (J.T @ H @ J).sum(0), atol=1e-12)


def test_the_spectrum():
    matrix = dense(mlp())[1]
    values, spectrum = (
        np.linalg.eigvalsh(matrix),
        hessian_spectrum(mlp(), X, Y, n_probes=200, n_steps=20),
    )
    np.testing.assert_allclose(spectrum.largest, values[:-4:-1], 1e-7)
    np.testing.assert_allclose(spectrum.smallest, values[:3], 1e-7)
    for found, vectors in [
        (spectrum.largest, spectrum.largest_vectors),
        (spectrum.smallest, spectrum.smallest_vectors),
    ]:
        np.testing.assert_allclose(vectors @ matrix @ vectors.T, np.diag(found), atol=1e-7)
    grid = np.linspace(values[0] - 1, values[-1] + 1, 500)
    expected = np.mean(np.exp(-(((grid[:, None] - values) / 0.2) ** 2) / 2), 1) / (
        0.2 * np.sqrt(2 * np.pi)
    )
    assert np.trapezoid(np.abs(spectrum.density(grid, 0.2) - expected), grid) < 0.03
    flat_end = hessian_spectrum(mlp().float(), X, Y, gauss_newton=True, n_probes=0).smallest
    assert np.abs(flat_end).max() < 1e-3 * values[-1]


def test_the_displays_show_the_spectrum_and_the_curvature_along_it():
    top = np.linalg.eigvalsh(dense(mlp())[1])[-1]
    assert SpectrumDisplay.from_estimator(mlp(), X, Y).ax_.lines[0].get_xdata()[0] == pytest.approx(
        top
    )
    losses = SharpnessDisplay.from_estimator(mlp(), X, Y).losses.iloc[19:22, 0]
    assert losses.iloc[1] == pytest.approx(MSE(mlp()(X), Y).item())
    assert np.diff(losses, 2)[0] / losses.index[2] ** 2 == pytest.approx(top, 0.01)


def echo(n=600):
    values, rng = np.zeros(n), np.random.default_rng(1)
    for t in range(3, n):
        values[t] = 0.8 * values[t - 3] + rng.normal()
    return pd.Series(values)


def test_the_input_trace_is_the_forecasts_sensitivity_to_each_lag():
    X, y = make_windows(echo(3000), 6)
    model = quick().fit(X, y)
    by_lag = dict(zip(X, hessian_traces(model, X, y).inputs, strict=True))
    assert (
        by_lag.pop("y_lag3") == pytest.approx(2 * 0.8**2, abs=0.1) and max(by_lag.values()) < 0.01
    )
    assert model.curvature_.input_trace == pytest.approx(2 * 0.8**2, abs=0.1)


WINDOWS = {
    "trend": lambda: make_windows(echo(80).cumsum(), 4, horizon=2),
    "mean-reverting": lambda: make_windows(nonlinear(300), 3, exog=echo(300)),
    "joint": lambda: make_windows(pd.DataFrame({"a": echo(80), "b": 9 * nonlinear(80)}), 3),
    "panel": lambda: make_windows(panel((30, 30), (1, 100)), 4),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_the_input_trace_goes_through_window_scaling(name):
    X, y = WINDOWS[name]()
    model = plain(
        activation="tanh", hidden_layer_sizes=(5, 4), linear_skip=True, dtype="float64"
    ).fit(X, y)
    X, y = X[-15:] + np.linspace(0, 3, 15)[:, None] * (name != "panel"), y[-15:]
    module, scaler = model.to_torch(), model._predictor.scaler
    assert model.scaling_ == "window" and (
        name != "mean-reverting" or scaler.level_hint is not None
    )
    each = []
    for row, target in zip(X.to_numpy(), np.reshape(y, (15, -1)), strict=True):
        scale, units = scaler.transform(row[None])[2][0], scaler.scale.copy()
        windows = np.repeat(scale[: scaler.n_windows], len(scaler.level_weights))
        units[: len(windows)] = windows
        row, target, scale, units = map(torch.tensor, (row, target, scale, units))

        def loss(shift, row=row, target=target, scale=scale, units=units):
            return (((module((row + shift * units)[None]) - target) / scale) ** 2).mean()

        each.append(hessian(loss, 0 * row).numpy())
    traces = hessian_traces(model, X, y, n_eigenvalues=1, chunk_size=4)
    np.testing.assert_allclose(traces.inputs, np.diag(np.mean(each, 0)), rtol=1e-6, atol=1e-10)
    assert traces.input_eigenvalues[0] == pytest.approx(np.linalg.eigvalsh(np.mean(each, 0))[-1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_scorer_ranks_other_networks():
    X, y = make_windows(nonlinear(300), 3)
    model, grid = (
        MLPRegressor(hidden_layer_sizes=(30,), learning_rate_init=0.02, random_state=0),
        {"max_iter": [1, 100]},
    )
    search = GridSearchCV(model, grid, cv=TimeSeriesSplit(2), scoring=hessian_scorer).fit(X, y)
    assert search.best_params_ == {"max_iter": 100} and np.isfinite(search.best_score_)
    with pytest.raises(ValueError, match="pass cv="):
        HessianSearchCV(model, grid, scoring=hessian_scorer).fit(X, y)


def test_no_float64_is_made_on_a_device_that_lacks_it(monkeypatch):
    made = set()

    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            made.add(getattr(result, "dtype", None))
            return result

    monkeypatch.setattr(hardware, "_WITHOUT_FLOAT64", {"meta"})
    layers = [(torch.empty(2, n, m, device="meta"), None) for n, m in [(3, 4), (4, 4), (4, 1)]]
    rows = torch.empty(9, 3, device="meta"), torch.empty(9, 1, device="meta")
    with Noting():
        layerwise_traces(Perceptrons(layers, [nn.Tanh()] * 2), *rows, SquaredError())
    assert torch.float32 in made and torch.float64 not in made
