"""How a fitted model responds to its weights, and to its windows before they are centred."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from skhess._utils.sampling import evenly_spaced
from skhess.curvature.layerwise import Centring, LayerwiseTraces, layerwise_traces
from skhess.curvature.objective import Objective
from skhess.curvature.products import Hessian
from skhess.curvature.spectrum import eigenpairs
from skhess.network.losses import SquaredError
from skhess.regressor.examples import Examples
from skhess.regressor.export import ForecasterModule, StandardisedNetworks
from skhess.regressor.predictor import Predictor
from skhess.regressor.scaling import Scaler

_LATEST_WINDOWS = 32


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
    if scaler.n_windows:
        centring = Centring(
            *map(inputs.new_tensor, _centring(scaler, predictor.read(X), y.shape[1]))
        )
    networks = predictor.perceptrons(device)
    return layerwise_traces(networks, inputs, targets, SquaredError(), chunk_size, centring)


def weight_objective(
    predictor: Predictor, X: np.ndarray, y: np.ndarray, device: torch.device, numbers: range
) -> Objective:
    """Return the loss of the mean of these networks, in standardised units."""
    inputs, targets = standardised_rows(predictor, X, y, device)
    module = StandardisedNetworks(predictor, numbers).to(inputs)
    if len(numbers) > 1:
        return Objective.of(module, inputs, targets, None)
    if module.skip is not None:  # a bare perceptron has faster products
        targets = targets - inputs @ module.skip[:-1] - module.skip[-1]
    return Objective.of(module.networks[0], inputs, targets, None)


def top_eigenvalue(
    predictor: Predictor, X: np.ndarray, y: np.ndarray, device: torch.device
) -> float:
    """Return the weight Hessian's largest eigenvalue, averaged over the networks."""
    values = []
    with torch.inference_mode(False), torch.enable_grad():
        for k in range(len(predictor.layers[0])):
            hessian = Hessian(weight_objective(predictor, X, y, device, range(k, k + 1)), "weights")
            values.append(eigenpairs(hessian, 1, seed=0, both_ends=False)[0][0])
    return float(np.mean(values))


def drift_error(predictor: Predictor, examples: Examples) -> float:
    """Shift the latest windows up and down, and return how far the forecast fails to follow."""
    spec, X = examples.spec, examples.sample[0]
    if predictor.scaler.n_windows or not spec.n_targets:
        return 0.0
    latest = X[len(X) - 1 - evenly_spaced(len(X) // 5 + 1, _LATEST_WINDOWS)]
    shift = np.zeros(X.shape[1])
    for columns, drift in zip(spec.select(None), examples.drift, strict=False):
        shift[columns] = drift
    down, still, up = (predictor.predict(latest + sign * shift) for sign in (-1, 0, 1))
    expected = np.tile(examples.drift, spec.horizon)
    return float(np.mean((np.array([still - down, up - still]) - expected) ** 2))


def _centring(scaler: Scaler, X: np.ndarray, n_outputs: int) -> list[np.ndarray]:
    n_windows, n_lags = scaler.n_windows, len(scaler.level_weights)
    members, weights = np.zeros((2, X.shape[1], n_windows))
    members[: n_windows * n_lags] = np.repeat(np.eye(n_windows), n_lags, axis=0)
    weights[: n_windows * n_lags] = np.kron(np.eye(n_windows), scaler.level_weights)
    offsets = np.tile(np.eye(n_windows), (n_outputs // n_windows, 1))
    shares = 1 - scaler.hint_slopes(X @ weights) * scaler.y_scale[:n_windows]
    if not scaler.own_scale:
        return [members, weights, offsets, shares]
    u = scaler.transform(X)[0] * members.sum(1)
    t = (u - u @ members @ weights.T) / n_lags
    in_level = weights.sum(1)
    second = (1 - 2 * in_level) / n_lags + in_level**2 - t**2
    varies = np.abs(u) @ members @ members.T > 0  # a flat window's spread has no derivative
    return [members, weights, offsets, shares, np.stack([u, t, second * varies], axis=1)]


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
