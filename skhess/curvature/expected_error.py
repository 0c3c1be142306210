"""The error to expect on new rows, from the training rows alone.

    expected error = train error + s² (4 d / N + roughness + flatness / 2)
    roughness      = d median_i Var(∂ŷ/∂x_i)
    flatness       = sqrt(Σ_l Tr H_l |w_l - w_l⁰|² / N)

for d inputs, N rows and the noise variance s². The first term charges for what is linear, as
Mallows's Cp does. Fitting noise bends a network along all its inputs, while a real nonlinearity
lies along a few, hence the median. The flatness is a PAC-Bayes term, taken layer by layer so that
rescaling one layer against the next leaves it unchanged.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from skhess.curvature.layerwise import LayerwiseTraces

#: The attributes of a Curvature that histories and searches tabulate.
CURVATURE_COLUMNS = ("train_error", "input_trace", "weight_trace", "expected_error")


@dataclass(frozen=True)
class Curvature:
    """What a fit records of its own curvature, on its training rows.

    Errors are in the squared units of y. Traces are in the model's standardised units, and are
    averaged over its networks.

    Attributes
    ----------
    train_error : float
        The mean squared error.
    input_trace : float
        The trace of the input Hessian.
    layer_traces : tuple of float
        The trace of each layer's weight Hessian.
    inputs_per_row : float
        The number of inputs over the number of rows.
    roughness : float
        How much the forecast's slope along a typical input varies, times the number of inputs.
    flatness : float
        The weight traces, weighed by how far each layer has moved in training.
    noise_variance : float
        The leave-one-out error of a linear fit to all columns of X.

    Examples
    --------
    >>> from skhess import MLPForecaster
    >>> from skhess.datasets import load_sunspots
    >>> curvature = MLPForecaster(random_state=0).fit_series(load_sunspots()).curvature_
    >>> curvature.expected_error > curvature.train_error
    True
    """

    train_error: float
    input_trace: float
    layer_traces: tuple[float, ...]
    inputs_per_row: float
    roughness: float
    flatness: float
    noise_variance: float

    @property
    def weight_trace(self) -> float:
        """The trace of the weight Hessian."""
        return sum(self.layer_traces)

    @property
    def expected_error(self) -> float:
        """The training error, plus a charge for each way in which the fit could follow noise."""
        complexity = 4 * self.inputs_per_row + self.roughness + self.flatness / 2
        return self.train_error + self.noise_variance * complexity


def summarise(
    traces: LayerwiseTraces,
    moves: list[Tensor],
    *,
    n_rows: int,
    train_error: float,
    noise_variance: float,
    input_spread: np.ndarray | float,
    output_spread: float,
) -> Curvature:
    """Condense the traces, given each layer's move from its initial weights.

    The spreads bring networks that work in the data's own units to standardised ones.
    """
    inputs, layers, slope, slope_squared = (part.cpu().numpy() for part in traces)
    distances = np.stack([move.square().sum((1, 2)).cpu().numpy() for move in moves], axis=1)
    variances = (
        np.maximum(slope_squared - slope**2, 0).mean(0) * (input_spread / output_spread) ** 2
    )
    roots = np.sqrt((np.abs(layers) * distances).sum(1) / n_rows)
    return Curvature(
        train_error=train_error,
        input_trace=float(inputs.sum(1).mean()),
        layer_traces=tuple(layers.mean(0).tolist()),
        inputs_per_row=len(variances) / n_rows,
        roughness=float(len(variances) * np.median(variances)),
        flatness=float(roots.mean() / output_spread),
        noise_variance=noise_variance,
    )
