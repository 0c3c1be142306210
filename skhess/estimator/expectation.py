"""`measure_curvature`: the expected error of a network that was trained elsewhere."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skhess._utils.sampling import evenly_spaced
from skhess.curvature.expected_error import Curvature, summarise
from skhess.curvature.modules import Options, module_traces
from skhess.curvature.objective import Batch, Objective
from skhess.estimator.subjects import Networks, find_subjects
from skhess.regressor.noise import noise_variance
from skhess.regressor.scaling import spread

_TRACE_ROWS = 256


def measure_curvature(
    model: Any, X: Any, y: Any, *, initial: nn.Module | Mapping[str, Tensor] | None = None
) -> Curvature:
    """Measure your own network's curvature, and the squared error to expect of it on new rows.

    An :class:`MLPForecaster` records the same as ``curvature_``.

    Parameters
    ----------
    model : estimator or torch.nn.Module
        A module with one real input, an ``MLPRegressor`` or a skorch regressor.
    X, y : array-like or tensor
        The rows that it was trained on. Each row's latest values come last.
    initial : torch.nn.Module or state dict, optional
        A copy of the module from before training. Without it the flatness counts as 0, which
        ranks candidates less well.

    Returns
    -------
    Curvature
        With ``expected_error`` and its terms, in the units that the network is given.

    Examples
    --------
    >>> import torch
    >>> from skhess import measure_curvature
    >>> X, y = torch.randn(100, 3), torch.randn(100)
    >>> curvature = measure_curvature(torch.nn.Linear(3, 1), X, y)
    >>> curvature.inputs_per_row, curvature.expected_error > curvature.train_error
    (0.03, True)
    """
    with torch.inference_mode(False), torch.enable_grad():
        [(found, _), *_] = find_subjects(model, X, y, None, None, None)
        if isinstance(found, Networks):
            raise TypeError("An MLPForecaster has measured itself: read its curvature_.")
        module, batch = found.module, _one_batch(found)
        whole = Objective(module, [batch], None)
        rows = evenly_spaced(len(batch.targets), _TRACE_ROWS)
        sample = Objective(module, [batch.take(rows)], None)
        traces = module_traces(sample, Options(None, 100, 0, 0, None))
        slopes = _slopes(sample)
    with torch.no_grad():
        parts = whole.in_chunks(None).batches
        train_error = sum(whole.value(whole.outputs(part.inputs), part).item() for part in parts)
    inputs, targets = (
        each.reshape(len(each), -1).cpu().double().numpy()
        for each in (batch.inputs[0], batch.targets)
    )
    return summarise(
        input_trace=traces.input,
        layer_traces=np.array([traces.layers]),
        distances=np.zeros(1) if initial is None else _distances(whole, initial),
        slope_variances=slopes.var(1).mean(0) * spread(inputs) ** 2,
        output_spread=float(spread(targets).mean()),
        n_rows=len(inputs),
        train_error=train_error,
        noise_variance=noise_variance(inputs, targets, np.arange(inputs.shape[1])),
        drift_error=0.0,
    )


def _one_batch(objective: Objective) -> Batch:
    batch, *others = objective.batches
    if others or list(batch.inputs) != [0] or not batch.targets.is_floating_point():
        raise ValueError("The expected error is for regression, with X and y each one array.")
    return Batch({0: batch.inputs[0].to(batch.targets)}, batch.targets)


def _slopes(objective: Objective) -> np.ndarray:
    """Return ∂ŷ/∂x as (outputs, rows, inputs)."""
    inputs = objective.batches[0].inputs[0].clone().requires_grad_()
    outputs = objective.predictions({0: inputs}).reshape(len(inputs), -1)
    each = [torch.autograd.grad(total, inputs, retain_graph=True)[0] for total in outputs.sum(0)]
    return torch.stack(each).reshape(len(each), len(inputs), -1).cpu().double().numpy()


def _distances(objective: Objective, initial: nn.Module | Mapping[str, Tensor]) -> np.ndarray:
    """Return each layer's squared move in training."""
    starts = initial.state_dict() if isinstance(initial, nn.Module) else initial
    distances: dict[str, float] = defaultdict(float)
    for name, weights in objective.trained.items():
        if name not in starts or starts[name].shape != weights.shape:
            raise ValueError(f"initial must be a copy of the module, but it has no such {name!r}.")
        distances[name.rpartition(".")[0]] += (
            (weights - starts[name].to(weights)).square().sum().item()
        )
    if not any(distances.values()):
        raise ValueError("initial has the trained weights. Take copy.deepcopy(module) beforehand.")
    return np.array([*distances.values()])
