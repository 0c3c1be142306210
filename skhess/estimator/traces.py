"""`hessian_traces`, for every kind of model that it accepts."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from skhess._utils.arguments import flag, integer, optional_integer
from skhess.curvature.modules import Options, module_traces, perceptron_traces, with_eigenvalues
from skhess.curvature.result import HessianTraces, average
from skhess.estimator.forecast import for_history
from skhess.estimator.tabular import check_rows, check_targets
from skhess.estimator.unwrapping import Inner, final_estimator, unwrap
from skhess.forecaster import MLPForecaster
from skhess.forecasting.step_networks import StepNetworks
from skhess.forecasting.step_training import step_table
from skhess.network.hardware import resolve_device
from skhess.network.losses import SquaredError
from skhess.regressor.export import StandardisedNetworks, sequential
from skhess.regressor.predictor import Predictor
from skhess.series.libraries import column_names
from skhess.series.windows import cut_windows


def hessian_traces(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    exog: Any = None,
    past_exog: Any = None,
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
        The rows on which to measure, as the model takes them. For a model from ``fit_series``,
        X may instead be the series, with no y. The traces are then those of its step networks'
        median or, under ``strategy="recursive"``, of its networks on the series' windows.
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
        SquaredError(),
        None if exact is None else flag("exact", exact),
        integer("n_probes", n_probes, least=2),
        integer("n_eigenvalues", n_eigenvalues, least=0),
        integer("random_state", random_state, least=0),
        optional_integer("chunk_size", chunk_size),
    )
    if y is None:
        return _series_traces(model, X, exog, past_exog, options)
    if exog is not None or past_exog is not None:
        raise ValueError(
            "exog and past_exog go with a series. Rows of X hold their own regressors."
        )
    return _row_traces(model, X, y, options)


def _series_traces(
    model: Any, y: Any, exog: Any, past_exog: Any, options: Options
) -> HessianTraces:
    if not hasattr(model, "_forecast_model"):
        raise ValueError("Pass y, the targets of X. Only a model from fit_series takes a series.")
    moved, history = for_history(model._forecast_model, y, exog, past_exog, whole=True)
    networks, windows = moved.members.get("networks"), moved.window_member
    if not isinstance(networks, StepNetworks):
        assert windows is not None
        cut = cut_windows(
            history, windows.lags, windows.horizon, season=windows.season, pad=history.is_panel
        )
        return _row_traces(windows.regressor, *cut.frames(), options)
    for transform in moved.transforms:
        history = transform.apply(history)
    columns, errors = step_table(networks.inputs, history, moved.horizon)
    X, predictor = np.array(list(columns.values())).T, networks.predictor.first_outputs(1)
    device = final_estimator(model).device
    return _predictor_traces(predictor, X, errors[:, None], tuple(columns), device, options)


def _row_traces(model: Any, X: Any, y: Any, options: Options) -> HessianTraces:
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
    predictor, values = model._window_predictor(), check_rows(model, X)
    y = check_targets(y, (len(values), predictor.layers[-1].shape[-1]))
    return _predictor_traces(
        predictor, values, y, _names(X, values.shape[1]), model.device, options
    )


def _predictor_traces(
    predictor: Predictor,
    values: np.ndarray,
    y: np.ndarray,
    names: tuple[str, ...],
    device: Any,
    options: Options,
) -> HessianTraces:
    device = resolve_device(device)
    inputs, targets = (
        torch.from_numpy(part.astype(predictor.layers[0].dtype)).to(device)
        for part in predictor.scaler.standardise(predictor.read(values), y)
    )
    if predictor.columns is not None:
        names = tuple(names[column] for column in predictor.columns)
    each = perceptron_traces(predictor.perceptrons(device), inputs, targets, options)
    if options.n_eigenvalues:
        with torch.inference_mode(False):
            for k, traces in enumerate(each):
                module = StandardisedNetworks(predictor, range(k, k + 1)).to(inputs)
                each[k] = with_eigenvalues(traces, module, inputs.clone(), targets.clone(), options)
    return average([replace(traces, input_names=names) for traces in each])


def _names(X: Any, count: int) -> tuple[str, ...]:
    return tuple(column_names(X) or (f"x{k}" for k in range(count)))
