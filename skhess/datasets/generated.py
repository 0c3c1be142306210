"""The artificial series of Borovykh, Bohte and Oosterlee (2019)."""

import numpy as np
import pandas as pd

from skhess._utils.arguments import integer, number


def make_noise(n_samples: int = 100, *, random_state: int | None = None) -> pd.Series:
    """Generate standard normal noise, in which there is nothing to learn.

    Parameters
    ----------
    n_samples : int, default=100
        The length of the series.
    random_state : int, optional
        Seeds the noise.

    Returns
    -------
    Series
        Indexed from 0.

    Examples
    --------
    >>> from skhess.datasets import make_noise
    >>> make_noise(50, random_state=0).shape
    (50,)
    """
    rng = np.random.default_rng(random_state)
    return pd.Series(rng.standard_normal(integer("n_samples", n_samples)), name="noise")


def make_noisy_sine(
    n_samples: int = 101, *, noise: float = 0.1, random_state: int | None = None
) -> pd.Series:
    """Generate sin(0.1 t) plus normal noise, for t = 0, 1, 2 and so on.

    Parameters
    ----------
    n_samples : int, default=101
        The length of the series.
    noise : float, default=0.1
        The standard deviation of the noise.
    random_state : int, optional
        Seeds the noise.

    Returns
    -------
    Series
        Indexed by t.

    Examples
    --------
    >>> from skhess.datasets import make_noisy_sine
    >>> make_noisy_sine(3, noise=0).round(3).tolist()
    [0.0, 0.1, 0.199]
    """
    jitter = number("noise", noise) * make_noise(n_samples, random_state=random_state)
    return (jitter + np.sin(0.1 * np.arange(n_samples))).rename("sine")
