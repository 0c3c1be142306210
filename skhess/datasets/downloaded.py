"""The paper's real data, whose terms do not allow bundling."""

import os
from pathlib import Path

import pandas as pd

_HOST = "https://raw.githubusercontent.com"
#: For each file: its folder on the host, fixed at a commit, and its SHA-256.
_FILES = {
    "daily-min-temperatures.csv": (
        "jbrownlee/Datasets/d20fcb6402ae34e653d4513b00f39257bb37ed7f",
        "8b9de63ed6789492bf497625e7f9beb96a63d367b4b0a21754006f749fa5e5da",
    ),
    "sp500-2000.csv": (
        "vega/vega-datasets/cad85578e232704bb0453544742440038038c6a2/data",
        "9409e9342d0657c747324e4cfabce8a8c7f663bc485b95a3378f36b0a160f8c8",
    ),
    "vix-daily.csv": (
        "datasets/finance-vix/6f56e2760520824b787cf6b85945c62186d38bc6/data",
        "fa8f8119bb2fa785bb408bcae541a1e630fef97f3acb160b94ed3115c1318db5",
    ),
    "DGS10.csv": (
        "Apress/Statistical-Quantitative-Methods-in-Finance/"
        "4f8e8aef91e62f3fe90cad85abef17ce303598f7/data",
        "460bea33212b11e30b18b0f3bbca0119861244c014b7a4572691f786c609c200",
    ),
}


def fetch_melbourne_temperatures(*, data_home: str | Path | None = None) -> pd.Series:
    """Fetch Melbourne's daily minimum temperatures from 1981 to 1990, in °C.

    Published by the Australian Bureau of Meteorology. The last days of 1984 and 1988 are absent.

    Parameters
    ----------
    data_home : path, optional
        The folder that keeps the download. By default it is the environment variable
        ``SKHESS_DATA``, or else ``skhess`` in scikit-learn's data folder.

    Returns
    -------
    Series
        3,650 values, indexed by date.

    Examples
    --------
    >>> from skhess.datasets import fetch_melbourne_temperatures
    >>> fetch_melbourne_temperatures().shape
    (3650,)
    """
    return _fetch("daily-min-temperatures.csv", "Temp", data_home).rename("temperature")


def fetch_market_indices(*, data_home: str | Path | None = None) -> pd.DataFrame:
    """Fetch the daily closes of the S&P 500, the 10-year Treasury yield and the VIX, 2000 to 2020.

    Published by S&P Dow Jones Indices, the Federal Reserve Board and Cboe.

    Parameters
    ----------
    data_home : path, optional
        As for :func:`fetch_melbourne_temperatures`.

    Returns
    -------
    DataFrame
        The columns ``sp500``, ``rate`` and ``vix``, on the days when all three were quoted.

    Examples
    --------
    >>> from skhess.datasets import fetch_market_indices
    >>> fetch_market_indices().columns.tolist()
    ['sp500', 'rate', 'vix']
    """
    columns = {
        "sp500": _fetch("sp500-2000.csv", "close", data_home),
        "rate": _fetch("DGS10.csv", "DGS10", data_home),
        "vix": _fetch("vix-daily.csv", "CLOSE", data_home),
    }
    return pd.concat(columns, axis=1, join="inner").dropna()


def _fetch(name: str, column: str, data_home: str | Path | None) -> pd.Series:
    from sklearn.datasets import fetch_file, get_data_home  # slow to import, and seldom needed

    folder = Path(data_home or os.environ.get("SKHESS_DATA") or Path(get_data_home(), "skhess"))
    folder.expanduser().mkdir(parents=True, exist_ok=True)
    source, checksum = _FILES[name]
    path = fetch_file(f"{_HOST}/{source}/{name}", folder.expanduser(), name, checksum)
    return pd.read_csv(path, index_col=0, parse_dates=True, na_values=".")[column].rename_axis(
        "date"
    )
