"""Pictures of forecasts and of curvature, as scikit-learn style displays."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'skhess.plot needs matplotlib. Install it with: pip install matplotlib (the "plot" extra).'
    ) from error

from skhess.plot.components import ComponentsDisplay
from skhess.plot.curvature import SearchDisplay, TracesDisplay, TrainingDisplay
from skhess.plot.forecasts import BacktestDisplay, ForecastDisplay
from skhess.plot.spectra import SharpnessDisplay, SpectrumDisplay

__all__ = [
    "BacktestDisplay",
    "ComponentsDisplay",
    "ForecastDisplay",
    "SearchDisplay",
    "SharpnessDisplay",
    "SpectrumDisplay",
    "TracesDisplay",
    "TrainingDisplay",
]
