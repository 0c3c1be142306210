"""The error to expect on new rows, from the training rows alone.

    expected error = train error + s² (4 d / N + 2 roughness + flatness² / 8) + drift error / 2
    roughness      = d median_i Var(∂ŷ/∂x_i)
    flatness²      = Σ_l Tr H_l |w_l - w_l⁰|² / N

for d inputs, N rows and the noise variance s². The first term charges for what is linear, as
Mallows's Cp does. Fitting noise bends a network along all its inputs, while a real nonlinearity
lies along a few, hence the median. The flatness is a PAC-Bayes term, taken layer by layer so that
rescaling one layer against the next leaves it unchanged. The drift error is what the forecast would
lose if the series' level moved as far as it has moved before.
"""

from dataclasses import dataclass

import numpy as np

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
        The leave-one-out error of a ridge fit to all columns of X, with or without smooth
        functions of the latest lags.
    drift_error : float
        What a move in the series' level would cost. It is 0 where windows are centred.
    expected_error : float
        The training error, plus a charge for each way in which the fit could fail on new rows.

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
    drift_error: float
    expected_error: float

    @property
    def weight_trace(self) -> float:
        """The trace of the weight Hessian."""
        return sum(self.layer_traces)


def summarise(
    *,
    input_trace: float,
    layer_traces: np.ndarray,
    distances: np.ndarray,
    slope_variances: np.ndarray,
    output_spread: float,
    n_rows: int,
    train_error: float,
    noise_variance: float,
    drift_error: float,
) -> Curvature:
    """Condense (networks, layers) traces and squared moves, and each input's slope's variance."""
    inputs_per_row = len(slope_variances) / n_rows
    roughness = float(len(slope_variances) * np.median(slope_variances) / output_spread**2)
    roots = np.sqrt((np.abs(layer_traces) * distances).sum(1) / n_rows)
    flatness = float(roots.mean() / output_spread)
    complexity = 4 * inputs_per_row + 2 * roughness + flatness**2 / 8
    return Curvature(
        train_error=train_error,
        input_trace=input_trace,
        layer_traces=tuple(layer_traces.mean(0).tolist()),
        inputs_per_row=inputs_per_row,
        roughness=roughness,
        flatness=flatness,
        noise_variance=noise_variance,
        drift_error=drift_error,
        expected_error=train_error + noise_variance * complexity + drift_error / 2,
    )
