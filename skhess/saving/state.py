"""How estimators are saved: as dicts, lists and arrays, under a format version.

A saved model names no class but the estimator's own, so that the rest of the package can be
rearranged, and skops need trust nothing else. Changing a name or a field in `_RECORDS` changes
the format: raise FORMAT, and add a step to `migration`.
"""

from dataclasses import fields
from typing import Any

from skhess.curvature.expected_error import Curvature
from skhess.forecasting.attributes import Attributes
from skhess.forecasting.autoregression import Autoregression
from skhess.forecasting.bayes_ridge import Prior
from skhess.forecasting.bounds import Bounds
from skhess.forecasting.box_cox import BoxCox
from skhess.forecasting.categories import CategoryEffects
from skhess.forecasting.combination import Combination
from skhess.forecasting.errors import ErrorDistribution, Volatility
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.quantiles import QuantileDistribution
from skhess.forecasting.regressors import Regressors
from skhess.forecasting.state import Filters
from skhess.forecasting.step_networks import StepInputs, StepNetworks
from skhess.forecasting.structure import Noise, Structure
from skhess.forecasting.untransformed import Untransformed
from skhess.forecasting.window_member import WindowMember
from skhess.regressor.predictor import Predictor
from skhess.regressor.scaling import Scaler
from skhess.saving import labels, migration
from skhess.series.calendar import Calendar
from skhess.series.columns import Encoding
from skhess.series.history import History, Schema
from skhess.series.holidays import Holidays
from skhess.series.libraries import Library
from skhess.series.opening_hours import OpeningHours

FORMAT = 2

_RECORDS = {
    kind.__name__: kind
    for kind in (
        Attributes,
        CategoryEffects,
        Autoregression,
        Holidays,
        Library,
        OpeningHours,
        Bounds,
        BoxCox,
        Calendar,
        Filters,
        Noise,
        Prior,
        QuantileDistribution,
        Regressors,
        StepInputs,
        StepNetworks,
        Structure,
        Untransformed,
        Combination,
        Curvature,
        Encoding,
        ErrorDistribution,
        ForecastModel,
        History,
        Predictor,
        Scaler,
        Schema,
        Volatility,
        WindowMember,
    )
}
_BUILDERS = _RECORDS | labels.BUILDERS
_KIND = "__skhess__"


def saved_state(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "attributes": _encode(attributes)}


def restore(estimator: Any, state: dict[str, Any]) -> None:
    """Give an empty estimator the attributes of a saved state."""
    if state["format"] > FORMAT:
        raise ValueError(
            f"This model was saved in format {state['format']}, but this version of skhess "
            f"reads formats up to {FORMAT}. Upgrade skhess."
        )
    older = migration.BUILDERS_OF_FORMAT_1 if state["format"] == 1 else {}
    vars(estimator).update(_decode(state["attributes"], _BUILDERS | older))
    if state["format"] == 1:
        migration.from_format_1(estimator)


def _encode(value: Any) -> Any:
    if type(value) is dict:
        return {key: _encode(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_encode, value))
    if type(value) in _RECORDS.values():
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return {_KIND: type(value).__name__, **_encode(parts)}
    described = labels.describe(value)
    return value if described is None else {_KIND: described[0], **_encode(described[1])}


def _decode(value: Any, builders: dict[str, Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_decode(item, builders) for item in value)
    if type(value) is not dict:
        return value
    parts = {key: _decode(item, builders) for key, item in value.items()}
    return builders[parts.pop(_KIND)](**parts) if _KIND in parts else parts
