"""Hessians of any twice-differentiable module, through Hessian-vector products.

    Tr H = Σ_i e_iᵀ H e_i = E[vᵀ H v]

The sum over the basis is exact. The mean over random sign vectors v is Hutchinson's estimate.
The Gauss-Newton matrix is Jᵀ H(ŷ) J, for the Jacobian J of the outputs ŷ.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from skhess._utils.sampling import chunks
from skhess.curvature.objective import Batch, Objective
from skhess.curvature.perceptron_products import PerceptronProduct
from skhess.curvature.sequential import objective_perceptron
from skhess.network.hardware import fast_arithmetic

#: A trace is exact, unasked, while (products x parameters x rows) stays under this.
_AFFORDABLE = 2e9
_VALUES_AT_ONCE = 2**23  # of (vectors x parameters x rows)
#: Repeated products keep the batches' graphs, as far as these hold this many bytes.
_GRAPH_BYTES = 2**30

Kind = Literal["input", "weights", "gauss_newton"]
#: Maps (vectors, size) to their products.
Product = Callable[[Tensor], Tensor]


class Diagonal(NamedTuple):
    """A Hessian's diagonal, or an estimate of it."""

    values: np.ndarray
    exact: bool
    #: (probes, tensors): each probe's estimate of each tensor's trace. None if exact.
    estimates: np.ndarray | None


class Hessian:
    """The Hessian of an objective in the weights, or in a shift of every row's real inputs.

    Rows do not interact in evaluation mode, so the latter is the mean of the rows' own Hessians.
    """

    def __init__(self, objective: Objective, kind: Kind) -> None:
        self.objective, self._kind = objective, kind
        #: The tensors to differentiate in, by name.
        self.variables: dict = objective.trained
        self._like = next(iter(self.variables.values()))
        self._n_weights = sum(each.numel() for each in self.variables.values())
        if kind == "input":
            self.variables = _shifts(objective.batches)
        self.sizes = [each.numel() for each in self.variables.values()]
        self.size = sum(self.sizes)
        self._kept: dict[int, Product] = {}
        self._bytes = 0
        self._perceptron = None if kind == "input" else objective_perceptron(objective)

    @property
    def precision(self) -> float:
        return torch.finfo(self._like.dtype).eps

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """Multiply (vectors, size), keeping what can serve again."""
        with torch.inference_mode(False), torch.enable_grad():
            with fast_arithmetic():  # or torch's threads would still be spinning afterwards
                tensor, total = self._like.new_tensor(vectors), np.zeros(vectors.shape)
            for product in self._products():
                for part in chunks(len(vectors), self._at_once):
                    total[part] += product(tensor[part]).cpu().numpy()
        return total

    def diagonal(self, exact: bool | None, n_probes: int, seed: int) -> Diagonal:
        if exact is None or not self.size:
            cost = self.size * self._n_weights * self.objective.n_rows
            exact = self.size <= n_probes or cost <= _AFFORDABLE
        count, starts = self.size if exact else n_probes, np.cumsum([0, *self.sizes[:-1]])
        diagonal, estimates = np.zeros(self.size), np.zeros((count, len(self.sizes)))
        for batch in self.objective.batches if self.size else []:
            product = self._product(batch)
            rng = np.random.default_rng(seed)  # every batch meets the same probes
            for part in chunks(count, self._at_once):
                vectors = self._basis(part) if exact else self._signs(part, rng)
                terms = (vectors * product(vectors)).cpu().numpy()
                diagonal += terms.sum(0, dtype=np.float64)
                estimates[part] += np.add.reduceat(terms, starts, axis=1)
        return (
            Diagonal(diagonal, True, None)
            if exact
            else Diagonal(diagonal / count, False, estimates)
        )

    @property
    def _at_once(self) -> int:
        n_rows = len(self.objective.batches[0].targets)
        return min(_VALUES_AT_ONCE // (self._n_weights * n_rows), 256)

    def _products(self) -> Iterator[Product]:
        def count(saved: Tensor) -> Tensor:
            self._bytes += saved.numel() * saved.element_size()
            return saved.detach()

        for number, batch in enumerate(self.objective.batches):
            if number not in self._kept and self._bytes < _GRAPH_BYTES:
                with torch.autograd.graph.saved_tensors_hooks(count, lambda saved: saved):
                    self._kept[number] = self._product(batch)
            yield self._kept.get(number) or self._product(batch)

    def _product(self, batch: Batch) -> Product:
        """Return the function v -> Hv of a batch. Those of all batches add up to the whole."""
        if self._perceptron is not None:
            widths = [weight.shape[-1] for weight, _ in self._perceptron.layers]
            if derivatives := self.objective.output_derivatives(batch, widths[-1]):
                gradient, hessians = derivatives
                self._bytes += 4 * sum(widths) * len(gradient) * gradient.element_size()
                own = None if self._kind == "gauss_newton" else gradient
                return PerceptronProduct(self._perceptron, batch.inputs[0], own, hessians)
        inputs, variables = batch.inputs, list(self.variables.values())
        if self._kind == "input":
            inputs = inputs | {key: inputs[key] + shift for key, shift in self.variables.items()}
        outputs = self.objective.outputs(inputs)
        if self._kind != "gauss_newton":
            return _transposed(
                _gradient(self.objective.value(outputs, batch), variables), variables
            )
        if not isinstance(outputs, Tensor):
            raise TypeError("The Gauss-Newton matrix needs a module that returns one tensor.")
        free, dual = (
            each.requires_grad_() for each in (outputs.detach(), torch.zeros_like(outputs))
        )
        jacobian = _transposed(_gradient((outputs * dual).sum(), variables), [dual])
        hessian = _transposed(_gradient(self.objective.value(free, batch), [free]), [free])
        transposed = _transposed(outputs.flatten(), variables)
        return lambda vectors: transposed(hessian(jacobian(vectors)))

    def _basis(self, part: slice) -> Tensor:
        vectors = self._like.new_zeros(part.stop - part.start, self.size)
        vectors.diagonal(part.start).fill_(1)
        return vectors

    def _signs(self, part: slice, rng: np.random.Generator) -> Tensor:
        uniform = rng.random((part.stop - part.start, self.size), dtype=np.float32)
        return torch.from_numpy(uniform < 0.5).to(self._like) * 2 - 1


def _shifts(batches: list[Batch]) -> dict[int | str, Tensor]:
    """Return zeros to add to each real input. Those whose shape varies by batch have no mean."""
    return {
        key: torch.zeros_like(first[0]).requires_grad_()
        for key, first in batches[0].inputs.items()
        if first.is_floating_point()
        and all(batch.inputs[key].shape[1:] == first.shape[1:] for batch in batches)
    }


def _gradient(value: Tensor, variables: Sequence[Tensor]) -> Tensor:
    parts = torch.autograd.grad(value, variables, create_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def _transposed(values: Tensor, variables: Sequence[Tensor]) -> Product:
    """Return the function that multiplies vectors by the Jacobian of flat values, from the left."""

    def product(vectors: Tensor) -> Tensor:
        count, parts = len(vectors), [None] * len(variables)
        try:
            if values.requires_grad:
                parts = torch.autograd.grad(  # type: ignore[assignment]
                    values,
                    variables,
                    vectors if count > 1 else vectors[0],
                    retain_graph=True,
                    allow_unused=True,
                    is_grads_batched=count > 1,
                )
        except RuntimeError as error:
            raise ValueError(f"The module or its loss has no second derivative: {error}") from error
        flat = [
            vectors.new_zeros(count, each.numel()) if part is None else part.reshape(count, -1)
            for each, part in zip(variables, parts, strict=True)
        ]
        return torch.cat(flat, dim=1)

    return product
