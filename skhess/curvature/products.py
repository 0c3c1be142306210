"""Hessians of any twice-differentiable module, through Hessian-vector products.

    Tr H = Σ_i e_iᵀ H e_i = E[vᵀ H v]

The sum over the basis is exact. The mean over random sign vectors v is Hutchinson's estimate.
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import add
from threading import Lock
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor, nn
from torch.func import functional_call, grad, vjp, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel

from skhess._utils.sampling import chunks
from skhess.network.losses import ElementwiseLoss

#: A trace is exact, unasked, while (products x parameters x rows) stays under this.
_AFFORDABLE = 2e9
_ROWS_AT_ONCE = 256
_VALUES_AT_ONCE = 2**23  # of (vectors x parameters x rows)

# Fused attention has no second derivative, and the switch for it is shared by all threads.
_ATTENTION_SETTING = Lock()

Product = Callable[[Tensor], Tensor]


class Diagonal(NamedTuple):
    """A Hessian's diagonal, or an estimate of it."""

    values: np.ndarray
    exact: bool
    #: Of the sum of the values.
    standard_error: float


class Hessian:
    """The Hessian of the mean loss in the weights, or in a shift of every row's input.

    Rows do not interact in evaluation mode, so the latter is the mean of the rows' own Hessians.
    """

    def __init__(
        self,
        module: nn.Module,
        inputs: Tensor,
        targets: Tensor,
        loss: ElementwiseLoss,
        chunk_size: int | None,
        *,
        of_input: bool,
    ) -> None:
        # A copy, since functional_call does not restore a layer that is used twice.
        self._module = copy.deepcopy(module)
        self._inputs, self._targets, self._of_input = inputs, targets, of_input
        self._loss = loss
        self._chunk_size = min(chunk_size or _ROWS_AT_ONCE, len(inputs))
        self._parameters = {name: value.detach() for name, value in module.named_parameters()}
        self._sizes = [value.numel() for value in self._parameters.values()]
        self._point = (
            inputs.new_zeros(inputs[0].numel())
            if of_input
            else torch.cat([value.flatten() for value in self._parameters.values()])
        )
        self.size = len(self._point)

    def diagonal(self, exact: bool | None, n_probes: int, seed: int) -> Diagonal:
        if exact is None:
            exact = (
                self.size <= n_probes
                or self.size * sum(self._sizes) * len(self._inputs) <= _AFFORDABLE
            )
        count = self.size if exact else n_probes
        at_once = min(_VALUES_AT_ONCE // (sum(self._sizes) * self._chunk_size), 256)
        diagonal = torch.zeros_like(self._point, dtype=torch.float64)
        estimates = diagonal.new_zeros(count)
        for product in self._products():
            rng = np.random.default_rng(seed)  # every chunk of rows meets the same probes
            for part in chunks(count, at_once):
                vectors = self._basis(part) if exact else self._signs(part, rng)
                terms = vectors * (vmap(product)(vectors) if at_once > 1 else product(vectors[0]))
                diagonal += terms.sum(0)
                estimates[part] += terms.sum(1)
        if exact:
            return Diagonal(diagonal.cpu().numpy(), True, 0.0)
        return Diagonal(diagonal.cpu().numpy() / count, False, estimates.std().item() / count**0.5)

    def largest_eigenvalues(self, count: int, seed: int) -> tuple[float, ...]:
        def multiply(vector: np.ndarray) -> np.ndarray:
            tensor = self._point.new_tensor(vector.ravel())
            return reduce(add, (each(tensor).double() for each in self._products())).cpu().numpy()

        start = np.random.default_rng(seed).standard_normal(self.size)
        if self.size <= max(2 * count + 1, 20):  # Lanczos would take as many products
            values = np.linalg.eigvalsh([multiply(unit) for unit in np.eye(self.size)])
        elif not multiply(start).any():
            values = np.zeros(count)
        else:
            operator = LinearOperator((self.size, self.size), multiply, dtype=np.float64)
            tolerance = torch.finfo(self._point.dtype).eps ** 0.75
            values = eigsh(
                operator, count, which="LA", v0=start, tol=tolerance, return_eigenvectors=False
            )
        return tuple(sorted(values.tolist(), reverse=True)[:count])

    def _products(self) -> Iterator[Product]:
        """Yield the function v -> Hv of each chunk of rows. They add up to the whole."""
        for rows in chunks(len(self._inputs), self._chunk_size):
            yield self._product(rows)

    def _product(self, rows: slice) -> Product:
        transposed = vjp(grad(partial(self._objective, rows=rows)), self._point)[1]
        return lambda vector: transposed(vector)[0]

    def _objective(self, point: Tensor, rows: slice) -> Tensor:
        inputs, targets, parameters = self._inputs[rows], self._targets[rows], self._parameters
        if self._of_input:
            inputs = inputs + point.view(inputs.shape[1:])
        else:
            parts = zip(parameters.items(), point.split(self._sizes), strict=True)
            parameters = {name: part.view_as(value) for (name, value), part in parts}
        with _ATTENTION_SETTING, sdpa_kernel(SDPBackend.MATH):
            outputs = functional_call(self._module, parameters, (inputs,))
        return (
            self._loss.value(outputs.reshape(targets.shape), targets).sum() / self._targets.numel()
        )

    def _basis(self, part: slice) -> Tensor:
        vectors = self._point.new_zeros(part.stop - part.start, self.size)
        vectors.diagonal(part.start).fill_(1)
        return vectors

    def _signs(self, part: slice, rng: np.random.Generator) -> Tensor:
        uniform = rng.random((part.stop - part.start, self.size), dtype=np.float32)
        return torch.from_numpy(uniform < 0.5).to(self._point) * 2 - 1
