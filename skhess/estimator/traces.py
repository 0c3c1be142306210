"""`hessian_traces`, for every kind of model that it accepts."""

from dataclasses import replace
from typing import Any

import torch

from skhess._utils.arguments import flag, integer, optional_integer
from skhess.curvature.modules import Options, by_network, largest_eigenvalues, module_traces
from skhess.curvature.objective import LossFunction
from skhess.curvature.result import HessianTraces, average
from skhess.estimator.subjects import Networks, Subject, find_subjects
from skhess.regressor.sensitivity import input_objective, predictor_traces


def hessian_traces(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    loss: LossFunction | None = None,
    exog: Any = None,
    past_exog: Any = None,
    n_eigenvalues: int = 0,
    exact: bool | None = None,
    n_probes: int = 100,
    random_state: int = 0,
    chunk_size: int | None = None,
) -> HessianTraces:
    """Measure the curvature of a model's loss, in its inputs and in its weights.

    A multilayer perceptron's traces are exact at any size. Any other module goes through
    Hessian-vector products: exact where that is affordable, and otherwise estimated.

    Parameters
    ----------
    model : estimator or torch.nn.Module
        A fitted :class:`MLPForecaster`, scikit-learn ``MLPRegressor`` or skorch net, bare or
        inside a pipeline, target transform or search; or a twice-differentiable module. A
        forecaster's traces are in its standardised units.
    X, y : array-like, tensor or DataLoader
        The rows on which to measure, as the model takes them. A module may take a tuple or dict of
        inputs, or X may be a loader of (inputs, targets), with no y. For a model from
        ``fit_series``, X may be the series. The traces are then those of its step networks'
        median or, under ``strategy="recursive"``, of its networks on the series' windows.
    loss : callable, optional
        For a module, a function of (outputs, targets), such as ``nn.CrossEntropyLoss()``. By
        default, a skorch net's own criterion, and else the mean squared error.
    exog, past_exog : Series, DataFrame or array-like, optional
        The regressors over such a series, where the model has not been given them.
    n_eigenvalues : int, default=0
        How many of each Hessian's largest eigenvalues to find as well.
    exact : bool, optional
        For a module: True to be exact at any cost, False to estimate.
    n_probes : int, default=100
        The random vectors behind an estimate.
    random_state : int, default=0
        Seeds those vectors.
    chunk_size : int, optional
        The rows to work on at once, which affects only memory and time.

    Returns
    -------
    HessianTraces
        With ``input``, ``weight``, ``layers`` and more.

    Examples
    --------
    A linear model's input trace is twice its squared weights.

    >>> import torch
    >>> from skhess import hessian_traces
    >>> line = torch.nn.Linear(2, 1)
    >>> line.weight.data[:] = torch.tensor([3.0, 4.0])
    >>> hessian_traces(line, torch.ones(5, 2), torch.ones(5))
    HessianTraces(input=50, weight=6, layers=(6), exact=True)
    """
    options = Options(
        None if exact is None else flag("exact", exact),
        integer("n_probes", n_probes, least=2),
        integer("n_eigenvalues", n_eigenvalues, least=0),
        integer("random_state", random_state, least=0),
        optional_integer("chunk_size", chunk_size),
    )
    with torch.inference_mode(False), torch.enable_grad():
        subjects = find_subjects(model, X, y, exog, past_exog, loss)
        each = [_traces(subject, options) for subject in subjects]
    if len(each) == 1:
        return each[0]
    return average([network for one in each for network in one.networks or [one]])


def _traces(subject: Subject, options: Options) -> HessianTraces:
    if not isinstance(subject.model, Networks):
        return _named(module_traces(subject.model, options), subject.names)
    networks = subject.model
    each = by_network(predictor_traces(*networks, options.chunk_size))
    for k, traces in enumerate(each if options.n_eigenvalues else []):
        of_input = input_objective(networks.predictor, k, networks.X, networks.y)
        of_weights = networks.objective(range(k, k + 1))
        each[k] = replace(
            traces,
            input_eigenvalues=largest_eigenvalues(of_input, "input", options),
            weight_eigenvalues=largest_eigenvalues(of_weights, "weights", options),
        )
    return average([_named(traces, subject.names) for traces in each])


def _named(traces: HessianTraces, names: list[str] | None) -> HessianTraces:
    names = names or [f"x{k}" for k in range(len(traces.inputs))]
    return replace(traces, input_names=tuple(names))
