"""Updates of a whole stack's flat weights, each network at its own learning rate."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

import torch
from torch import Tensor

from skhess.network.hardware import Operation

#: The buffers, each shaped like the weights, that a solver carries from step to step.
SOLVER_STATE = {"adam": ("mean", "square"), "sgd": ("velocity",), "normalized_sgd": ("velocity",)}


def bind_update(
    solver: str,
    momentum: float,
    rates: Sequence[float],
    state: dict[str, Tensor],
    gradient: Tensor,
    step: Tensor,
) -> list[Operation]:
    """Return the calls that move ``state["weights"]`` by one step."""
    if solver == "adam":
        return _bind_adam(rates, state, gradient, step)
    operations: list[Operation] = []
    if solver == "normalized_sgd":
        norm = gradient.new_empty(len(gradient), 1)
        operations += [
            partial(torch.linalg.vector_norm, gradient, dim=1, keepdim=True, out=norm),
            partial(norm.clamp_, min=torch.finfo(norm.dtype).tiny),
            partial(gradient.div_, norm),
        ]
    direction = gradient
    if momentum:
        direction = state["velocity"]
        operations.append(partial(torch.add, gradient, direction, alpha=momentum, out=direction))
    return operations + [
        partial(state["weights"][part].add_, direction[part], alpha=-rate)
        for rate, part in _equal_rates(rates)
    ]


def _bind_adam(
    rates: Sequence[float], state: dict[str, Tensor], gradient: Tensor, step: Tensor
) -> list[Operation]:
    # The one private API in the package: the kernel of torch.optim.Adam(fused=True), whose public
    # wrapper costs more than a small network's whole update. Tests hold it to torch.optim.Adam.
    buffers = (state["weights"], gradient, state["mean"], state["square"])
    count = step.numpy() if step.is_cpu else step
    return [partial(count.__iadd__, 1)] + [
        partial(
            torch._fused_adam_,
            *([buffer[part]] for buffer in buffers),
            [],
            [step],
            lr=rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        for rate, part in _equal_rates(rates)
    ]


def _equal_rates(rates: Sequence[float]) -> list[tuple[float, slice]]:
    parts, start = [], 0
    for rate, group in groupby(rates):
        stop = start + len(list(group))
        parts.append((rate, slice(start, stop)))
        start = stop
    return parts
