"""Bring the state of an earlier format up to the present one."""

import copy
from typing import Any

import numpy as np

from skhess.curvature.expected_error import Curvature
from skhess.forecasting.autoregression import Autoregression
from skhess.forecasting.bounds import Bounds
from skhess.forecasting.combination import Combination
from skhess.forecasting.errors import ErrorDistribution
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.parts import Member
from skhess.forecasting.window_member import WindowMember


def _curvature_of_format_1(**terms: Any) -> Curvature:
    """Keep the expected error that the fit had, by the formula of its release."""
    complexity = 4 * terms["inputs_per_row"] + terms["roughness"] + terms["flatness"] / 2
    expected = terms["train_error"] + terms["noise_variance"] * complexity
    return Curvature(**terms, drift_error=0.0, expected_error=expected)


#: The records of format 1 that have changed. Those that no longer exist are read as plain dicts.
BUILDERS_OF_FORMAT_1 = {
    "Curvature": _curvature_of_format_1,
    **dict.fromkeys(["Outlook", "LocalModels", "ErrorModel"], dict),
}


def from_format_1(estimator: Any) -> None:
    """Rebuild, in place, an estimator whose attributes are those of format 1."""
    attributes = vars(estimator)
    if "linear_skip" in attributes:  # an MLPForecaster, which goes on forecasting as it did
        attributes |= {"strategy": "recursive", "seasons": "auto", "power": "auto"}
        attributes |= {"bounds": None, "holidays": None, "sharpness": 0.0, "n_jobs": None}
        attributes["eigenvalue_interval"] = None
    outlook = attributes.pop("_outlook", None)
    if outlook is None:
        return
    tail, season, horizon = outlook["tail"], outlook["season"], outlook["horizon"]
    regressor = attributes.get("regressor_")
    if regressor is None:  # all but the sktime adapter were their own regressors
        regressor = copy.copy(estimator)
    else:
        attributes |= {"_history": tail, "_last_cutoff": attributes["_cutoff"]}

    local = outlook["local"]
    only_targets = tail.values.shape[1] == tail.n_targets
    also_recursive = local is not None and only_targets and horizon > 1
    members: dict[str, Member] = {
        "windows": WindowMember(regressor, outlook["lags"], horizon, season, also_recursive)
    }
    combination = Combination.fixed(1)
    if local is not None:
        local["level_range"] = np.moveaxis(local["level_range"], 0, -1)
        members["autoregression"] = Autoregression(**local, robust=False)
        combination = Combination.fixed(1 - outlook["local_weight"], outlook["local_weight"])
    errors = outlook["errors"] or dict.fromkeys(["volatility", "sizes", "shape"])
    distribution = ErrorDistribution(season, **errors)
    seasons: list[float] = [season] if season > 1 else []
    estimator._forecast_model = ForecastModel(
        tail, [], members, combination, distribution, horizon, seasons, Bounds()
    )
