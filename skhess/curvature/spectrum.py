"""Both ends of a Hessian's spectrum, and its density.

From a random unit vector v, m Lanczos steps give a tridiagonal matrix. Its eigenvalues θ_j, and the
squared first entries w_j of its eigenvectors, are a quadrature of the spectrum as v sees it:

    vᵀ f(H) v ≈ Σ_j w_j f(θ_j)

The mean over several v estimates the density of the eigenvalues.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.stats import norm

from skhess._utils.limits import require_memory
from skhess.curvature.products import Hessian


@dataclass(frozen=True, eq=False)
class HessianSpectrum:
    """The extreme eigenpairs of a weight Hessian, and an estimate of all its eigenvalues.

    Attributes
    ----------
    largest, smallest : ndarray
        Eigenvalues, the most extreme first.
    largest_vectors, smallest_vectors : ndarray of shape (eigenvalues, weights)
        Their unit eigenvectors, over the trained parameters in the module's order.
    nodes, weights : ndarray
        Values, and the estimated share of all eigenvalues that each stands for.

    Examples
    --------
    >>> import torch
    >>> from skhess import hessian_spectrum
    >>> X = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
    >>> hessian_spectrum(torch.nn.Linear(2, 1, bias=False), X, torch.ones(2), n_eigenvalues=1)
    HessianSpectrum(largest=(4), smallest=(1))
    """

    largest: np.ndarray
    smallest: np.ndarray
    largest_vectors: np.ndarray
    smallest_vectors: np.ndarray
    nodes: np.ndarray
    weights: np.ndarray

    def density(self, values: Any, width: float | None = None) -> np.ndarray:
        """Return the density of eigenvalues at these values.

        Parameters
        ----------
        values : array-like
            Where to evaluate it.
        width : float, optional
            The standard deviation of the smoothing; by default 1/200 of the spectrum's range.

        Returns
        -------
        ndarray
            Shaped like `values`. It integrates to 1.
        """
        if not len(self.nodes):
            raise ValueError("This spectrum has no density. Compute it with n_probes above 0.")
        width = width or float(self.largest[0] - self.smallest[0]) / 200 or 1e-12
        return norm.pdf(np.asarray(values)[..., None], self.nodes, width) @ self.weights

    def __repr__(self) -> str:
        largest, smallest = (
            ", ".join(f"{v:.4g}" for v in end) for end in (self.largest, self.smallest)
        )
        return f"HessianSpectrum(largest=({largest}), smallest=({smallest}))"


def as_operator(hessian: Hessian) -> LinearOperator:
    def multiply(columns: np.ndarray) -> np.ndarray:
        return hessian.times(np.asarray(columns).reshape(hessian.size, -1).T).T

    shape = hessian.size, hessian.size
    return LinearOperator(shape, multiply, multiply, multiply, np.float64, multiply)


def eigenpairs(
    hessian: Hessian, count: int, seed: int, *, both_ends: bool, tol: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return at least `count` of the largest eigenvalues, or of each end, with (values, size)
    eigenvectors, in descending order."""
    size, operator, wanted = hessian.size, as_operator(hessian), count * (1 + both_ends)
    n_vectors = min(max(4 * wanted, 30), size)
    require_memory(
        8 * size * n_vectors,
        f"Finding {wanted:,} eigenvectors",
        "Ask for fewer",
    )
    if size <= max(2 * wanted + 1, 20):  # Lanczos would take as many products
        values, vectors = np.linalg.eigh(hessian.times(np.eye(size)))
        return values[::-1], vectors.T[::-1]
    start = np.random.default_rng(seed).standard_normal(size)
    gain = np.linalg.norm(operator @ start) / np.linalg.norm(start)
    if not gain:
        return np.zeros(wanted), np.eye(wanted, size)
    # ARPACK's tolerance is relative to each eigenvalue, which one near zero would never meet.
    shift = 30 * gain * both_ends
    shifted = LinearOperator((size, size), lambda v: operator @ v + shift * v, dtype=np.float64)
    how = {"which": "BE" if both_ends else "LA", "ncv": n_vectors}
    tol = tol or max(1e-8, 80 * hessian.precision)
    values, vectors = eigsh(shifted, wanted, v0=start, tol=tol, **how)
    order = np.argsort(-values)
    return values[order] - shift, vectors.T[order]


def find_spectrum(
    hessian: Hessian, count: int, n_probes: int, n_steps: int, seed: int, tol: float | None
) -> HessianSpectrum:
    values, vectors = eigenpairs(hessian, count, seed, both_ends=True, tol=tol)
    top, bottom = slice(count), slice(None, -count - 1, -1)
    nodes, weights = _quadrature(hessian, n_probes, min(n_steps, hessian.size), seed)
    return HessianSpectrum(
        values[top], values[bottom], vectors[top], vectors[bottom], nodes, weights
    )


def _quadrature(
    hessian: Hessian, n_probes: int, n_steps: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Run Lanczos from all probes at once. Lost orthogonality only splits a node's weight."""
    if not n_probes:
        return np.empty(0), np.empty(0)
    current = np.random.default_rng(seed).choice([-1.0, 1.0], (n_probes, hessian.size))
    current /= np.sqrt(hessian.size)
    previous, (diagonal, beside) = np.zeros_like(current), np.zeros((2, n_probes, n_steps))
    for step in range(n_steps):
        ahead = hessian.times(current) - beside[:, step - 1, None] * previous
        diagonal[:, step] = np.sum(ahead * current, axis=1)
        ahead -= diagonal[:, step, None] * current
        beside[:, step] = np.linalg.norm(ahead, axis=1)
        previous, current = current, ahead / np.maximum(beside[:, step, None], 1e-300)
    solved = [eigh_tridiagonal(d, e[:-1]) for d, e in zip(diagonal, beside, strict=True)]
    weights = np.concatenate([vectors[0] ** 2 for _, vectors in solved]) / n_probes
    return np.concatenate([nodes for nodes, _ in solved]), weights
