"""The activations that a stack can train, each with the kernel of its backward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

aten = torch.ops.aten


@dataclass(frozen=True)
class Activation:
    """An elementwise function, as a torch module and as in-place kernels."""

    module: Callable[[], nn.Module]
    #: Applies the function, overwriting its argument unless `needs_input`.
    apply: Callable[..., Tensor]
    #: Called as ``backward(gradient, saved, grad_input=gradient)``.
    backward: Callable[..., Tensor]
    #: Whether `saved` is the function's input. Otherwise it is the output.
    needs_input: bool = False


def tanh_(tensor: Tensor) -> Tensor:
    """Use NumPy's on the CPU: torch's starts threads of its own, which fight BLAS's."""
    if not tensor.is_cpu:
        return tensor.tanh_()
    values = tensor.numpy()
    np.tanh(values, out=values)
    return tensor


def _unchanged(tensor: Tensor, *_: Tensor, **__: Tensor) -> Tensor:
    return tensor


ACTIVATIONS = {
    "relu": Activation(
        nn.ReLU, torch.relu_, partial(aten.threshold_backward.grad_input, threshold=0)
    ),
    "tanh": Activation(nn.Tanh, tanh_, aten.tanh_backward.grad_input),
    "logistic": Activation(nn.Sigmoid, torch.sigmoid_, aten.sigmoid_backward.grad_input),
    "gelu": Activation(nn.GELU, functional.gelu, aten.gelu_backward.grad_input, needs_input=True),
    "softplus": Activation(
        nn.Softplus,
        functional.softplus,
        partial(aten.softplus_backward.grad_input, beta=1, threshold=20),
        needs_input=True,
    ),
    "identity": Activation(nn.Identity, _unchanged, _unchanged),
}
