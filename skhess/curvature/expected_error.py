"""The error to expect on new rows, from the training rows alone.

expected error = train error + s² (roughness + flatness / 2)
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from skhess.curvature.layerwise import LayerwiseTraces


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
    roughness : float
        The variance over rows of the forecast's slopes, summed over inputs.
    flatness : float
        How much the training error hangs on the distance that the weights have moved.
    noise_variance : float
        The leave-one-out error of a linear fit to all columns of X.
    """

    train_error: float
    input_trace: float
    layer_traces: tuple[float, ...]
    roughness: float
    flatness: float
    noise_variance: float
    extra: dict

    @property
    def weight_trace(self) -> float:
        """The trace of the weight Hessian."""
        return sum(self.layer_traces)

    @property
    def expected_error(self) -> float:
        """The mean squared error to expect on new rows."""
        return self.train_error + self.noise_variance * (self.roughness + self.flatness / 2)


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
    slope_variance = np.maximum(slope_squared - slope**2, 0).mean(0)
    roots = np.sqrt(np.abs(layers).sum(1) * distances.sum(1) / n_rows)
    return Curvature(
        train_error=train_error,
        input_trace=float(inputs.sum(1).mean()),
        layer_traces=tuple(layers.mean(0).tolist()),
        roughness=float((slope_variance * input_spread**2).sum() / output_spread**2),
        flatness=float(roots.mean() / output_spread),
        noise_variance=noise_variance,
        extra=dict(
            layers=layers,
            distances=distances,
            n=n_rows,
            slope2=float((slope**2).sum()),
            d=slope.shape[1],
        ),
    )
