"""Series to try things on: generated, bundled, or downloaded on request."""

from skhess.datasets.bundled import load_sea_temperatures, load_sunspots
from skhess.datasets.downloaded import fetch_market_indices, fetch_melbourne_temperatures
from skhess.datasets.generated import make_noise, make_noisy_sine
from skhess.datasets.simulated import make_electricity, make_retail

__all__ = [
    "fetch_market_indices",
    "fetch_melbourne_temperatures",
    "load_sea_temperatures",
    "load_sunspots",
    "make_electricity",
    "make_noise",
    "make_noisy_sine",
    "make_retail",
]
