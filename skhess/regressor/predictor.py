"""A fitted model as plain arrays, and its predictions, which need no particular device."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from skhess._utils.sampling import chunks
from skhess.curvature.layerwise import Perceptrons
from skhess.network.activations import ACTIVATIONS
from skhess.network.architecture import evaluate, split_biases
from skhess.network.hardware import fast_arithmetic
from skhess.regressor.scaling import Scaler

_SERIAL_VALUES = 2**15  # torch does this many on one thread anyway
_CHUNK_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class Predictor:
    """The scaler, the linear skip and the networks of one fit."""

    #: The columns of X that it reads, in its own order; None for all of them as they come.
    columns: np.ndarray | None
    scaler: Scaler
    #: (inputs + 1, outputs), with the intercept last.
    skip: np.ndarray | None
    #: Each (networks, inputs + 1, outputs), with the biases last.
    layers: list[np.ndarray]
    activation: str
    bias: bool
    #: Whether X's names or values showed any of its columns to be lags.
    has_lags: bool

    def read(self, X: np.ndarray) -> np.ndarray:
        return np.asarray(X if self.columns is None else X[:, self.columns], dtype=np.float64)

    def predict(self, X: np.ndarray, *, as_trained: bool = False) -> np.ndarray:
        """Return (rows, outputs). Networks run in float64, unless X is float32 or `as_trained`."""
        single = (as_trained or X.dtype == np.float32) and self.layers[0].dtype == np.float32
        precision = np.float32 if single else np.float64
        if len(X) * self._values_per_row <= _SERIAL_VALUES:
            return self._predict(X, precision)
        predictions = np.empty((len(X), self.layers[-1].shape[-1]))
        with fast_arithmetic():
            for rows in chunks(len(X), max(256, _CHUNK_VALUES // self._values_per_row)):
                predictions[rows] = self._predict(X[rows], precision)
        return predictions

    def _predict(self, X: np.ndarray, precision: type) -> np.ndarray:
        inputs, shift, scale = self.scaler.transform(self.read(X))
        outputs = 0 if self.skip is None else inputs @ self.skip[:-1] + self.skip[-1]
        if self._has_nonzero_output:
            tensor = torch.from_numpy(inputs.astype(precision, copy=False))
            each = evaluate(self._weights[precision], self.activation, tensor).numpy()
            outputs = outputs + np.add.reduce(each, dtype=np.float64) / len(each)
        return shift + scale * outputs

    @cached_property
    def _values_per_row(self) -> int:
        return len(self.layers[0]) * max(max(layer.shape[1:]) for layer in self.layers)

    @cached_property
    def _has_nonzero_output(self) -> bool:
        return self.skip is None or bool(self.layers[-1].any())

    @cached_property
    def _weights(self) -> dict[type, list[tuple[Tensor, Tensor]]]:
        return {
            dtype: split_biases([torch.from_numpy(np.require(a, dtype, "W")) for a in self.layers])
            for dtype in (np.float32, np.float64)
        }

    def network(self, number: int, skip: np.ndarray | None) -> "Predictor":
        """Return one of the networks alone, on another linear skip."""
        return replace(self, skip=skip, layers=[a[number : number + 1] for a in self.layers])

    def first_outputs(self, count: int) -> "Predictor":
        if count == self.layers[-1].shape[-1]:
            return self
        return replace(self, layers=[*self.layers[:-1], self.layers[-1][..., :count].copy()])

    def perceptrons(self, device: torch.device) -> Perceptrons:
        """Return the networks in standardised units, as `layerwise_traces` takes them."""
        layers = split_biases([torch.tensor(layer, device=device) for layer in self.layers])
        return Perceptrons(
            [(weight, bias if self.bias else None) for weight, bias in layers],
            [ACTIVATIONS[self.activation].module()] * (len(layers) - 1),
            None if self.skip is None else layers[0][0].new_tensor(self.skip),
        )
