"""Forecast with small neural networks, and tell from their curvature which will generalize."""

from skhess import datasets, metrics
from skhess.backtest import backtest
from skhess.curvature.expected_error import Curvature
from skhess.curvature.result import HessianTraces
from skhess.curvature.spectrum import HessianSpectrum
from skhess.estimator.expectation import measure_curvature
from skhess.estimator.forecast import forecast
from skhess.estimator.spectra import hessian_operator, hessian_spectrum
from skhess.estimator.traces import hessian_traces
from skhess.evaluation.report import Backtest
from skhess.forecaster import MLPForecaster
from skhess.scorer import HessianGeneralizationScorer, hessian_scorer
from skhess.search import HessianSearchCV
from skhess.series.windows import make_windows

__version__ = "0.2.0"

__all__ = [
    "Backtest",
    "Curvature",
    "HessianGeneralizationScorer",
    "HessianSearchCV",
    "HessianSpectrum",
    "HessianTraces",
    "MLPForecaster",
    "backtest",
    "datasets",
    "forecast",
    "hessian_operator",
    "hessian_scorer",
    "hessian_spectrum",
    "hessian_traces",
    "make_windows",
    "measure_curvature",
    "metrics",
]
