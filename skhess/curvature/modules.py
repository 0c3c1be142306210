"""The traces of a torch module, by whichever method suits it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from skhess.curvature.layerwise import (
    LayerwiseTraces,
    OutputDerivatives,
    layerwise_traces,
)
from skhess.curvature.objective import Objective
from skhess.curvature.products import Diagonal, Hessian, Kind
from skhess.curvature.result import HessianTraces
from skhess.curvature.sequential import objective_perceptron
from skhess.curvature.spectrum import eigenpairs
from skhess.network.losses import SquaredError

_KINDS: tuple[Kind, Kind] = ("input", "weights")


@dataclass(frozen=True)
class Options:
    """The checked arguments of `hessian_traces`."""

    exact: bool | None
    n_probes: int
    n_eigenvalues: int
    seed: int
    chunk_size: int | None


def module_traces(objective: Objective, options: Options) -> HessianTraces:
    traces = None if options.exact is False else _perceptron_traces(objective, options.chunk_size)
    if traces is None:
        traces = _product_traces(objective.in_chunks(options.chunk_size), options)
    if not options.n_eigenvalues:
        return traces
    of_input, of_weights = (largest_eigenvalues(objective, kind, options) for kind in _KINDS)
    return replace(traces, input_eigenvalues=of_input, weight_eigenvalues=of_weights)


def by_network(traces: LayerwiseTraces) -> list[HessianTraces]:
    names = tuple(f"layer{number}" for number in range(1, traces.layers.shape[1] + 1))
    each = zip(traces.inputs.tolist(), traces.layers.tolist(), strict=True)
    return [
        HessianTraces(
            tuple(inputs),
            tuple(layers),
            layer_names=names,
            layer_standard_errors=(0.0,) * len(names),
        )
        for inputs, layers in each
    ]


def largest_eigenvalues(objective: Objective, kind: Kind, options: Options) -> tuple[float, ...]:
    hessian, count = Hessian(objective.in_chunks(options.chunk_size), kind), options.n_eigenvalues
    if not hessian.size:
        return ()
    return tuple(eigenpairs(hessian, count, options.seed, both_ends=False)[0][:count].tolist())


def _perceptron_traces(objective: Objective, chunk_size: int | None) -> HessianTraces | None:
    """Return None unless the module is a plain, unfrozen MLP, and the loss a sum over rows."""
    networks, batches = objective_perceptron(objective), objective.batches
    if networks is None:
        return None
    inputs = _joined([batch.inputs[0] for batch in batches])
    loss: SquaredError | OutputDerivatives = SquaredError()
    if objective.loss is None:
        targets = _joined([batch.targets for batch in batches]).reshape(len(inputs), -1)
    else:
        n_outputs = networks.layers[-1][0].shape[-1]
        targets = inputs.new_empty(len(inputs), n_outputs)
        each = [objective.output_derivatives(batch, n_outputs) for batch in batches]
        if any(derivatives is None for derivatives in each):
            return None
        gradient, hessians = (len(inputs) * torch.cat(parts) for parts in zip(*each, strict=True))
        loss = OutputDerivatives.of(gradient, hessians)
    [traces] = by_network(layerwise_traces(networks, inputs, targets, loss, chunk_size))
    return traces


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _product_traces(objective: Objective, options: Options) -> HessianTraces:
    hessians = [Hessian(objective, kind) for kind in _KINDS]
    of_input, of_weights = (
        h.diagonal(options.exact, options.n_probes, options.seed) for h in hessians
    )
    owners = [
        name.rpartition(".")[0] or type(objective.module).__name__ for name in hessians[1].variables
    ]
    names = tuple(dict.fromkeys(owners))
    in_layer = np.array(owners)[:, None] == names
    by_tensor = np.add.reduceat(of_weights.values, np.cumsum([0, *hessians[1].sizes[:-1]]))
    return HessianTraces(
        tuple(of_input.values.tolist()),
        tuple((by_tensor @ in_layer).tolist()),
        layer_names=names,
        exact=of_input.exact and of_weights.exact,
        input_standard_error=_standard_error(of_input),
        weight_standard_error=_standard_error(of_weights),
        layer_standard_errors=tuple(_standard_error(of_weights, own) for own in in_layer.T),
    )


def _standard_error(diagonal: Diagonal, tensors: np.ndarray | slice = slice(None)) -> float:
    if diagonal.estimates is None:
        return 0.0
    totals = diagonal.estimates[:, tensors].sum(1)
    return float(totals.std(ddof=1) / np.sqrt(len(totals)))
