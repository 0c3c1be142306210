"""A module's loss on some rows, checked and cut into batches."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils.data import DataLoader

from skhess._utils.sampling import chunks
from skhess.network.hardware import fast_arithmetic

#: Maps (outputs, targets) to their loss.
LossFunction = Callable[[Any, Any], Tensor]

_ROWS_AT_ONCE = 256
#: The rows' (outputs, outputs) Hessians are held for up to this many values.
_OUTPUT_HESSIAN_VALUES = 2**26
#: Modules that act alike in training and evaluation, and so need no copy.
_MODELESS = (nn.Sequential, nn.Linear, nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.Softplus)
# The switches for fused attention and for cuDNN are shared by all threads.
_KERNEL_SETTINGS = Lock()


class Batch(NamedTuple):
    """Some rows. The module takes their inputs by position or, if they are keyed by name, so."""

    inputs: dict[int | str, Tensor]
    targets: Tensor
    #: The factor for its loss in the whole objective.
    weight: float = 1.0

    def take(self, rows: slice | np.ndarray) -> "Batch":
        inputs = {key: value[rows] for key, value in self.inputs.items()}
        return Batch(inputs, self.targets[rows])


@dataclass(frozen=True)
class Objective:
    """The weighted sum of the batches' losses. With no `loss`, that is the mean squared error."""

    module: nn.Module
    batches: list[Batch]
    loss: LossFunction | None

    @classmethod
    def of(cls, module: nn.Module, X: Any, y: Any, loss: LossFunction | None) -> "Objective":
        """Take rows as arrays, or a loader as X. The module and the data are left as they are."""
        module = _for_evaluation(module)
        like = next(module.parameters(), None)
        if like is None:
            raise ValueError("The module has no parameters, so it has no weight Hessian.")
        pairs = map(_inputs_and_targets, X) if isinstance(X, DataLoader) else [(X, y)]
        batches = []
        for inputs, targets in pairs:
            with fast_arithmetic():  # or torch's threads would still be spinning afterwards
                batches.append(_checked_batch(module, inputs, targets, like, loss))
        if not batches:
            raise ValueError("The loader gave no batches.")
        return cls(module, _weighted(batches, loss), loss)

    @cached_property
    def n_rows(self) -> int:
        return sum(len(batch.targets) for batch in self.batches)

    @property
    def trained(self) -> dict[str, Tensor]:
        return {name: each for name, each in self.module.named_parameters() if each.requires_grad}

    def detached(self) -> "Objective":
        return replace(self, module=_copied(self.module))

    def outputs(self, inputs: dict[int | str, Tensor]) -> Any:
        with _twice_differentiable():
            return _call(self.module, inputs)

    def predictions(self, inputs: dict[int | str, Tensor]) -> Tensor:
        return _first(self.outputs(inputs))

    def value(self, outputs: Any, batch: Batch) -> Tensor:
        if self.loss is None:
            errors = _first(outputs).reshape(batch.targets.shape) - batch.targets
            return batch.weight * errors.square().mean()
        return batch.weight * self.loss(outputs, batch.targets).mean()

    def output_derivatives(self, batch: Batch, n_outputs: int) -> tuple[Tensor, Tensor] | None:
        """Return each row's gradient and Hessian in its outputs; None if the loss couples rows."""
        if self.n_rows * n_outputs**2 > _OUTPUT_HESSIAN_VALUES:
            return None
        with torch.no_grad():
            shaped = self.outputs(batch.inputs)
        outputs = shaped.reshape(-1, n_outputs).requires_grad_()
        loss = self.value(outputs.view_as(shaped), batch)
        [gradient] = torch.autograd.grad(loss, outputs, create_graph=True)

        def times(vectors: Tensor) -> Tensor:
            if not gradient.requires_grad:
                return torch.zeros_like(outputs)
            vectors = vectors.expand_as(outputs)
            return torch.autograd.grad(gradient, outputs, vectors, True, materialize_grads=True)[0]

        units = torch.eye(n_outputs, device="cpu").to(outputs)
        hessians = torch.stack([times(unit) for unit in units], dim=1)
        probe = outputs.new_tensor(np.random.default_rng(0).standard_normal(outputs.shape))
        if not are_close(times(probe), (hessians * probe.unsqueeze(1)).sum(-1)):
            return None
        return gradient.detach(), hessians

    def in_chunks(self, size: int | None) -> "Objective":
        """Cut batches to this many rows, but for those whose loss is no sum over rows."""
        batches = []
        for batch in self.batches:
            parts = [batch.take(rows) for rows in chunks(len(batch.targets), size or _ROWS_AT_ONCE)]
            parts = [
                p._replace(weight=p.weight * batch.weight) for p in _weighted(parts, self.loss)
            ]
            splits = self.loss is None or len(parts) == 1 or self._adds_up(parts, batch)
            batches += parts if splits else [batch]
        return replace(self, batches=batches)

    def _adds_up(self, parts: list[Batch], whole: Batch) -> bool:
        """Compare gradients, since a root or a ratio of sums can come close in value alone."""
        with torch.no_grad():
            outputs = [self.outputs(part.inputs) for part in parts]
        if not isinstance(outputs[0], Tensor) or not outputs[0].ndim:
            return False
        joined = torch.cat(outputs).requires_grad_()
        each = zip(joined.split([len(own) for own in outputs]), parts, strict=True)
        [first] = torch.autograd.grad(self.value(joined, whole), joined)
        [second] = torch.autograd.grad([self.value(own, part) for own, part in each], joined)
        return are_close(first, second)


def are_close(first: Tensor, second: Tensor) -> bool:
    return bool((first - second).norm() <= 100 * torch.finfo(first.dtype).eps * first.norm())


def _weighted(batches: list[Batch], loss: LossFunction | None) -> list[Batch]:
    """Weigh batches so that their losses add up to that of all their rows together."""
    if getattr(loss, "reduction", None) == "sum":
        return [batch._replace(weight=1.0) for batch in batches]
    counts = [_count(batch.targets, loss) for batch in batches]
    total, pairs = sum(counts), zip(batches, counts, strict=True)
    return [batch._replace(weight=count / total) for batch, count in pairs if count]


def _count(targets: Tensor, loss: LossFunction | None) -> float:
    """Return what a batch's mean loss is divided by."""
    if not isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss) or targets.is_floating_point():
        return targets.numel()
    classes = targets[targets != loss.ignore_index]
    return len(classes) if loss.weight is None else loss.weight[classes].sum().item()


def _for_evaluation(module: nn.Module) -> nn.Module:
    while isinstance(module, nn.DataParallel) or type(module).__name__ == "OptimizedModule":
        [module] = module.children()  # compiled code has no second derivatives
    is_plain = all(type(part) in _MODELESS for part in module.modules())
    parameters = list(module.parameters())
    is_half = any(parameter.element_size() < 4 for parameter in parameters)
    if is_plain and not is_half and all(parameter.requires_grad for parameter in parameters):
        return module
    module = _copied(module).eval()
    if not any(parameter.requires_grad for parameter in parameters):
        module.requires_grad_()  # frozen whole, it is only being evaluated
    return module.float() if is_half else module  # half precision would drown the sums


def _copied(module: nn.Module) -> nn.Module:
    # The older weight_norm keeps computed tensors as attributes, which deepcopy refuses.
    computed = [v for part in module.modules() for v in vars(part).values() if torch.is_tensor(v)]
    return copy.deepcopy(module, {id(each): each.detach().clone() for each in computed})


def _inputs_and_targets(batch: Any) -> tuple[Any, Any]:
    if not isinstance(batch, tuple | list) or len(batch) < 2:
        raise ValueError(
            "A loader must give (inputs, targets), or several inputs and then targets."
        )
    inputs = batch[0] if len(batch) == 2 else batch[:-1]
    return tuple(inputs) if isinstance(inputs, list) else inputs, batch[-1]


def _checked_batch(
    module: nn.Module, X: Any, y: Any, like: Tensor, loss: LossFunction | None
) -> Batch:
    is_several = isinstance(X, tuple) and all(hasattr(each, "shape") for each in X)
    given = dict(X) if isinstance(X, Mapping) else dict(enumerate(X if is_several else [X]))
    inputs = {key: _as_tensor(value, like, "X") for key, value in given.items()}
    targets = _as_tensor(y, like, "y")
    try:
        outputs = _probe(module, inputs)
    except (RuntimeError, TypeError):  # whole numbers may be plain values, and not indices
        inputs = {key: value.to(like) for key, value in inputs.items()}
        try:
            outputs = _probe(module, inputs)
        except (RuntimeError, TypeError) as error:
            shapes = ", ".join(str(tuple(value.shape)) for value in inputs.values())
            raise ValueError(f"The module does not take X, of shape {shapes}: {error}") from error

    n_rows = len(next(iter(inputs.values())))
    one_each = targets[0].numel() == outputs.numel()
    if len(targets) != n_rows or (loss is None and not one_each):
        raise ValueError(
            f"y has the shape {tuple(targets.shape)}, but the module gives {outputs.numel()} "
            f"outputs for each of {n_rows} rows. Pass one target for each output, or a loss."
        )
    if one_each:  # in the outputs' shape, so that nothing broadcasts
        targets = targets.to(like).reshape(n_rows, *outputs.shape[1:])
    return Batch(inputs, targets)


def _probe(module: nn.Module, inputs: dict[int | str, Tensor]) -> Tensor:
    with torch.no_grad():
        return _first(_call(module, {key: value[:1] for key, value in inputs.items()}))


def _as_tensor(data: Any, like: Tensor, name: str) -> Tensor:
    values = (
        data.detach().clone()
        if torch.is_tensor(data)
        else torch.from_numpy(np.array(data, order="C"))
    )
    if not values.numel() or not values.isfinite().all():
        raise ValueError(f"{name} is empty or holds NaN or infinity. Pass finite rows.")
    return values.to(like) if values.is_floating_point() else values.to(like.device)


def _call(module: nn.Module, inputs: dict[Any, Tensor]) -> Any:
    return module(*inputs.values()) if 0 in inputs else module(**inputs)


def _first(outputs: Any) -> Tensor:
    """Of several outputs, the first is the prediction, as in torch's recurrent layers."""
    if isinstance(outputs, Mapping):
        outputs = list(outputs.values())
    return _first(outputs[0]) if isinstance(outputs, tuple | list) else outputs


class _Unfused(TorchFunctionMode):
    """Writes out the operations whose fused kernels have a wrong second derivative, or none."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", None)
        if name == "_weight_norm":
            direction, length, dim = args
            return direction * (length / torch.norm_except_dim(direction, 2, dim))
        if name == "hardsigmoid":
            return (args[0] / 6 + 0.5).clamp(0, 1)
        return func(*args, **(kwargs or {}))


@contextmanager
def _twice_differentiable() -> Iterator[None]:
    with _KERNEL_SETTINGS, sdpa_kernel(SDPBackend.MATH), torch.backends.cudnn.flags(), _Unfused():
        yield
