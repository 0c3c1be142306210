"""Split a forecast into the parts that it was made of."""

from functools import partial

import numpy as np

from skhess.forecasting.box_cox import BoxCox
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.prediction import Prediction, Request
from skhess.forecasting.step_networks import StepInputs, StepNetworks
from skhess.forecasting.step_rows import Rows
from skhess.forecasting.structure import LEVEL, NETWORK, Structure


def step_networks(model: ForecastModel, wanted: str) -> StepNetworks:
    networks = model.members.get("networks")
    if not isinstance(networks, StepNetworks):
        raise ValueError(f'{wanted} needs a model that was fitted with strategy="auto".')
    return networks


def step_inputs(model: ForecastModel, request: Request) -> dict[str, np.ndarray]:
    inputs = step_networks(model, "step_inputs").inputs
    return inputs.columns(inputs.table(*model.predict(request).request))


def components(model: ForecastModel, request: Request) -> tuple[np.ndarray, list[str]]:
    """Return (origins, steps, targets, parts) that sum to the forecast, and the parts' names."""
    inputs, structure = step_networks(model, "explain").inputs, model.transforms[1]
    assert isinstance(structure, Structure)
    names = [*structure.effect_names(request.history), NETWORK]
    return model.read(request, partial(_split, inputs)), names


def _split(inputs: StepInputs, prediction: Prediction) -> np.ndarray:
    """Effects add up on the transformed scale. Each part is what its effect adds to those before
    it, from the longest season to the regressors. The network's is all that the others leave."""
    box_cox, structure = prediction.transforms
    assert isinstance(box_cox, BoxCox) and isinstance(structure, Structure)
    history, origins, n_steps = prediction.request
    rows, seasons = origins.rows_at(np.arange(1, n_steps + 1)), structure.season_names(history)
    effects = {name: effect[rows] for name, effect in structure.components(history).items()}
    _add_state(effects, inputs.table(history, origins, n_steps), seasons, inputs.filters.periods)

    numbers, total = history.numbers[origins.series, None], effects[LEVEL]
    before = box_cox.backward(total, numbers)
    parts = {LEVEL: before}
    for name in [*reversed(seasons), *(name for name in effects if name not in (LEVEL, *seasons))]:
        total = total + effects[name]
        after = box_cox.backward(total, numbers)
        parts[name], before = after - before, after
    return np.stack([*(parts[name] for name in effects), prediction.point() - before], axis=-1)


def _add_state(
    effects: dict[str, np.ndarray], rows: Rows, seasons: dict[str, float], periods: list[int]
) -> None:
    """Add the baseline: its profiles to their seasons, and the rest to the level."""
    shape, level = effects[LEVEL].shape, rows.baseline
    for period in periods:
        name = min(seasons, key=lambda name: abs(seasons[name] - period))
        effects[name] += rows.profile(period).reshape(shape)
        level = level - rows.profile(period)
    effects[LEVEL] += level.reshape(shape)
