"""Forecast with any regressor that was fitted on windows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skhess.series.columns import Encoding, as_frame
from skhess.series.history import History
from skhess.series.lags import find_seasons
from skhess.series.outlook import Outlook
from skhess.series.reading import read_history
from skhess.series.rolling import Predict
from skhess.series.windows import STEP_NAME, column_names
from skhess.series_fitting import predictor_for
from skhess.table.structure import LAG_NAME, named_series


def forecast(
    model: Any, history: Any, steps: int, exog: Any = None, *, past_exog: Any = None
) -> pd.Series | pd.DataFrame:
    """Continue a series with any regressor, pipeline or search fitted on its windows.

    Windows are rolled through the model's outermost ``predict``, so its scalers and target
    transforms apply.

    Parameters
    ----------
    model : fitted regressor
        Fitted on the table from :func:`make_windows`.
    history : Series, DataFrame or array-like
        The series to continue, in its own units. Only its end is used.
    steps : int
        How far ahead.
    exog : Series, DataFrame or array-like, optional
        The known regressors at those steps, if the windows had any.
    past_exog : Series, DataFrame or array-like, optional
        The past regressors over `history`, if the windows had any.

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
    if hasattr(model, "feature_names_in_"):
        checked, lags = _read_by_name(list(model.feature_names_in_), history, exog, past_exog)
    else:
        checked, lags = _read_by_position(model, history, exog, past_exog)
    if checked.lengths.max() < lags and not checked.is_panel:
        raise ValueError(
            f"The model reads {lags} lags, but history has {checked.lengths.max()} rows. Give more."
        )
    predict = predictor_for(model)
    horizon = _horizon(model, predict, checked, lags)
    needs_season = checked.is_panel or (exog is not None and horizon > 1)
    season = min(find_seasons(checked), default=1) if needs_season else 1
    return Outlook(checked, lags, horizon, season).moved_to(checked).forecast(predict, steps, exog)


def _read_by_position(model: Any, y: Any, exog: Any, past_exog: Any) -> tuple[History, int]:
    history = read_history(y)
    lags, rest = divmod(model.n_features_in_, len(history.schema.targets))
    predictor = getattr(getattr(model, "best_estimator_", model), "_predictor", None)
    only_lags = not rest and (predictor is None or predictor.has_lags)
    if not only_lags or exog is not None or past_exog is not None:
        raise ValueError(
            "The model was fitted on columns with no names, and they are not just the lags of "
            "history, so they cannot be rebuilt. Fit it on the DataFrame from make_windows."
        )
    return history, lags


def _read_by_name(names: list[str], y: Any, exog: Any, past_exog: Any) -> tuple[History, int]:
    """Read the data with the series, regressors and categories that the column names tell of."""
    series = named_series(names)
    if not series:
        raise ValueError(f"The model's columns, {names[:3]}..., are not those of make_windows.")
    lagged, n_targets = list(series), as_frame(y, "history").shape[1]
    if isinstance(y, pd.DataFrame) and n_targets > 1:
        labels = {str(label): label for label in y.columns}
        if set(labels) != set(lagged[:n_targets]):
            raise ValueError(
                f"history has the columns {list(labels)}, but the model reads {lagged}."
            )
        y = y[[labels[name] for name in lagged[:n_targets]]]

    def encoding(features: list[str], given: Any) -> Encoding:
        columns = [] if given is None else list(map(str, as_frame(given, "exog").columns))
        return Encoding.from_features(list(dict.fromkeys(features)), columns)

    known = [STEP_NAME.sub(r"\1", name) for name in names if not LAG_NAME.fullmatch(name)]
    history = read_history(
        y, None, past_exog, past_encoding=encoding(lagged[n_targets:], past_exog)
    )
    schema = replace(history.schema, exog=encoding(known, exog))
    unknown = np.full((len(history.values), len(schema.exog.features)), np.nan)
    values = np.hstack([history.values, unknown]) if known else history.values
    return replace(history, schema=schema, values=values), max(series[lagged[0]])


def _horizon(model: Any, predict: Predict, history: History, lags: int) -> int:
    """Return the steps that the model predicts at once, and check that its columns can be made."""
    schema = history.schema
    names = list(getattr(model, "feature_names_in_", []))
    lagged = history.before(history.lagged, history.latest.take(slice(1)), lags).reshape(1, -1)
    if schema.exog.features:
        horizon, rest = (len(names) - lagged.size) // len(schema.exog.features), 0
    elif names and names != column_names(schema, lags, 1):
        horizon, rest = 1, 1
    else:
        horizon, rest = divmod(predict(lagged).size, len(schema.targets))
    if rest or (names and names != column_names(schema, lags, horizon)):
        raise ValueError(
            "The model's columns or outputs are not those that make_windows gives for this "
            "history. Fit it on the table from make_windows, as it comes."
        )
    return horizon
