"""Recognise what the layer-wise method can take: linear layers and elementwise functions."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from skhess.curvature.layerwise import Perceptrons
from skhess.curvature.objective import Objective
from skhess.network.hardware import fast_arithmetic

_INERT = (nn.Identity, nn.Dropout, nn.AlphaDropout)  # in evaluation mode


def objective_perceptron(objective: Objective) -> Perceptrons | None:
    """Return None unless the module is a plain, unfrozen MLP, with a table of real inputs."""
    for batch in objective.batches:
        if list(batch.inputs) != [0] or batch.inputs[0].ndim != 2:
            return None
    inputs, module = objective.batches[0].inputs[0], objective.module
    if not inputs.is_floating_point() or not all(p.requires_grad for p in module.parameters()):
        return None
    with fast_arithmetic():
        return _as_perceptron(module, inputs)


def _as_perceptron(module: nn.Module, inputs: Tensor) -> Perceptrons | None:
    """Return the module as a stack of one network, or None if it is no plain MLP."""
    parts = [part for part in _unnested(module) if type(part) not in _INERT]
    linears = [part for part in parts if type(part) is nn.Linear]
    if not linears or (parts[0], parts[-1]) != (linears[0], linears[-1]):
        return None
    owned = [
        id(each) for linear in linears for each in (linear.weight, linear.bias) if each is not None
    ]
    if owned != list(map(id, module.parameters())):  # shared, computed or other weights
        return None

    places = [k for k, part in enumerate(parts) if type(part) is nn.Linear]
    activations = [
        parts[start + 1] if stop == start + 2 else nn.Sequential(*parts[start + 1 : stop])
        for start, stop in zip(places, places[1:], strict=False)
    ]
    # Hooks, or a forward of the user's own, can make a module other than its parts suggest.
    signal = inputs[:1]
    for linear, activation in zip(linears, [*activations, nn.Identity()], strict=True):
        signal = nn.functional.linear(signal, linear.weight, linear.bias)
        if not _is_elementwise(activation, signal):
            return None
        signal = activation.forward(signal)
    whole = module(inputs[:1])
    if whole.numel() != signal.numel() or not torch.equal(whole.flatten(), signal.flatten()):
        return None
    layers = [
        (
            linear.weight.detach().T[None],
            None if linear.bias is None else linear.bias.detach()[None, None],
        )
        for linear in linears
    ]
    return Perceptrons(layers, activations)


def _unnested(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, nn.Sequential):
        for child in module:
            yield from _unnested(child)
    else:
        yield module


def _is_elementwise(function: nn.Module, like: Tensor) -> bool:
    """Test that the Jacobian is diagonal, since then Jᵀv = v ⊙ Jᵀ1 for any v."""
    if any(isinstance(part, nn.Hardsigmoid) for part in function.modules()):
        return False  # torch has no second derivative of it, so the other method writes it out
    if type(function) in (nn.ReLU, nn.Tanh, nn.Identity):
        return True
    generator = torch.Generator().manual_seed(0)
    point, direction = torch.randn(2, 3, like.shape[1], generator=generator, device="cpu").to(like)
    point.requires_grad_()
    value = function(point.clone())
    if value.shape != point.shape or not value.requires_grad:
        return False
    (slopes,) = torch.autograd.grad(value, point, torch.ones_like(value), retain_graph=True)
    (product,) = torch.autograd.grad(value, point, direction)
    return torch.allclose(product, slopes * direction, rtol=1e-4, atol=1e-6)
