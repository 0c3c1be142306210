"""The package's forecasting as a native sktime forecaster."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from skhess._utils.arguments import optional_integer
from skhess.estimator.series_fitting import fit_histories
from skhess.forecaster import MLPForecaster
from skhess.forecasting.prediction import Request
from skhess.saving.state import restore, saved_state
from skhess.series.calendar import OFF_CALENDAR, Calendar
from skhess.series.history import History
from skhess.series.indexing import Places, locate
from skhess.series.reading import extend_history, read_history
from skhess.series.windows import usable_rows

try:
    from sktime.forecasting.base import BaseForecaster, ForecastingHorizon
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'skhess.sktime needs sktime. Install it with: pip install sktime (the "sktime" extra).'
    ) from error

_FRAMES = ["pd.DataFrame", "pd-multiindex", "pd_multiindex_hier"]


class SktimeMLPForecaster(BaseForecaster):
    """Forecast in sktime with an :class:`~skhess.MLPForecaster`, or with a search over one.

    A panel is fitted as a whole, and the columns of a frame jointly. In-sample predictions are one
    step ahead, and NaN until there are values to predict from. ``update`` moves the origin to
    the end of the values given, which replace any known ones. It refits only
    after ``set_config(remember_data=True)``.

    Parameters
    ----------
    regressor : estimator, optional
        An ``MLPForecaster`` (the default), a search or any regressor on windows.
    horizon : int, optional
        The steps to train for, as in :meth:`MLPForecaster.fit_series`.
    random_state : int, optional
        Replaces every ``random_state`` of the regressor.

    Attributes
    ----------
    regressor_ : estimator
        The fitted copy of `regressor`.

    Examples
    --------
    >>> from skhess.datasets import load_sea_temperatures
    >>> from skhess.sktime import SktimeMLPForecaster
    >>> forecaster = SktimeMLPForecaster(random_state=0).fit(load_sea_temperatures().to_period())
    >>> forecaster.predict(fh=[1, 12]).index.astype(str).tolist()
    ['2011-01', '2011-12']
    """

    _tags = {
        "authors": "skhess developers",
        "maintainers": "skhess developers",
        "y_inner_mtype": _FRAMES,
        "X_inner_mtype": _FRAMES,
        "capability:multivariate": True,
        "capability:exogenous": True,
        "capability:insample": True,
        "capability:pred_int": True,
        "capability:pred_int:insample": False,
        "capability:missing_values": True,
        "capability:non_contiguous_X": False,
        "capability:update": True,
        "capability:random_state": True,
        "property:randomness": "derandomized",
        "requires-fh-in-fit": False,
    }

    def __init__(
        self, regressor: Any = None, horizon: int | None = None, random_state: int | None = None
    ) -> None:
        self.regressor = regressor
        self.horizon = horizon
        self.random_state = random_state
        super().__init__()

    _fh: Any

    def _fit(self, y: pd.DataFrame, X: pd.DataFrame | None, fh: ForecastingHorizon) -> None:
        self._history, self._last_cutoff = read_history(y, X), self.cutoff
        self._fit_to(self._history)

    def _fit_to(self, history: History) -> None:
        regressor = MLPForecaster() if self.regressor is None else clone(self.regressor)
        if self.random_state is not None:
            seeds = [name for name in regressor.get_params() if name.endswith("random_state")]
            regressor.set_params(**dict.fromkeys(seeds, self.random_state))
        [fit] = fit_histories(regressor, [history], optional_integer("horizon", self.horizon))
        self.regressor_, self._forecast_model = fit
        self._in_sample = self._predict_in_sample(history.firsts.min())

    def _update(
        self, y: pd.DataFrame, X: pd.DataFrame | None = None, update_params: bool = True
    ) -> None:
        remembers = self.get_config()["remember_data"]
        X = getattr(self, "_X", None) if remembers else X
        try:
            history = extend_history(self._history, y, self._if_used(X), None, revise=True)
        except ValueError:
            self._set_cutoff(self._last_cutoff)  # sktime has already moved it
            raise
        # As in sktime, each series' origin goes to the end of what is given, also backwards.
        given, tail = locate(y.index, history.schema, "y"), self._forecast_model.tail
        ends = np.append(tail.ends, history.ends[len(tail.ends) :])
        ends[given.numbers] = given.ends(len(ends))[given.numbers]
        known = history.between(history.firsts, ends)
        self._history, self._last_cutoff = history, self.cutoff
        if update_params and remembers:
            self._fit_to(known)
            return
        self._forecast_model = self._forecast_model.extended_to(known)
        new_keys, new_values = self._predict_in_sample(given.positions.min())
        keys, newest = np.unique(np.append(new_keys, self._in_sample[0]), return_index=True)
        self._in_sample = keys, np.vstack([new_values, self._in_sample[1]])[newest]

    def _predict(self, fh: ForecastingHorizon, X: pd.DataFrame | None = None) -> pd.DataFrame:
        steps, places = self._locate(fh)
        values = np.full((*steps.shape, len(self._forecast_model.tail.schema.targets)), np.nan)
        if steps.max() > 0:
            paths = self._forecast_model.point(self._request(steps.max(), X))
            values = np.take_along_axis(paths, np.maximum(steps - 1, 0)[..., None], 1)
        values = values.reshape(steps.size, -1)
        if (past := steps.ravel() <= 0).any():
            keys, fits = self._in_sample
            rows = pd.Index(keys).get_indexer(places.keys()[past])
            values[past] = np.where(rows[:, None] >= 0, fits[rows], np.nan)
        return self._frame(values, places, self._forecast_model.tail.schema.targets)

    def _predict_quantiles(
        self, fh: ForecastingHorizon, X: pd.DataFrame | None, alpha: list[float]
    ) -> pd.DataFrame:
        steps, places = self._locate(fh)
        if steps.min() <= 0:
            raise NotImplementedError("Intervals are for steps after the end of every series.")
        quantiles = self._forecast_model.quantiles(self._request(steps.max(), X), np.array(alpha))
        values = np.take_along_axis(quantiles, steps[..., None, None] - 1, 1)
        return self._frame(
            values, places, pd.MultiIndex.from_product([self._get_varnames(), alpha])
        )

    def _request(self, steps: int, X: Any) -> Request:
        """Forecast every series, as sktime expects, ended or not."""
        model = self._forecast_model
        return model.request(steps, self._if_used(X), model.tail.schema.ids)

    def _locate(self, fh: ForecastingHorizon) -> tuple[np.ndarray, Places]:
        """Return the (series, horizon) steps from each series' last value, and their places."""
        tail = self._forecast_model.tail
        lasts = tail.ends[:, None] - 1
        if fh.is_relative and fh.to_pandas().dtype.kind == "i":
            positions = lasts + _as_steps(fh.to_numpy(), tail.schema.calendar)
        else:
            wanted = tail.schema.calendar.positions(fh.to_absolute_index(self.cutoff), "fh")
            if wanted.min() == OFF_CALENDAR:
                raise ValueError(f"fh holds times that are not steps of the series: {fh}.")
            positions = np.broadcast_to(wanted, (len(lasts), len(fh)))
        return positions - lasts, Places(np.repeat(tail.numbers, len(fh)), positions.ravel())

    def _frame(self, values: np.ndarray, places: Places, columns: Any) -> pd.DataFrame:
        index = self._forecast_model.tail.schema.index(*places)
        return pd.DataFrame(values.reshape(len(index), -1), index, columns)

    def _if_used(self, X: pd.DataFrame | None) -> pd.DataFrame | None:
        return X if self._forecast_model.tail.schema.exog.categories else None

    def _predict_in_sample(self, first: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys of the places from `first` that can be forecast, and their forecasts."""
        model = self._forecast_model
        history = self._history.between(self._history.firsts, model.tail.ends)
        rolled = None if model.transforms else model.window_member
        lags = 1 if rolled is None else rolled.lags
        rows = usable_rows(history, lags, horizon=0, pad=history.is_panel)
        if rolled is None:  # the state skips blanks, so any earlier value will do
            rows = np.setdiff1d(np.arange(len(history.values)), history.starts)
        origins = history.origins(rows)
        origins = origins.take(history.positions(origins) >= first)
        values = np.empty((0, history.n_targets))
        if len(origins.rows):
            values = model.point(Request(history, origins, 1))[:, 0]
        return Places(history.numbers[origins.series], history.positions(origins)).keys(), values

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(vars(self))
        if (fh := self._fh) is not None:  # saved in parts, since skops cannot save one whole
            attributes["_fh"] = (fh.to_pandas(), fh.is_relative, fh.freq)
        return saved_state(attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        restore(self, state)
        if self._fh is not None:
            self._fh = ForecastingHorizon(*self._fh)

    @classmethod
    def get_test_params(cls, parameter_set: str = "default") -> list[dict[str, Any]]:
        """Return quick settings for sktime's conformance tests."""
        small = MLPForecaster(hidden_layer_sizes=(4,), max_steps=10, n_networks=2)
        rolled = clone(small).set_params(lags=2, strategy="recursive")
        return [
            {"regressor": small, "random_state": 0},
            {"regressor": rolled, "horizon": 2, "random_state": 0},
        ]


def _as_steps(ahead: np.ndarray, calendar: Calendar) -> np.ndarray:
    """On an index of integers, sktime adds a relative horizon to the labels themselves."""
    if calendar.is_dated:
        return ahead
    if (ahead % calendar.step).any():
        raise ValueError(
            f"The index goes in steps of {calendar.step}, and sktime adds fh to its labels. Give "
            f"multiples of {calendar.step} as fh, or use reset_index(drop=True)."
        )
    return ahead // calendar.step
