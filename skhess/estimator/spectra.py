"""`hessian_operator` and `hessian_spectrum`, for every kind of model that has traces."""

from typing import Any

import torch
from scipy.sparse.linalg import LinearOperator

from skhess._utils.arguments import flag, integer, number, optional_integer
from skhess.curvature.objective import LossFunction
from skhess.curvature.products import Hessian
from skhess.curvature.spectrum import HessianSpectrum, as_operator, find_spectrum
from skhess.estimator.subjects import Networks, find_subjects

#: Products are repeated many times, so they take larger batches than traces do.
_ROWS_AT_ONCE = 1024


def hessian_operator(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    loss: LossFunction | None = None,
    gauss_newton: bool = False,
    chunk_size: int | None = None,
) -> LinearOperator:
    """Return the weight Hessian as a SciPy operator, without forming it.

    It acts on the trained parameters, flattened in the module's order, as they are now.

    Parameters
    ----------
    model, X, y, loss
        As for :func:`hessian_traces`. A forecaster's is the Hessian of its networks' mean.
    gauss_newton : bool, default=False
        Give the Gauss-Newton matrix instead, which for a convex loss has no negative eigenvalue.
    chunk_size : int, optional
        The rows to work on at once, which affects only memory and time.

    Returns
    -------
    scipy.sparse.linalg.LinearOperator
        Symmetric, for solvers such as ``eigsh`` and ``cg``.

    Examples
    --------
    >>> import numpy as np, torch
    >>> from skhess import hessian_operator
    >>> X = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
    >>> hessian_operator(torch.nn.Linear(2, 1, bias=False), X, torch.ones(2)) @ np.ones(2)
    array([4., 1.])
    """
    return as_operator(weight_hessian(model, X, y, loss, gauss_newton, chunk_size))


def hessian_spectrum(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    loss: LossFunction | None = None,
    gauss_newton: bool = False,
    n_eigenvalues: int = 3,
    n_probes: int = 4,
    n_steps: int = 50,
    tol: float | None = None,
    random_state: int = 0,
    chunk_size: int | None = None,
) -> HessianSpectrum:
    """Find the weight Hessian's extreme eigenpairs, and estimate the density of its eigenvalues.

    Parameters
    ----------
    model, X, y, loss, gauss_newton
        As for :func:`hessian_operator`.
    n_eigenvalues : int, default=3
        How many to find at each end.
    n_probes : int, default=4
        The random vectors behind the density; 0 for no density.
    n_steps : int, default=50
        The Lanczos steps from each, which set the density's resolution.
    tol : float, optional
        The eigenpairs' tolerance, relative to the spectrum's scale and not to each eigenvalue. By
        default 1e-5, or 1e-8 in float64. Eigenvalues near zero are the slowest to settle.
    random_state : int, default=0
        Seeds the random vectors.
    chunk_size : int, optional
        The rows to work on at once, which affects only memory and time.

    Returns
    -------
    HessianSpectrum
        With ``largest``, ``smallest``, their vectors, and ``density``.

    Examples
    --------
    >>> from skhess import MLPForecaster, hessian_spectrum, make_windows
    >>> from skhess.datasets import load_sunspots
    >>> X, y = make_windows(load_sunspots(), lags=9)
    >>> model = MLPForecaster(hidden_layer_sizes=(8,), random_state=0).fit(X, y)
    >>> hessian_spectrum(model, X, y).largest_vectors.shape
    (3, 445)
    """
    how = (
        integer("n_eigenvalues", n_eigenvalues),
        integer("n_probes", n_probes, least=0),
        integer("n_steps", n_steps),
        integer("random_state", random_state, least=0),
        None if tol is None else number("tol", tol, below=1, positive=True),
    )
    return find_spectrum(weight_hessian(model, X, y, loss, gauss_newton, chunk_size), *how)


def weight_hessian(
    model: Any,
    X: Any,
    y: Any,
    loss: LossFunction | None,
    gauss_newton: bool,
    chunk_size: int | None,
) -> Hessian:
    """Return the Hessian of a copy of the model, which may then go on training."""
    with torch.inference_mode(False), torch.enable_grad():
        (found, _), *others = find_subjects(model, X, y, None, None, loss)
        if others:
            raise ValueError("The search averages several models. Pass one of best_estimators_.")
        objective = found.objective() if isinstance(found, Networks) else found
        objective = objective.detached().in_chunks(
            optional_integer("chunk_size", chunk_size) or _ROWS_AT_ONCE
        )
        return Hessian(
            objective, "gauss_newton" if flag("gauss_newton", gauss_newton) else "weights"
        )
