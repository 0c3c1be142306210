"""A forecaster's parameters, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from skhess._utils.arguments import choice, flag, integer, number, optional_integer, reject
from skhess.network.activations import ACTIVATIONS
from skhess.network.architecture import Architecture
from skhess.network.hardware import resolve_device
from skhess.network.losses import LOSSES, Loss
from skhess.network.solvers import SOLVER_STATE

#: What "auto" means for networks on windows.
WINDOW_DEFAULTS = {
    "hidden_layer_sizes": (100, 100),
    "learning_rate": 1e-3,
    "batch_size": 32,
    "max_steps": 3000,
}
_DTYPES = {"float32": torch.float32, "float64": torch.float64}


@dataclass(frozen=True)
class Settings:
    """The parameters of `MLPForecaster` that shape a fit to a table."""

    lags: int | None
    hidden_layer_sizes: tuple[int, ...]
    activation: str
    fit_intercept: bool
    solver: str
    momentum: float
    learning_rate: float
    batch_size: int | None
    max_steps: int
    loss: Loss
    alpha: float
    dropout: float
    input_noise: float
    sharpness: float
    early_stopping: str | None
    n_networks: int
    linear_skip: bool
    scaling: str | None
    record_curvature: bool
    eigenvalue_interval: int | None
    device: torch.device
    dtype: torch.dtype
    seed: int
    verbose: bool
    #: The fewest steps between checkpoints, and the held-out rows scored at each.
    check_every: int = 10
    rows_scored: int = 8192

    def batch_rows(self, n_rows: int) -> int:
        return min(self.batch_size or n_rows, n_rows)

    def architecture(self, n_inputs: int, n_targets: int) -> Architecture:
        sizes = (n_inputs, *self.hidden_layer_sizes, self.loss.n_outputs(n_targets))
        return Architecture(sizes, self.activation, self.fit_intercept, n_targets)


def check_settings(
    given: Mapping[str, Any],
    spare_seed: int | None = None,
    automatic: Mapping[str, Any] = WINDOW_DEFAULTS,
) -> Settings:
    """Check parameters. Where `random_state` is None, use the spare seed or a fresh one."""
    given = {**given, **automatic_values(given, automatic)}

    def get(name: str) -> tuple[str, Any]:
        return name, given[name]

    return Settings(
        lags=optional_integer(*get("lags")),
        hidden_layer_sizes=_layer_sizes(given["hidden_layer_sizes"]),
        activation=choice(*get("activation"), ACTIVATIONS),
        fit_intercept=flag(*get("fit_intercept")),
        solver=choice(*get("solver"), SOLVER_STATE),
        momentum=number(*get("momentum"), below=1),
        learning_rate=number(*get("learning_rate"), positive=True),
        batch_size=optional_integer(*get("batch_size")),
        max_steps=integer(*get("max_steps"), least=0),
        loss=LOSSES[choice(*get("loss"), LOSSES)],
        alpha=number(*get("alpha")),
        dropout=number(*get("dropout"), below=1),
        input_noise=number(*get("input_noise")),
        sharpness=number(*get("sharpness")),
        early_stopping=choice(*get("early_stopping"), ("validation", "curvature", None)),
        n_networks=integer(*get("n_networks")),
        linear_skip=flag(*get("linear_skip")),
        scaling=choice(*get("scaling"), ("window", "standard", None)),
        record_curvature=flag(*get("record_curvature")),
        eigenvalue_interval=optional_integer(*get("eigenvalue_interval")),
        device=resolve_device(given["device"]),
        dtype=_dtype(given["dtype"]),
        seed=_seed(given["random_state"], spare_seed),
        verbose=flag(*get("verbose")),
    )


def automatic_values(given: Mapping[str, Any], automatic: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of the parameters that were left as "auto"."""
    asked = [name for name in automatic if isinstance(given[name], str) and given[name] == "auto"]
    return {name: automatic[name] for name in asked}


def fresh_seed() -> int:
    """Draw a seed from the operating system, leaving the global generators alone."""
    return int(np.random.default_rng().integers(2**32))


def _layer_sizes(sizes: Any) -> tuple[int, ...]:
    widths = sizes if isinstance(sizes, list | tuple | np.ndarray) else [sizes]
    return tuple(integer("Each of hidden_layer_sizes", width) for width in widths)


def _dtype(dtype: Any) -> torch.dtype:
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    return _DTYPES[choice("dtype", name, _DTYPES)]


def _seed(random_state: Any, spare_seed: int | None) -> int:
    if random_state is None:
        return fresh_seed() if spare_seed is None else spare_seed
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if not isinstance(random_state, int | np.integer) or random_state < 0:
        reject("random_state", random_state, "None, an integer of at least 0, or a RandomState")
    return int(random_state)
