"""Public-domain series that ship with the package, as statsmodels distributes them."""

from importlib.resources import files

import pandas as pd


def load_sunspots() -> pd.Series:
    """Load the yearly sunspot numbers from 1700 to 2008, with their cycle of about 11 years.

    Published by the US National Geophysical Data Center (NOAA), and in the public domain.

    Returns
    -------
    Series
        309 values, indexed by the first day of each year.

    Examples
    --------
    >>> from skhess.datasets import load_sunspots
    >>> load_sunspots().idxmax().year
    1957
    """
    return _load("sunspots", "YS")


def load_sea_temperatures() -> pd.Series:
    """Load the Pacific's monthly surface temperature off Peru and Ecuador, from 1950 to 2010.

    The Niño 1+2 region of ERSST.V3B, in °C: a strong season, and El Niño years. Published by the
    US National Weather Service (NOAA), and in the public domain.

    Returns
    -------
    Series
        732 values, indexed by the first day of each month.

    Examples
    --------
    >>> from skhess.datasets import load_sea_temperatures
    >>> load_sea_temperatures().idxmax().year
    1998
    """
    return _load("sea_temperature", "MS")


def _load(name: str, frequency: str) -> pd.Series:
    with files("skhess.datasets").joinpath(f"{name}.csv").open() as file:
        return pd.read_csv(file, index_col="date", parse_dates=True)[name].asfreq(frequency)
