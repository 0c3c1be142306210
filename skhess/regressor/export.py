"""A fitted model as ordinary torch modules."""

from dataclasses import fields, replace

import numpy as np
import torch
from torch import Tensor, nn

from skhess.network.activations import ACTIVATIONS
from skhess.regressor.predictor import Predictor


class StandardisedNetworks(nn.Module):
    """The mean of some of a model's networks, plus its linear skip, in standardised units."""

    skip: Tensor | None

    def __init__(self, predictor: Predictor, numbers: range) -> None:
        super().__init__()
        self.networks = nn.ModuleList(
            sequential(
                [layer[k] for layer in predictor.layers], predictor.activation, bias=predictor.bias
            )
            for k in numbers
        )
        self.register_buffer(
            "skip", None if predictor.skip is None else torch.tensor(predictor.skip, device="cpu")
        )

    def forward(self, inputs: Tensor) -> Tensor:
        cast = inputs.to(next(self.parameters()).dtype)
        outputs = torch.stack([network(cast) for network in self.networks]).mean(0)
        if self.skip is None:
            return outputs
        return outputs + inputs.to(self.skip) @ self.skip[:-1] + self.skip[-1]


class ForecasterModule(StandardisedNetworks):
    """A whole model: from the rows of X, in their own units, to (rows, outputs) predictions."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor, range(len(predictor.layers[0])))
        self._columns = slice(None) if predictor.columns is None else predictor.columns.tolist()
        self._scaler = predictor.scaler
        values = {field.name: getattr(self._scaler, field.name) for field in fields(self._scaler)}
        self._arrays = [name for name, value in values.items() if isinstance(value, np.ndarray)]
        for name in self._arrays:
            self.register_buffer(name, torch.tensor(values[name], device="cpu"))

    def forward(self, inputs: Tensor) -> Tensor:
        scaler = replace(self._scaler, **{name: getattr(self, name) for name in self._arrays})
        scaled, shift, scale = scaler.transform(inputs[:, self._columns].to(scaler.scale), torch)
        return (shift + scale * super().forward(scaled)).to(inputs.dtype)


def sequential(layers: list[np.ndarray], activation: str, *, bias: bool) -> nn.Sequential:
    """Build one network from its (inputs + 1, outputs) layers, whose last rows are the biases."""
    modules: list[nn.Module] = []
    for layer in layers:
        matrix = torch.tensor(layer, device="cpu")
        # On the meta device, a new layer draws nothing from the global generator.
        linear = nn.Linear(len(matrix) - 1, matrix.shape[1], bias, device="meta")
        linear.weight = nn.Parameter(matrix[:-1].T.contiguous())
        if bias:
            linear.bias = nn.Parameter(matrix[-1].clone())
        modules += [linear, ACTIVATIONS[activation].module()]
    return nn.Sequential(*modules[:-1])
