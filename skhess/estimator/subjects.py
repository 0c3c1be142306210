"""Find, inside any model that has curvature, the networks and the rows as they see them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from skhess.curvature.objective import LossFunction, Objective
from skhess.estimator.forecast import for_history
from skhess.estimator.tabular import check_rows, check_targets
from skhess.estimator.unwrapping import Inner, final_estimator, unwrap
from skhess.forecaster import MLPForecaster
from skhess.forecasting.step_networks import StepNetworks
from skhess.forecasting.step_training import step_table
from skhess.network.hardware import resolve_device
from skhess.regressor.export import sequential
from skhess.regressor.predictor import Predictor
from skhess.regressor.sensitivity import weight_objective
from skhess.series.libraries import column_names
from skhess.series.windows import cut_windows


class Networks(NamedTuple):
    """A forecaster's networks, with rows in the data's own units."""

    predictor: Predictor
    X: np.ndarray
    y: np.ndarray
    device: torch.device

    def objective(self, numbers: range | None = None) -> Objective:
        """Return the loss of the mean of these networks, in standardised units."""
        return weight_objective(*self, numbers or range(len(self.predictor.layers[0])))


class Subject(NamedTuple):
    """What to measure, and the names of its inputs where they have any."""

    model: Networks | Objective
    names: list[str] | None


def find_subjects(
    model: Any, X: Any, y: Any, exog: Any, past_exog: Any, loss: LossFunction | None
) -> list[Subject]:
    """Return one subject, or several if a search averages its best."""
    if loss is not None and not callable(loss):
        raise TypeError(f"loss must be a function of (outputs, targets); got {loss!r}.")
    if y is None and not isinstance(X, DataLoader):
        return _of_series(model, X, exog, past_exog, loss)
    if exog is not None or past_exog is not None:
        raise ValueError(
            "exog and past_exog go with a series. Rows of X hold their own regressors."
        )
    return [_of_rows(inner, loss) for inner in unwrap(model, X, y)]


def _of_series(
    model: Any, y: Any, exog: Any, past_exog: Any, loss: LossFunction | None
) -> list[Subject]:
    if not hasattr(model, "_forecast_model"):
        raise ValueError("Pass y, the targets of X. Only a model from fit_series takes a series.")
    _require_own_loss(loss)
    moved, history = for_history(model._forecast_model, y, exog, past_exog, whole=True)
    networks, windows = moved.members.get("networks"), moved.window_member
    if not isinstance(networks, StepNetworks):
        assert windows is not None
        cut = cut_windows(
            history, windows.lags, windows.horizon, season=windows.season, pad=history.is_panel
        )
        return [_of_rows(inner, None) for inner in unwrap(windows.regressor, *cut.frames())]
    for transform in moved.transforms:
        history = transform.apply(history)
    columns, errors = step_table(networks.inputs, history, moved.horizon)
    X, predictor = np.array(list(columns.values())).T, networks.predictor.first_outputs(1)
    device = resolve_device(final_estimator(model).device)
    return [Subject(Networks(predictor, X, errors[:, None], device), list(columns))]


def _of_rows(inner: Inner, loss: LossFunction | None) -> Subject:
    model, X, y = inner.model, inner.X, inner.y
    names = None if torch.is_tensor(X) else column_names(X)
    if isinstance(model, MLPForecaster):
        _require_own_loss(loss)
        predictor, values = model._window_predictor(), check_rows(model, X)
        y = check_targets(y, (len(values), predictor.layers[-1].shape[-1]))
        names = names or [f"x{k}" for k in range(values.shape[1])]
        names = names if predictor.columns is None else [names[k] for k in predictor.columns]
        return Subject(Networks(predictor, values, y, resolve_device(model.device)), names)
    module = getattr(model, "module_", model)
    if hasattr(model, "coefs_") and getattr(model, "out_activation_", None) == "identity":
        layers = [np.vstack(pair) for pair in zip(model.coefs_, model.intercepts_, strict=True)]
        module, X = sequential(layers, model.activation, bias=True), check_rows(model, X)
    elif loss is None and hasattr(model, "criterion_"):
        loss = _skorch_loss(model)
    if not isinstance(module, nn.Module):
        raise TypeError(
            "Curvature needs a torch module, or a fitted MLPForecaster, MLPRegressor or skorch "
            f"net; got {type(model).__name__}. Fit it first, if it is one of these."
        )
    return Subject(Objective.of(module, X, y, loss), names)


def _skorch_loss(net: Any) -> LossFunction | None:
    """A net may do more than call its criterion: a classifier takes the log of its outputs."""
    if type(net.criterion_) is nn.MSELoss and net.criterion_.reduction == "mean":
        return None
    return net.get_loss


def _require_own_loss(loss: LossFunction | None) -> None:
    if loss is not None:
        raise ValueError(
            "A forecaster's curvature is that of its squared error, in standardised units. For "
            "another loss, pass the module from model.to_torch()."
        )
