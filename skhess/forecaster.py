"""The scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted
from torch import nn

from skhess._utils.shortcuts import has_shortcut
from skhess.estimator.base import BaseForecaster
from skhess.estimator.tabular import as_examples, check_rows, check_table
from skhess.forecasting.explanation import step_inputs
from skhess.forecasting.options import Options, check_options
from skhess.forecasting.recursive import HeldOut
from skhess.forecasting.window_member import Predict
from skhess.network.settings import check_settings
from skhess.regressor.ensemble import Fit
from skhess.regressor.examples import Examples
from skhess.regressor.export import ForecasterModule
from skhess.regressor.fitting import fit_models
from skhess.regressor.predictor import Predictor
from skhess.series.spec import WindowSpec
from skhess.series.windows import Windows


class MLPForecaster(BaseForecaster):
    """Forecast with an ensemble of small neural networks.

    ``fit_series(y)`` learns a series' seasons and regressors, and trains networks that forecast
    the quantiles of any step. ``fit(X, y)`` is a plain regressor on windows, for scikit-learn's
    searches. The network of Borovykh, Bohte and Oosterlee (2019) is ``strategy="recursive",
    linear_skip=False, n_networks=1, early_stopping=None, scaling="standard"``.

    Parameters
    ----------
    lags : int, default=None
        Windows hold lags 1 to `lags` of each series, and every other column. With None, ``fit``
        uses all columns and ``fit_series`` chooses. Giving it adds a regressor on such windows to
        the members of ``strategy="auto"``.
    strategy : {"auto", "recursive"}, default="auto"
        How ``fit_series`` forecasts. "auto" is described in :doc:`/guide/model`. "recursive" rolls
        a regressor on windows forward, as the paper does.
    seasons : list of float or "auto", default="auto"
        The periods of the seasons, in steps. "auto" takes them from the calendar and the data.
    power : float or "auto", default="auto"
        The power of the Box-Cox transform: 1 for none, 0 for the logarithm. "auto" chooses by how
        the spread grows with the level. ``strategy="recursive"`` has no transform.
    bounds : (low, high), None or "auto", default="auto"
        Limits of forecasts; either may be None. "auto" puts a floor of zero under a series that
        was never negative, and gives counts whole quantiles.
    holidays : str, dates or mapping, default=None
        A country code for the ``holidays`` package, such as "US" or "CA-QC"; dates; or a mapping
        from dates to names. ``fit_series`` learns their effects, and those of the days around.
    hidden_layer_sizes : tuple of int or "auto", default="auto"
        The width of each hidden layer. "auto" is (100, 100) on windows. For the step networks,
        this and the other "auto" values follow the size of the data: see :doc:`/guide/model`.
    activation : {"relu", "tanh", "logistic", "gelu", "softplus", "identity"}, default="relu"
        The hidden layers' function.
    fit_intercept : bool, default=True
        Whether layers, and the linear skip, have biases.
    solver : {"adam", "sgd", "normalized_sgd"}, default="adam"
        "normalized_sgd" divides each network's gradient by its L2 norm.
    momentum : float, default=0
        Heavy-ball momentum for the two SGD solvers.
    learning_rate : float or "auto", default="auto"
        The constant step size. "auto" is 0.001 on windows.
    batch_size : int, None or "auto", default="auto"
        The rows behind each step; None for all of them. "auto" is 32 on windows.
    max_steps : int or "auto", default="auto"
        The most updates to make. "auto" is 3,000 on windows.
    loss : {"squared_error", "absolute_error"}, default="squared_error"
        Whether forecasts are means or medians, and what networks on windows minimise. The step
        networks minimise a quantile loss. Traces are always those of the squared error.
    alpha : float, default=0
        Adds `alpha` times the sum of squared weights, without biases, to the mean loss.
    dropout : float, default=0
        The chance that training drops a hidden unit.
    input_noise : float, default=0
        The standard deviation of the noise that training adds to standardised inputs.
    sharpness : float, default=0
        The radius of sharpness-aware training, which takes each gradient this far uphill in the
        weights, and so favours flat minima. It doubles the cost of a step; 0 is off.
    early_stopping : {"validation", "curvature", None}, default="validation"
        With "validation", each network holds out another block of consecutive rows, and the
        weights (a moving average) of least held-out loss are kept. "curvature" keeps those of
        least expected error and holds nothing out. None runs `max_steps`.
    n_networks : int, default=5
        The networks to train together and average.
    linear_skip : bool, default=True
        On windows, fit a ridge autoregression first, and the networks to its residual. Also give
        each series an autoregression of its own, under "auto" or on a panel.
    scaling : {"window", "standard", None}, default="window"
        For windows. "window" centres each on its own level, where the data show that y continues
        the lag columns in the same units. Elsewhere it is "standard": one mean and scale for each
        series.
    record_curvature : bool, default=False
        Add the train error, the traces and the expected error to `history_`.
    eigenvalue_interval : int, optional
        Every this many steps, add the weight Hessian's largest eigenvalue to `history_`.
    n_jobs : int, optional
        The workers that share the series of a large panel, in fits and forecasts. They are threads,
        unless you choose another joblib backend, such as Dask.
    device : str or torch.device, default="cpu"
        Where to train and take traces; "auto" picks an accelerator if there is one. Predictions
        are made on the CPU.
    dtype : {"float32", "float64"}, default="float32"
        The precision of training.
    random_state : int, RandomState or None, default=None
        Seeds the weights, batches and noise. Global generators are never used.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    n_steps_ : int
        The step whose weights were kept. With a linear skip, 0 is the linear model alone.
    curvature_ : Curvature
        The train error, traces and expected error of the fit. This, `n_steps_` and `history_`
        describe the networks on windows if there are any, and else the step networks.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    Examples
    --------
    >>> from skhess import MLPForecaster
    >>> from skhess.datasets import load_sea_temperatures
    >>> model = MLPForecaster(random_state=0).fit_series(load_sea_temperatures())
    >>> model.forecast(3).index.strftime("%Y-%m").tolist()
    ['2011-01', '2011-02', '2011-03']
    >>> model.forecast_interval(3, coverage=0.9).columns.tolist()
    ['lower', 'upper']
    """

    def __init__(
        self,
        lags: int | None = None,
        *,
        strategy: str = "auto",
        seasons: Sequence[float] | str = "auto",
        power: float | str = "auto",
        bounds: tuple[float | None, float | None] | str | None = "auto",
        holidays: Any = None,
        hidden_layer_sizes: Sequence[int] | str = "auto",
        activation: str = "relu",
        fit_intercept: bool = True,
        solver: str = "adam",
        momentum: float = 0.0,
        learning_rate: float | str = "auto",
        batch_size: int | str | None = "auto",
        max_steps: int | str = "auto",
        loss: str = "squared_error",
        alpha: float = 0.0,
        dropout: float = 0.0,
        input_noise: float = 0.0,
        sharpness: float = 0.0,
        early_stopping: str | None = "validation",
        n_networks: int = 5,
        linear_skip: bool = True,
        scaling: str | None = "window",
        record_curvature: bool = False,
        eigenvalue_interval: int | None = None,
        n_jobs: int | None = None,
        device: Any = "cpu",
        dtype: Any = "float32",
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.lags = lags
        self.strategy = strategy
        self.seasons = seasons
        self.power = power
        self.bounds = bounds
        self.holidays = holidays
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.momentum = momentum
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.loss = loss
        self.alpha = alpha
        self.dropout = dropout
        self.input_noise = input_noise
        self.sharpness = sharpness
        self.early_stopping = early_stopping
        self.n_networks = n_networks
        self.linear_skip = linear_skip
        self.scaling = scaling
        self.record_curvature = record_curvature
        self.eigenvalue_interval = eigenvalue_interval
        self.n_jobs = n_jobs
        self.device = device
        self.dtype = dtype
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a table of windows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (rows, columns)
            Windows, as from :func:`make_windows`, or any other table.
        y : array-like of shape (rows,) or (rows, outputs)
            Their targets.

        Returns
        -------
        self
            The fitted estimator.
        """
        fitted = self._unfitted()
        values, targets = check_table(fitted, X, y)
        [fit] = self._fit_all([as_examples(X, values, targets)])
        return self._take_fit(fitted._adopt(fit, flat_target=targets.ndim == 1))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets of windows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (rows, columns)
            Windows with the columns of the fit.

        Returns
        -------
        ndarray of shape (rows,) or (rows, outputs)
            Shaped like the y of the fit.
        """
        predictions = self._predict_rows()(check_rows(self, X))
        return predictions[:, 0] if self._flat_target else predictions

    @property
    def history_(self) -> pd.DataFrame:
        """The course of training, as a frame indexed by step.

        ``train_loss``, ``penalty`` (the L2 term) and ``validation_loss`` are in the units that
        the networks train in, and so compare with each other. `record_curvature` adds
        ``train_error`` and ``expected_error``, in the squared units of y, and the traces.
        `eigenvalue_interval` adds ``top_eigenvalue``, which is NaN at other steps.
        """
        check_is_fitted(self)
        return pd.DataFrame(self._history).set_index("step")

    @property
    def scaling_(self) -> str | None:
        """The scaling in use: "window", "standard" or None."""
        check_is_fitted(self)
        return "standard" if self._flat_target is None else self._predictor.scaler.kind

    def to_torch(self) -> nn.Module:
        """Export the regressor on windows or, if there is none, the step networks.

        Returns
        -------
        torch.nn.Module
            Its parameters are copies of the networks' weights, and its ``networks`` is a list of
            ``nn.Sequential``. It scales its own inputs. A regressor maps rows of X to (rows,
            outputs) predictions. Step networks map rows of :meth:`step_inputs` to the median of
            the baseline's error, in units of its usual size.
        """
        check_is_fitted(self)
        return ForecasterModule(
            self._predictor.first_outputs(1) if self._flat_target is None else self._predictor
        )

    def step_inputs(self, steps: int, exog: Any = None) -> pd.DataFrame:
        """Return the rows that the step networks read for a forecast.

        Parameters
        ----------
        steps : int
            How far ahead.
        exog : Series, DataFrame or array-like, optional
            The regressors at those steps, if the fit had any.

        Returns
        -------
        DataFrame
            Indexed like the forecast. Series forecast jointly have a row each, in turn.
        """
        model = self._fitted_model()
        request = model.request(steps, exog)
        index = request.labels().repeat(request.history.n_targets)
        return pd.DataFrame(step_inputs(model, request), index)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_predictor")

    def _window_predictor(self) -> Predictor:
        if not self.__sklearn_is_fitted__():  # check_is_fitted alone costs more than a prediction
            check_is_fitted(self)
        if self._flat_target is None:
            raise ValueError(
                "This model has no regressor on windows, so it takes no X. Call forecast(steps), "
                "skhess.forecast(model, history, steps) or hessian_traces(model, series). For "
                'predict, use fit(X, y), or give lags or strategy="recursive".'
            )
        return self._predictor

    def _predict_rows(self) -> Predict:
        return self._window_predictor().predict

    def _fit_all(self, all_examples: list[Examples]) -> list[Fit]:
        settings = check_settings(vars(self))
        fits = []
        for fit in fit_models([(settings, examples) for examples in all_examples]):
            if isinstance(fit, ValueError):
                raise fit
            fits.append(fit)
        return fits

    def _forecast_options(self) -> Options:
        options = check_options(vars(self))
        # A subclass's own fit or predict defines a regressor on windows, which must be the model.
        plain = has_shortcut(self, "fit", "_fit_windows") and has_shortcut(
            self, "predict", "_predict_rows"
        )
        return options if plain else replace(options, recursive=True)

    def _with_step_networks(self, fit: Fit) -> Self:
        """Return a copy that reports on these networks, and has no regressor on windows."""
        return self._unfitted()._adopt(fit, flat_target=None)

    def _fit_windows(self, all_windows: list[Windows]) -> list[tuple[Self, list[HeldOut]]]:
        """Fit a copy to each set of windows, none of which is ever laid out whole."""
        fits = self._fit_all([Examples(each.take, each.times, each.spec) for each in all_windows])
        results: list[tuple[Self, list[HeldOut]]] = []
        for windows, fit in zip(all_windows, fits, strict=True):
            held_out: list[HeldOut] = [
                (block, self._copy_with(replace(fit, predictor=network), windows.spec))
                for block, network in fit.held_out
            ]
            results.append((self._copy_with(fit, windows.spec), held_out))
        return results

    def _copy_with(self, fit: Fit, spec: WindowSpec) -> Self:
        fitted = self._unfitted()._adopt(fit, flat_target=spec.n_outputs == 1)
        fitted.feature_names_in_ = np.array(spec.columns, dtype=object)
        fitted.n_features_in_ = spec.n_columns
        return fitted

    def _adopt(self, fit: Fit, *, flat_target: bool | None) -> Self:
        self._predictor, self._history, self._flat_target = fit.predictor, fit.history, flat_target
        self.n_steps_, self.curvature_ = fit.n_steps, fit.curvature
        return self
