"""`hessian_traces`, for every kind of model that it accepts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from skhess._utils.arguments import flag, integer, optional_integer
from skhess.curvature.modules import Options, module_traces, perceptron_traces, with_eigenvalues
from skhess.curvature.result import HessianTraces, average
from skhess.estimator.tabular import check_rows, check_targets
from skhess.estimator.unwrapping import Inner, unwrap
from skhess.forecaster import MLPForecaster
from skhess.network.hardware import resolve_device
from skhess.network.losses import SquaredError
from skhess.regressor.export import StandardisedNetworks, sequential


def hessian_traces(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_eigenvalues: int = 0,
    exact: bool | None = None,
    n_probes: int = 100,
    random_state: int = 0,
    chunk_size: int | None = None,
) -> HessianTraces:
    """Measure the curvature of a model's mean squared error, in its inputs and in its weights.

    A multilayer perceptron's traces are exact at any size. Any other module goes through
    Hessian-vector products: exact where that is affordable, and otherwise estimated.

    Parameters
    ----------
    model : estimator or torch.nn.Module
        A fitted :class:`MLPForecaster`, scikit-learn ``MLPRegressor`` or skorch regressor, bare or
        inside a pipeline, target transform or search; or a twice-differentiable module. A
        forecaster's traces are in its standardised units.
    X, y : array-like or tensor
        The rows on which to measure, as the model takes them.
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
        SquaredError(),
        None if exact is None else flag("exact", exact),
        integer("n_probes", n_probes, least=2),
        integer("n_eigenvalues", n_eigenvalues, least=0),
        integer("random_state", random_state, least=0),
        optional_integer("chunk_size", chunk_size),
    )
    each = [_traces(inner, options) for inner in unwrap(model, X, y)]
    return (
        each[0] if len(each) == 1 else average([n for one in each for n in one.networks or [one]])
    )


def _traces(inner: Inner, options: Options) -> HessianTraces:
    model, X, y = inner.model, inner.X, inner.y
    if isinstance(model, MLPForecaster):
        return _forecaster_traces(model, X, y, options)
    if hasattr(model, "coefs_") and getattr(model, "out_activation_", None) == "identity":
        layers = [np.vstack(pair) for pair in zip(model.coefs_, model.intercepts_, strict=True)]
        module, values = sequential(layers, model.activation, bias=True), check_rows(model, X)
    else:
        module, values = getattr(model, "module_", model), X
    if not isinstance(module, nn.Module):
        raise TypeError(
            "Traces need a torch module, or a fitted MLPForecaster, MLPRegressor or skorch "
            f"regressor; got {type(model).__name__}. Fit it first, if it is one of these."
        )
    traces = module_traces(module, values, y, options)
    return replace(traces, input_names=_names(X, len(traces.inputs)))


def _forecaster_traces(model: MLPForecaster, X: Any, y: Any, options: Options) -> HessianTraces:
    check_is_fitted(model)
    predictor, values = model._predictor, check_rows(model, X)
    y = check_targets(y, (len(values), predictor.layers[-1].shape[-1]))
    device = resolve_device(model.device)
    inputs, targets = (
        torch.from_numpy(part.astype(predictor.layers[0].dtype)).to(device)
        for part in predictor.scaler.standardise(predictor.read(values), y)
    )
    names = np.array(_names(X, values.shape[1]))
    names = names if predictor.columns is None else names[predictor.columns]
    each = perceptron_traces(predictor.perceptrons(device), inputs, targets, options)
    if options.n_eigenvalues:
        with torch.inference_mode(False):
            for k, traces in enumerate(each):
                module = StandardisedNetworks(predictor, range(k, k + 1)).to(inputs)
                each[k] = with_eigenvalues(traces, module, inputs.clone(), targets.clone(), options)
    return average([replace(traces, input_names=tuple(names.tolist())) for traces in each])


def _names(X: Any, count: int) -> tuple[str, ...]:
    return (
        tuple(map(str, X.columns))
        if isinstance(X, pd.DataFrame)
        else tuple(f"x{k}" for k in range(count))
    )
