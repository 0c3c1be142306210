"""The traces of a torch module, by whichever method suits it."""

import copy
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skhess.curvature.layerwise import Perceptrons, layerwise_traces
from skhess.curvature.products import Hessian
from skhess.curvature.result import HessianTraces
from skhess.curvature.sequential import as_perceptron
from skhess.network.hardware import fast_arithmetic
from skhess.network.losses import ElementwiseLoss

#: Modules that act alike in training and evaluation, and so need no copy.
_MODELESS = (nn.Sequential, nn.Linear, nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.Softplus)


@dataclass(frozen=True)
class Options:
    """The checked arguments of `hessian_traces`."""

    loss: ElementwiseLoss
    exact: bool | None
    n_probes: int
    n_eigenvalues: int
    seed: int
    chunk_size: int | None


def module_traces(module: nn.Module, X: Any, y: Any, options: Options) -> HessianTraces:
    """Take the traces in evaluation mode, leaving the module's weights, gradients and mode be."""
    with torch.inference_mode(False), torch.enable_grad():
        with fast_arithmetic():
            if any(type(part) not in _MODELESS for part in module.modules()):
                module = copy.deepcopy(module).eval()
            if any(parameter.element_size() < 4 for parameter in module.parameters()):
                module = copy.deepcopy(module).float()  # half precision would drown the sums
            inputs, targets = _checked_rows(module, X, y)
            perceptron = None if options.exact is False else as_perceptron(module, inputs)
        if perceptron is None:
            traces = _product_traces(module, inputs, targets, options)
        else:
            [traces] = perceptron_traces(perceptron, inputs, targets, options)
        return with_eigenvalues(traces, module, inputs, targets, options)


def perceptron_traces(
    networks: Perceptrons, inputs: Tensor, targets: Tensor, options: Options
) -> list[HessianTraces]:
    traces = layerwise_traces(networks, inputs, targets, options.loss, options.chunk_size)
    names = tuple(f"layer{number}" for number in range(1, len(networks.layers) + 1))
    return [
        HessianTraces(tuple(own_inputs), tuple(own_layers), layer_names=names)
        for own_inputs, own_layers in zip(
            traces.inputs.tolist(), traces.layers.tolist(), strict=True
        )
    ]


def with_eigenvalues(
    traces: HessianTraces, module: nn.Module, inputs: Tensor, targets: Tensor, options: Options
) -> HessianTraces:
    if not options.n_eigenvalues:
        return traces
    of_input, of_weights = (
        hessian.largest_eigenvalues(options.n_eigenvalues, options.seed)
        for hessian in _hessians(module, inputs, targets, options)
    )
    return replace(traces, input_eigenvalues=of_input, weight_eigenvalues=of_weights)


def _hessians(
    module: nn.Module, inputs: Tensor, targets: Tensor, options: Options
) -> list[Hessian]:
    return [
        Hessian(module, inputs, targets, options.loss, options.chunk_size, of_input=flag)
        for flag in (True, False)
    ]


def _product_traces(
    module: nn.Module, inputs: Tensor, targets: Tensor, options: Options
) -> HessianTraces:
    of_input, of_weights = (
        hessian.diagonal(options.exact, options.n_probes, options.seed)
        for hessian in _hessians(module, inputs, targets, options)
    )
    sizes = {name: parameter.numel() for name, parameter in module.named_parameters()}
    layers: dict[str, float] = {}
    for name, part in zip(
        sizes, np.split(of_weights.values, list(accumulate(sizes.values()))), strict=False
    ):
        owner = name.rpartition(".")[0] or type(module).__name__
        layers[owner] = layers.get(owner, 0) + float(part.sum())
    return HessianTraces(
        tuple(of_input.values.tolist()),
        tuple(layers.values()),
        layer_names=tuple(layers),
        exact=of_input.exact and of_weights.exact,
        input_standard_error=of_input.standard_error,
        weight_standard_error=of_weights.standard_error,
    )


def _checked_rows(module: nn.Module, X: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Return the inputs, and the targets as (rows, outputs), in the module's dtype and device."""
    like = next(module.parameters(), None)
    if like is None:
        raise ValueError("The module has no parameters, so it has no weight Hessian.")
    inputs, targets = (
        (
            data.detach().clone()
            if isinstance(data, Tensor)
            else torch.from_numpy(np.array(data, order="C"))
        ).to(like)
        for data in (X, y)
    )
    for name, values in (("X", inputs), ("y", targets)):
        if not values.numel() or not values.sum(dtype=torch.float64).isfinite():
            raise ValueError(f"{name} is empty or holds NaN or infinity. Pass finite rows.")
    try:
        n_outputs = module(inputs[:1]).numel()
    except RuntimeError as error:
        raise ValueError(
            f"The module does not take X, of shape {tuple(inputs.shape)}: {error}"
        ) from error
    if len(targets) != len(inputs) or targets[0].numel() != n_outputs:
        raise ValueError(
            f"y has the shape {tuple(targets.shape)}, but the module gives {n_outputs} outputs for "
            f"each of {len(inputs)} rows. Pass one target for each output."
        )
    return inputs, targets.reshape(len(inputs), n_outputs)
