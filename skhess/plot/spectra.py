"""Displays of a weight Hessian's spectrum, and of the loss along its sharpest directions."""

from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from skhess.curvature.objective import Objective
from skhess.curvature.spectrum import HessianSpectrum, eigenpairs
from skhess.estimator.spectra import hessian_spectrum, weight_hessian
from skhess.plot.canvas import BLUE, GREY, ORANGE, Display


class SpectrumDisplay(Display):
    """The density of the weight Hessian's eigenvalues, with the extreme ones marked.

    Parameters
    ----------
    spectrum : HessianSpectrum
        As returned by :func:`~skhess.hessian_spectrum`.

    Examples
    --------
    >>> import torch
    >>> from skhess.plot import SpectrumDisplay
    >>> X, y = torch.rand(30, 4), torch.rand(30)
    >>> SpectrumDisplay.from_estimator(torch.nn.Linear(4, 1), X, y).ax_.get_xlabel()
    'eigenvalue'
    """

    def __init__(self, spectrum: HessianSpectrum) -> None:
        self.spectrum = spectrum

    @classmethod
    def from_estimator(
        cls, model: Any, X: Any, y: Any = None, *, ax: Any = None, **options: Any
    ) -> Self:
        """Run :func:`~skhess.hessian_spectrum`, which takes any further options, and plot it."""
        return cls(hessian_spectrum(model, X, y, **options)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        [ax], spectrum = self._axes(ax), self.spectrum
        low, high = spectrum.smallest[0], spectrum.largest[0]
        values = np.linspace(low - (high - low) / 20, high + (high - low) / 20, 1000)
        density = spectrum.density(values)
        floor = density.max() / spectrum.largest_vectors.shape[1] / 30
        ax.fill_between(values, floor, density.clip(floor), color=BLUE, label="estimated density")
        extremes = np.append(spectrum.largest, spectrum.smallest)
        marks = {"color": ORANGE, "transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(extremes, np.zeros(len(extremes)), "^", label="extreme eigenvalues", **marks)
        ax.set(xlabel="eigenvalue", ylabel="density", yscale="log", ylim=(floor, None))
        ax.legend(frameon=False, fontsize="small")
        return self


class SharpnessDisplay(Display):
    """The loss as the weights move along the Hessian's top eigenvectors, and in a random direction.

    Parameters
    ----------
    losses : DataFrame
        A column for each direction, indexed by the distance moved. The last is drawn in grey.

    Examples
    --------
    >>> import torch
    >>> from skhess.plot import SharpnessDisplay
    >>> X, y = torch.rand(30, 4), torch.rand(30)
    >>> SharpnessDisplay.from_estimator(torch.nn.Linear(4, 1), X, y).losses.shape
    (41, 3)
    """

    def __init__(self, losses: pd.DataFrame) -> None:
        self.losses = losses

    @classmethod
    def from_estimator(
        cls,
        model: Any,
        X: Any,
        y: Any = None,
        *,
        loss: Any = None,
        n_directions: int = 2,
        ax: Any = None,
    ) -> Self:
        """Measure the loss, taken as in :func:`~skhess.hessian_traces`, and plot it.

        The weights move as far as would double the loss at the top eigenvalue's curvature.
        """
        hessian = weight_hessian(model, X, y, loss, False, None)
        values, vectors = eigenpairs(hessian, n_directions, 0, both_ends=False)
        random = np.random.default_rng(1).normal(size=hessian.size)
        pairs = zip(values[:n_directions], vectors, strict=False)
        directions = {f"{k}: eigenvalue {value:.3g}": v for k, (value, v) in enumerate(pairs, 1)}
        directions["random"] = random / np.linalg.norm(random)
        [start] = _losses_along(hessian.objective, random, np.zeros(1))
        reach = np.sqrt(2 * start / values[0]) if min(start, values[0]) > 0 else 1
        distances = np.linspace(-reach, reach, 41)
        losses = {
            name: _losses_along(hessian.objective, v, distances) for name, v in directions.items()
        }
        return cls(pd.DataFrame(losses, distances)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on `ax`, or on a new figure, and return the display."""
        [ax] = self._axes(ax)
        for name, losses in self.losses.items():
            ax.plot(losses, label=name, color=GREY if name == self.losses.columns[-1] else None)
        ax.set(xlabel="distance moved in the weights", ylabel="loss")
        ax.legend(frameon=False, fontsize="small")
        return self


@torch.no_grad()
def _losses_along(
    objective: Objective, direction: np.ndarray, distances: np.ndarray
) -> list[float]:
    parameters, losses = list(objective.trained.values()), []
    start = parameters_to_vector(parameters)
    for distance in distances:
        vector_to_parameters(start + start.new_tensor(distance * direction), parameters)
        each = (objective.value(objective.outputs(b.inputs), b) for b in objective.batches)
        losses.append(float(sum(each)))
    vector_to_parameters(start, parameters)
    return losses
