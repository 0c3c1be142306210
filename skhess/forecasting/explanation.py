"""Split a forecast into the parts that it was made of."""

import numpy as np

from skhess.forecasting.box_cox import BoxCox
from skhess.forecasting.model import ForecastModel, Request
from skhess.forecasting.step_networks import StepNetworks
from skhess.forecasting.step_rows import Rows
from skhess.forecasting.structure import LEVEL, NETWORK, Structure


def step_networks(model: ForecastModel, wanted: str) -> StepNetworks:
    networks = model.members.get("networks")
    if not isinstance(networks, StepNetworks):
        raise ValueError(f'{wanted} needs a model that was fitted with strategy="auto".')
    return networks


def step_inputs(model: ForecastModel, request: Request) -> dict[str, np.ndarray]:
    inputs = step_networks(model, "step_inputs").inputs
    return inputs.columns(inputs.table(*_transformed(model, request)))


def components(model: ForecastModel, request: Request) -> dict[str, np.ndarray]:
    """Return (origins, steps, targets) parts in the data's units, which sum to the forecast.

    Effects add up on the transformed scale. Each part is what its effect adds to those before it,
    from the longest season to the regressors. The network's part is all that the others leave.
    """
    inputs = step_networks(model, "explain").inputs
    box_cox, structure = model.transforms
    assert isinstance(box_cox, BoxCox) and isinstance(structure, Structure)
    history, origins, n_steps = _transformed(model, request)
    steps = np.arange(1, n_steps + 1)
    parts = {
        name: part[origins.rows_at(steps)] for name, part in structure.components(history).items()
    }
    seasons = [
        name for name, (n, _) in structure.timeline(history).phases.items() if n in model.seasons
    ]
    _add_state(
        parts,
        inputs.table(history, origins, n_steps),
        dict(zip(seasons, model.seasons, strict=True)),
    )

    numbers, total, found = history.numbers[origins.series, None], parts[LEVEL], {}
    before = found[LEVEL] = box_cox.backward(total, numbers)
    for name in [*seasons[::-1], *(name for name in parts if name not in (LEVEL, *seasons))]:
        total = total + parts[name]
        after = box_cox.backward(total, numbers)
        found[name], before = after - before, after
    parts = {name: found[name] for name in parts}
    return parts | {NETWORK: model.predict(*request).point - np.sum(list(parts.values()), axis=0)}


def _add_state(parts: dict[str, np.ndarray], rows: Rows, seasons: dict[str, float]) -> None:
    """Add the baseline: its profiles to their seasons, and the rest to the level."""
    shape, level = parts[LEVEL].shape, rows.baseline
    for column, profile in rows.changes.items():
        if column.startswith("profile "):
            period = int(column.removeprefix("profile "))
            name = min(seasons, key=lambda name: abs(seasons[name] - period))
            parts[name], level = parts[name] + profile.reshape(shape), level - profile
    parts[LEVEL] += level.reshape(shape)


def _transformed(model: ForecastModel, request: Request) -> Request:
    history, origins = request.history.around(request.origins, model.context, request.steps)
    for transform in model.transforms:
        history = transform.apply(history)
    return Request(history, origins, request.steps)
