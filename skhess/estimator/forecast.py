"""Forecast with any regressor that was fitted on windows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skhess.estimator.results import point_forecast
from skhess.estimator.series_fitting import options_of
from skhess.estimator.unwrapping import final_estimator
from skhess.forecasting.bounds import Bounds
from skhess.forecasting.decomposition import LATEST_ROWS
from skhess.forecasting.envelope import fit_envelope
from skhess.forecasting.model import ForecastModel
from skhess.forecasting.options import UNBOUNDED, Options, check_bounds
from skhess.forecasting.parts import SeriesChange
from skhess.forecasting.recursive import rolled_model
from skhess.forecasting.window_member import WindowMember, feature_names, first_step, predictor_for
from skhess.series.columns import Encoding, as_frame
from skhess.series.history import History, Origins
from skhess.series.matching import (
    match_series,
    read_as_fitted,
    require_same_steps,
    with_known_regressors,
)
from skhess.series.reading import read_history
from skhess.series.seasons import find_seasons
from skhess.series.spec import WindowSpec
from skhess.series.tables import as_indexed, as_table_was, read_table_again

_WINDOWS_CHECKED = 50
_NO_NAMES = (
    "The model was fitted on columns with no names, and they are not just the lags of history, so "
    "they cannot be rebuilt. Keep the names: fit it on the DataFrame from make_windows."
)


def forecast(
    model: Any,
    history: Any,
    steps: int,
    exog: Any = None,
    *,
    past_exog: Any = None,
    bounds: Any = "auto",
) -> pd.Series | pd.DataFrame:
    """Continue a series with any regressor, pipeline or search fitted on its windows.

    Windows are rolled through the model's outermost ``predict``, so its scalers and target
    transforms apply. A model from ``fit_series`` forecasts as its own ``forecast`` would from
    the end of `history`.

    Parameters
    ----------
    model : fitted regressor
        Fitted on the table from :func:`make_windows`, or by ``fit_series``.
    history : Series, DataFrame or array-like
        The series to continue, in its own units. Only its end is used.
    steps : int
        How far ahead.
    exog : Series, DataFrame or array-like, optional
        The known regressors at those steps, if the model has any. For a model from ``fit_series``,
        they must also cover the part of `history` that it has not been given.
    past_exog : Series, DataFrame or array-like, optional
        The past regressors over `history`, if the model has any.
    bounds : (low, high), None or "auto", default="auto"
        Limits of the forecast. "auto" takes the model's own or, if it has none, a floor of zero
        for a series that was never negative.

    Returns
    -------
    Series or DataFrame
        Indexed as `history` would go on.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skhess import forecast, make_windows
    >>> squares = [n**2 for n in range(10)]
    >>> model = LinearRegression().fit(*make_windows(squares, lags=2))
    >>> forecast(model, squares, steps=2).round().to_dict()
    {10: 100.0, 11: 121.0}
    """
    check_is_fitted(model)
    asked = check_bounds(bounds)
    if hasattr(model, "_forecast_model"):
        moved, _ = for_history(model._forecast_model, history, exog, past_exog, whole=False)
        if asked is not None:
            moved = replace(moved, bounds=Bounds(*asked))
        return point_forecast(moved, moved.request(steps, exog))
    options = options_of(model)
    if asked is not None:
        options = replace(options, bounds=asked)
    rolled = _around(model, history, exog, past_exog, options)
    return point_forecast(rolled, rolled.request(steps, exog))


def for_history(
    model: ForecastModel, y: Any, exog: Any, past_exog: Any, *, whole: bool
) -> tuple[ForecastModel, History]:
    """Return a fitted model at the end of another history, and that history.

    Unless the `whole` of it is wanted, it is cut to what the model reads.
    """
    schema = model.tail.schema
    targets, known = list(map(str, schema.targets)), None
    if (table := read_table_again(y, schema, "history")) is not None:
        y = table[schema.targets]
        past_exog = table if past_exog is None and schema.past_exog.categories else past_exog
        known = table if set(schema.exog.categories) <= set(map(str, table)) else None
    history = read_as_fitted(y, past_exog, targets, schema.past_exog, schema.exog)
    if table is not None:
        history = as_table_was(history, table, schema)
    history, sources = match_series(history, model.tail)
    if model.transforms:
        require_same_steps(history, model.tail)
        history = history.tail(np.where(whole | (sources < 0), LATEST_ROWS, model.context))
    elif model.window_member is not None:
        _require_window(history, model.window_member.lags)
    if model.transforms or whole:
        history = with_known_regressors(
            history, [known, as_indexed(exog, schema)], model.tail, sources
        )
    return model.for_series(SeriesChange.of(history, sources)).moved_to(history), history


def _around(regressor: Any, y: Any, exog: Any, past_exog: Any, options: Options) -> ForecastModel:
    """Return the model that rolls a regressor fitted on windows."""
    names = feature_names(regressor)
    if names is None:
        history, lags = _read_by_position(regressor, y, exog, past_exog)
    else:
        history, lags = _read_by_name(WindowSpec.parse(names), y, exog, past_exog)
    _require_window(history, lags)
    if names is None:
        _require_plausible(regressor, history, lags)
    elif history.n_targets > 1:
        _require_joint(regressor, history)
    horizon = _horizon(regressor, names, history, lags)
    needs_season = history.is_panel or (exog is not None and horizon > 1)
    seasons = find_seasons(history) if needs_season else []
    envelope = None if options.bounds == UNBOUNDED else fit_envelope(history)
    member = WindowMember(regressor, lags, horizon, min(seasons, default=1), False, envelope)
    return rolled_model(member, history, list(seasons), options)


def _require_window(history: History, lags: int) -> None:
    if history.lengths.max() < lags and not history.is_panel:
        raise ValueError(
            f"The model reads {lags} lags, but history has {history.lengths.max()} rows. Give more."
        )


def _require_plausible(regressor: Any, history: History, lags: int) -> None:
    """Refuse a model that, fed lags alone, leaves the series at once: some column was no lag."""
    rows = np.arange(len(history.values))[-_WINDOWS_CHECKED:] + 1
    origins = Origins(history.origins(rows - 1).series, rows)
    windows = history.before(history.targets, origins, lags)
    found = predictor_for(regressor)(windows.reshape(len(rows), -1)).reshape(len(rows), -1)
    jump = np.median(np.abs(found[:, : history.n_targets] - windows[..., -1]), axis=0)
    usual = history.targets.std(0) + 0.01 * np.abs(history.targets).mean(0)
    if ((jump > 5 * usual) & (usual > 0)).any():
        raise ValueError(_NO_NAMES)


def _require_joint(regressor: Any, history: History) -> None:
    """A lone target is always called y, so names cannot tell what follows a y from a regressor."""
    first, *others = map(str, history.schema.targets)
    predictor = getattr(final_estimator(regressor), "_predictor", None)
    if first == "y" and (predictor is None or predictor.scaler.n_windows != history.n_targets):
        raise ValueError(
            f"The model may read {others} as past regressors of y. If so, pass y alone as history "
            "and them as past_exog=. If it forecasts them all, rename y and refit."
        )


def _read_by_position(regressor: Any, y: Any, exog: Any, past_exog: Any) -> tuple[History, int]:
    history = read_history(y)
    lags, rest = divmod(first_step(regressor).n_features_in_, history.n_targets)
    predictor = getattr(final_estimator(regressor), "_predictor", None)
    only_lags = not rest and (predictor is None or predictor.has_lags)
    if not only_lags or exog is not None or past_exog is not None:
        raise ValueError(_NO_NAMES)
    return history, lags


def _read_by_name(spec: WindowSpec, y: Any, exog: Any, past_exog: Any) -> tuple[History, int]:
    """Read the data with the series, regressors and categories that the column names tell of."""
    if not spec.series:
        raise ValueError(
            f"The model's columns, {spec.columns[:3]}..., are not those of make_windows."
        )

    def encoding(features: list[str], given: Any) -> Encoding:
        columns = [] if given is None else list(map(str, as_frame(given, "exog").columns))
        return Encoding(spec.categories(features, columns))

    lagged, n_targets = list(spec.series), as_frame(y, "history").shape[1]
    past, known = encoding(lagged[n_targets:], past_exog), encoding(spec.known_features, exog)
    return read_as_fitted(y, past_exog, lagged[:n_targets], past, known), spec.lags


def _horizon(regressor: Any, names: list[str] | None, history: History, lags: int) -> int:
    """Return the steps that the model predicts at once, and check that its columns can be made."""
    lagged = history.before(history.lagged, history.latest.take(slice(1)), lags).reshape(1, -1)
    if names is not None and history.schema.exog.width:
        horizon, rest = divmod(len(names) - lagged.size, history.schema.exog.width)
    elif names is not None and names != history.window_spec(lags, 1).columns:
        horizon, rest = 1, 1
    else:
        horizon, rest = divmod(predictor_for(regressor)(lagged).size, history.n_targets)
    if rest or (names is not None and names != history.window_spec(lags, horizon).columns):
        raise ValueError(
            "The model's columns or outputs are not those that make_windows gives for this "
            "history. Fit it on the table from make_windows, as it comes."
        )
    return horizon
