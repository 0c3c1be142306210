"""Simulated tables like those that planners have."""

import numpy as np
import pandas as pd
import scipy

from skhess._utils.arguments import integer

_BRANDS = {"Orchard": (-1.2, 0.10), "Polar": (-1.8, 0.45), "Value": (-2.6, 0.05)}


def make_retail(n_items: int = 30, *, random_state: int | None = None) -> pd.DataFrame:
    """Simulate three years of a shop's weekly sales of drinks.

    Each brand has its own response to price and its own summer peak. Promotions cut the price and
    add a display. Every tenth item is launched in the last 20 weeks.

    Parameters
    ----------
    n_items : int, default=30
        The items, each a series.
    random_state : int, optional
        Seeds the simulation.

    Returns
    -------
    DataFrame
        A long table of ``sku``, ``brand``, ``week``, ``price``, ``promo`` and ``units``.

    Examples
    --------
    >>> from skhess.datasets import make_retail
    >>> make_retail(2, random_state=0).shape
    (312, 6)
    """
    rng, weeks = (
        np.random.default_rng(random_state),
        pd.date_range("2024-01-01", periods=156, freq="W-MON"),
    )
    summer, items = -np.cos(2 * np.pi * (weeks.day_of_year - 20) / 365.25), []
    for number in range(integer("n_items", n_items)):
        brand = list(_BRANDS)[number % len(_BRANDS)]
        elasticity, swing = _BRANDS[brand]
        promo = rng.random(len(weeks)) < 0.15
        discount = promo * rng.choice([0.1, 0.2, 0.3], len(weeks))
        wander = rng.normal(0, 0.02, len(weeks)).cumsum()
        lift = (1 - discount) ** elasticity * (1 + 0.2 * promo)
        units = rng.poisson(rng.uniform(80, 400) * np.exp(swing * summer + wander) * lift)
        price = (rng.uniform(1.5, 4) * (1 - discount)).round(2)
        item = {"sku": f"A{number + 1:02}", "brand": brand, "week": weeks, "price": price}
        frame = pd.DataFrame(item | {"promo": promo, "units": units})
        items.append(frame.tail(20) if number % 10 == 9 else frame)
    return pd.concat(items, ignore_index=True)


def make_electricity(n_days: int = 240, *, random_state: int | None = None) -> pd.DataFrame:
    """Simulate a town's hourly load, which rises with both cold and heat.

    Parameters
    ----------
    n_days : int, default=240
        The days, from the start of 2026.
    random_state : int, optional
        Seeds the simulation.

    Returns
    -------
    DataFrame
        ``time``, in Madrid's zone; ``temperature``, in °C; and ``load``, in MW.

    Examples
    --------
    >>> from skhess.datasets import make_electricity
    >>> make_electricity(2, random_state=0).shape
    (48, 3)
    """
    rng, n_hours = np.random.default_rng(random_state), 24 * integer("n_days", n_days)
    time = pd.date_range("2026-01-01", periods=n_hours, freq="h", tz="Europe/Madrid")
    hour, working = time.hour.to_numpy(), time.day_of_week < 5
    climate = 16 - 10 * np.cos(2 * np.pi * (time.day_of_year.to_numpy() - 18) / 365.25)
    weather = scipy.signal.lfilter(
        [0.1], [1, -0.9], scipy.signal.lfilter([1], [1, -0.98], rng.normal(0, 0.7, n_hours))
    )
    temperature = climate + weather - 5 * np.cos(2 * np.pi * (hour - 4) / 24)
    daytime = np.exp(-(((hour - 13) / 5.5) ** 4))
    habit = 300 + (60 + 70 * working) * daytime + 70 * np.exp(-(((hour - 20.5) / 2) ** 2))
    comfort = 5 * np.maximum(13 - temperature, 0) + 11 * np.maximum(temperature - 23, 0)
    load = habit + comfort + scipy.signal.lfilter([1], [1, -0.9], rng.normal(0, 2.5, n_hours))
    return pd.DataFrame({"time": time, "temperature": temperature.round(1), "load": load.round(1)})
