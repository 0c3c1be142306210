"""What the package's scikit-learn estimators have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skhess._utils.arguments import central_levels, named_intervals, optional_integer, probabilities
from skhess.estimator.results import named_columns, point_forecast, tidy_table
from skhess.estimator.series_fitting import fit_histories
from skhess.estimator.summary import describe_fit
from skhess.forecasting.box_cox import BoxCox
from skhess.forecasting.explanation import components
from skhess.forecasting.model import ForecastModel
from skhess.saving.state import restore, saved_state
from skhess.series.tables import extend_series, read_series


class BaseForecaster(RegressorMixin, BaseEstimator, ABC):
    """A regressor on windows that can also fit a series, and then forecast it."""

    _forecast_model: ForecastModel

    @abstractmethod
    def predict(self, X: Any) -> np.ndarray: ...

    def fit_series(
        self,
        y: Any,
        *,
        horizon: int | None = None,
        exog: Any = None,
        past_exog: Any = None,
        target: Any = None,
        time: Any = None,
        id: Any = None,
        static: Any = None,
    ) -> Self:
        """Fit series, and keep what forecasting needs.

        Parameters
        ----------
        y : Series, DataFrame, array-like or table
            One series; a frame of series to forecast jointly; a panel, indexed by (series, time);
            or, with `target`, a long table in pandas, polars or Arrow.
        horizon : int, optional
            The steps to train for; by default, chosen from the seasons. Farther steps work too.
            Under ``strategy="recursive"``, the steps to predict at once; by default, 1.
        exog : column names, Series, DataFrame or array-like, optional
            Regressors known in advance. Forecasts need their future values.
        past_exog : column names, Series, DataFrame or array-like, optional
            Regressors known only afterwards. Under ``strategy="recursive"``, forecasts then reach
            at most `horizon` steps.
        target, time : str, optional
            A long table's columns of values and of times. Columns that no argument names are
            ignored.
        id : str or list of str, optional
            The columns that tell its series apart, if it has several.
        static : column names or DataFrame, optional
            Attributes that are constant within each series, such as a brand. A frame is indexed
            by id. Rolled windows do not use them.

        Returns
        -------
        self
            The fitted estimator.
        """
        history = read_series(y, exog, past_exog, target=target, time=time, id=id, static=static)
        [(fitted, model)] = fit_histories(self, [history], optional_integer("horizon", horizon))
        return self._take_fit(fitted, _forecast_model=model)

    def forecast(self, steps: int, exog: Any = None, *, series: Any = None) -> Any:
        """Forecast the mean or, under ``loss="absolute_error"``, the median.

        Parameters
        ----------
        steps : int
            How far ahead.
        exog : Series, DataFrame, table or array-like, optional
            The regressors at those steps, if the fit had any.
        series : id or list of ids, optional
            Which of a panel's series to forecast; by default, all.

        Returns
        -------
        Series or DataFrame
            Indexed as the series would go on; a frame for series forecast jointly. After a long
            table in polars or Arrow, this and the other results have id and time columns instead.
        """
        model = self._fitted_model()
        return point_forecast(model, model.request(steps, exog, series))

    def forecast_interval(
        self, steps: int, coverage: float = 0.9, exog: Any = None, *, series: Any = None
    ) -> Any:
        """Forecast a central interval, calibrated on held-out errors.

        Parameters
        ----------
        steps : int
            How far ahead.
        coverage : float, default=0.9
            The share of values that should fall inside.
        exog : Series, DataFrame, table or array-like, optional
            The regressors at those steps, if the fit had any.
        series : id or list of ids, optional
            Which of a panel's series to forecast; by default, all.

        Returns
        -------
        DataFrame
            The columns ``lower`` and ``upper``, under each series' name if forecast jointly.
        """
        return self._quantiles(steps, exog, series, central_levels(coverage), ["lower", "upper"])

    def forecast_quantiles(
        self,
        steps: int,
        quantiles: Sequence[float] = (0.1, 0.5, 0.9),
        exog: Any = None,
        *,
        series: Any = None,
    ) -> Any:
        """Forecast quantiles, which never cross, calibrated on held-out errors.

        Parameters
        ----------
        steps : int
            How far ahead.
        quantiles : sequence of float, default=(0.1, 0.5, 0.9)
            Levels between 0 and 1.
        exog : Series, DataFrame, table or array-like, optional
            The regressors at those steps, if the fit had any.
        series : id or list of ids, optional
            Which of a panel's series to forecast; by default, all.

        Returns
        -------
        DataFrame
            A column for each level, under each series' name if forecast jointly.
        """
        levels = probabilities("quantiles", quantiles)
        return self._quantiles(steps, exog, series, levels, levels.tolist())

    def forecast_table(
        self,
        steps: int,
        coverage: float | Sequence[float] | None = (0.8, 0.95),
        exog: Any = None,
        *,
        series: Any = None,
    ) -> Any:
        """Return the forecast and its intervals as one table, ready to export.

        Parameters
        ----------
        steps : int
            How far ahead.
        coverage : float, sequence of float or None, default=(0.8, 0.95)
            The share of values that should fall inside each interval.
        exog : Series, DataFrame, table or array-like, optional
            The regressors at those steps, if the fit had any.
        series : id or list of ids, optional
            Which of a panel's series to forecast; by default, all.

        Returns
        -------
        table
            In the library of the fitted data: the id and time columns, ``forecast``, ``lower_80``,
            ``upper_80`` and so on. Series forecast jointly are named in ``target``.
        """
        model, ends = self._fitted_model(), named_intervals(coverage)
        request = model.request(steps, exog, series)
        values = model.point_and_quantiles(request, np.array([*ends.values()]) if ends else None)
        return tidy_table(request, values, ["forecast", *ends])

    def explain(self, steps: int, exog: Any = None, *, series: Any = None) -> Any:
        """Split the forecast into its components, in the units of the data.

        Parameters
        ----------
        steps : int
            How far ahead.
        exog : Series, DataFrame, table or array-like, optional
            The regressors at those steps, if the fit had any.
        series : id or list of ids, optional
            Which of a panel's series to forecast; by default, all.

        Returns
        -------
        DataFrame
            Indexed like the forecast, to which each row sums: ``level``, each season,
            ``special days``, each known regressor, and ``network`` for all the rest.
        """
        model = self._fitted_model()
        request = model.request(steps, exog, series)
        return named_columns(request, *components(model, request))

    def summary(self) -> str:
        """Describe what ``fit_series`` decided.

        Returns
        -------
        str
            Lines to print.
        """
        return describe_fit(self._fitted_model(), self.members_)

    def update(
        self, new_values: Any, exog: Any = None, past_exog: Any = None, *, static: Any = None
    ) -> Self:
        """Move the origin of forecasts to the end of new values, without refitting.

        Parameters
        ----------
        new_values : Series, DataFrame, table, array-like or float
            Later values, or more rows of the long table. Any at times already known replace the
            old ones. A panel may gain new series, which can be forecast at once.
        exog, past_exog : Series, DataFrame or array-like, optional
            The regressors at those times, if the fit had any and the table does not hold them.
        static : DataFrame, optional
            Likewise, the attributes of new series.

        Returns
        -------
        self
            The estimator.
        """
        model = self._fitted_model()
        history = extend_series(model.tail, new_values, exog, past_exog, static)
        self._forecast_model = model.extended_to(history)
        return self

    @property
    def members_(self) -> dict[str, float]:
        """The members that ``fit_series`` combined, each with its mean weight over the horizon."""
        model = self._fitted_model()
        weights = model.combination.at(np.arange(1, model.horizon + 1)).mean((1, 2))
        return dict(zip(model.members, weights.tolist(), strict=True))

    @property
    def seasons_(self) -> list[float]:
        """The periods that ``fit_series`` used, in steps, shortest first."""
        return list(self._fitted_model().seasons)

    @property
    def power_(self) -> float:
        """The power of the Box-Cox transform that ``fit_series`` used; 1 is none."""
        transforms = self._fitted_model().transforms
        return next((each.power for each in transforms if isinstance(each, BoxCox)), 1.0)

    @property
    def bounds_(self) -> tuple[Any, float]:
        """The (low, high) limits of forecasts. Where series differ, low is (series, columns)."""
        model = self._fitted_model()
        lows = model.bounds.at(model.tail, model.tail.latest)[0][:, 0, :, 0]
        return float(lows[0, 0]) if (lows == lows[0, 0]).all() else lows, model.bounds.high

    @property
    def horizon_(self) -> int:
        """The steps that ``fit_series`` trained for."""
        return self._fitted_model().horizon

    @property
    def lags_(self) -> int | None:
        """The lags in the windows that ``fit_series`` made; None if it made none."""
        member = self._fitted_model().window_member
        return None if member is None else member.lags

    def __getstate__(self) -> dict[str, Any]:
        return saved_state(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore(self, state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _fitted_model(self) -> ForecastModel:
        if not hasattr(self, "_forecast_model"):
            raise NotFittedError(
                f"This {type(self).__name__} has no series to continue. Call fit_series first; "
                "or, after fit(X, y), use skhess.forecast(model, history, steps)."
            )
        return self._forecast_model

    def _quantiles(
        self, steps: int, exog: Any, series: Any, levels: np.ndarray, names: list[Any]
    ) -> Any:
        model = self._fitted_model()
        request = model.request(steps, exog, series)
        return named_columns(request, model.quantiles(request, levels), names)

    def _unfitted(self) -> Self:
        """Return an estimator with the very same parameters, to fit in this one's stead."""
        return type(self)(**self.get_params(deep=False))

    def _take_fit(self, fitted: Self, **learned: Any) -> Self:
        """Take over a finished fit in one step, so that a failed one changes nothing."""
        kept = {name: value for name, value in vars(self).items() if not _is_learned(name)}
        taken = {name: value for name, value in vars(fitted).items() if _is_learned(name)}
        self.__dict__ = vars(fitted) | kept | taken | learned
        return self


def _is_learned(name: str) -> bool:
    private = ("_forecast_model", "_predictor", "_history", "_flat_target")
    return name.endswith("_") or name in private
