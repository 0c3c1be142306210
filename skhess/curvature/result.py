"""What `hessian_traces` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np


@dataclass(frozen=True)
class HessianTraces:
    """Traces of the Hessians of a loss, by default the mean squared error.

    For an ensemble they are averaged over its networks.

    Attributes
    ----------
    inputs : tuple of float
        The input Hessian's diagonal: a value for each input column, averaged over rows.
    layers : tuple of float
        The weight Hessian's trace within each layer, biases included.
    input_names, layer_names : tuple of str
        What those values belong to.
    exact : bool
        False if a trace is a stochastic estimate.
    input_standard_error, weight_standard_error : float
        The standard errors of estimates; 0 for an exact trace.
    layer_standard_errors : tuple of float
        The same, for each of `layers`.
    input_eigenvalues, weight_eigenvalues : tuple of float
        The largest eigenvalues, in descending order, if any were asked for.
    networks : tuple of HessianTraces
        Each network's own traces, if the model is a forecaster.

    Examples
    --------
    >>> from skhess import MLPForecaster, hessian_traces, make_windows
    >>> from skhess.datasets import load_sunspots
    >>> X, y = make_windows(load_sunspots(), lags=3)
    >>> traces = hessian_traces(MLPForecaster(random_state=0).fit(X, y), X, y)
    >>> traces.input_names, traces.layer_names
    (('y_lag3', 'y_lag2', 'y_lag1'), ('layer1', 'layer2', 'layer3'))
    """

    inputs: tuple[float, ...]
    layers: tuple[float, ...]
    input_names: tuple[str, ...] = ()
    layer_names: tuple[str, ...] = ()
    exact: bool = True
    input_standard_error: float = 0.0
    weight_standard_error: float = 0.0
    input_eigenvalues: tuple[float, ...] = ()
    weight_eigenvalues: tuple[float, ...] = ()
    networks: tuple["HessianTraces", ...] = ()
    layer_standard_errors: tuple[float, ...] = ()

    @property
    def input(self) -> float:
        """The trace of each row's input Hessian, averaged over rows."""
        return sum(self.inputs)

    @property
    def weight(self) -> float:
        """The trace of the weight Hessian."""
        return sum(self.layers)

    def __repr__(self) -> str:
        def show(value: float, error: float) -> str:
            return f"{value:.4g}" + (f" ± {error:.2g}" if error else "")

        return (
            f"HessianTraces(input={show(self.input, self.input_standard_error)}, "
            f"weight={show(self.weight, self.weight_standard_error)}, "
            f"layers=({', '.join(f'{trace:.4g}' for trace in self.layers)}), exact={self.exact})"
        )


def average(networks: Sequence[HessianTraces]) -> HessianTraces:
    """Average traces. An input or layer that a network lacks counts as 0 for it.

    Estimates share their probes, so their standard errors are averaged too, which is a bound.
    """

    def by_name(values: str, names: str) -> dict[str, tuple[float, ...] | tuple[str, ...]]:
        sums: dict[str, float] = {}
        for each in sorted(networks, key=lambda each: -len(getattr(each, names))):
            for name, value in zip(getattr(each, names), getattr(each, values), strict=True):
                sums[name] = sums.get(name, 0) + value / len(networks)
        return {values: tuple(sums.values()), names: tuple(sums)}

    def mean(field: str) -> tuple[float, ...]:
        ranks = zip(*(getattr(each, field) for each in networks), strict=False)
        return tuple(float(np.mean(rank)) for rank in ranks)

    fields: dict = by_name("inputs", "input_names") | by_name("layers", "layer_names")
    fields |= by_name("layer_standard_errors", "layer_names")
    return HessianTraces(
        **fields,
        exact=all(each.exact for each in networks),
        input_standard_error=fmean(each.input_standard_error for each in networks),
        weight_standard_error=fmean(each.weight_standard_error for each in networks),
        input_eigenvalues=mean("input_eigenvalues"),
        weight_eigenvalues=mean("weight_eigenvalues"),
        networks=tuple(networks),
    )
