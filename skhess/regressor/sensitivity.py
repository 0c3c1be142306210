"""A fitted model's traces, with the input trace taken through the centring of its windows."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from skhess.curvature.layerwise import Centring, LayerwiseTraces, layerwise_traces
from skhess.curvature.objective import Objective
from skhess.curvature.products import Hessian
from skhess.network.losses import SquaredError
from skhess.regressor.export import ForecasterModule
from skhess.regressor.predictor import Predictor
from skhess.regressor.scaling import Scaler


def standardised_rows(
    predictor: Predictor, X: np.ndarray, y: np.ndarray, device: torch.device
) -> tuple[Tensor, Tensor]:
    inputs, targets = (
        torch.from_numpy(part.astype(predictor.layers[0].dtype)).to(device)
        for part in predictor.scaler.standardise(predictor.read(X), y)
    )
    return inputs, targets


def predictor_traces(
    predictor: Predictor,
    X: np.ndarray,
    y: np.ndarray,
    device: torch.device,
    chunk_size: int | None = None,
) -> LayerwiseTraces:
    """Return each network's traces on rows in the data's own units."""
    scaler, (inputs, targets) = predictor.scaler, standardised_rows(predictor, X, y, device)
    centring = None
    if scaler.n_windows and not scaler.own_scale:
        centring = Centring(
            *map(inputs.new_tensor, _centring(scaler, predictor.read(X), y.shape[1]))
        )
    networks = predictor.perceptrons(device)
    traces = layerwise_traces(networks, inputs, targets, SquaredError(), chunk_size, centring)
    if not scaler.own_scale:
        return traces
    # Dividing by a window's own spread is not linear, so this one takes Hessian-vector products.
    with torch.inference_mode(False), torch.enable_grad():
        each = [
            input_objective(predictor, k, X, y).in_chunks(chunk_size)
            for k in range(len(traces.inputs))
        ]
        diagonals = [Hessian(objective, "input").diagonal(True, 0, 0).values for objective in each]
    return traces._replace(inputs=traces.inputs.new_tensor(np.array(diagonals)))


def _centring(scaler: Scaler, X: np.ndarray, n_outputs: int) -> list[np.ndarray]:
    n_windows, n_lags = scaler.n_windows, len(scaler.level_weights)
    members, weights = np.zeros((2, X.shape[1], n_windows))
    members[: n_windows * n_lags] = np.repeat(np.eye(n_windows), n_lags, axis=0)
    weights[: n_windows * n_lags] = np.kron(np.eye(n_windows), scaler.level_weights)
    offsets = np.tile(np.eye(n_windows), (n_outputs // n_windows, 1))
    shares = 1 - scaler.hint_slopes(X @ weights) * scaler.y_scale[:n_windows]
    return [members, weights, offsets, shares]


class _Shifted(nn.Module):
    """One network's whole forecast, for a shift of each row in its standardised units."""

    def __init__(self, predictor: Predictor, number: int, *tables: np.ndarray) -> None:
        super().__init__()
        self.forecaster = ForecasterModule(predictor.network(number, predictor.skip)).double()
        self.table, self.units, self.scales = (
            torch.tensor(np.array(each), device="cpu") for each in tables
        )

    def forward(self, shift: Tensor, rows: Tensor) -> Tensor:
        X, units, scales = self.table[rows], self.units[rows], self.scales[rows]
        return self.forecaster(X + shift * units) / scales


def input_objective(predictor: Predictor, number: int, X: np.ndarray, y: np.ndarray) -> Objective:
    """Return one network's loss, as a function of standardised shifts of the raw rows."""
    scaler, X = predictor.scaler, predictor.read(X)
    scales = np.broadcast_to(scaler.transform(X)[2], y.shape)
    varies = (scales > 0).all(1)  # a flat window has no units
    X, y, scales = (each[varies] for each in (X, y, scales)) if varies.any() else (X, y, scales + 1)
    units = np.tile(scaler.scale, (len(X), 1))
    if scaler.n_windows:
        by_window = np.repeat(scales[:, : scaler.n_windows], len(scaler.level_weights), axis=1)
        units[:, : by_window.shape[1]] = by_window
    module = _Shifted(replace(predictor, columns=None), number, X, units, scales)
    return Objective.of(module, (np.zeros_like(X), np.arange(len(X))), y / scales, None)
