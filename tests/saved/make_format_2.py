"""Write the models in format_2/, and what they forecast. Run it with release 0.2.0 installed."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from saved.make_format_1 import JOINT, PANEL, SERIES
from skhess import HessianSearchCV, MLPForecaster
from skhess.sktime import SktimeMLPForecaster

FOLDER = Path(__file__).parent / "format_2"
DAYS = pd.date_range("2024-01-01", periods=140)


def item(number):
    rng = np.random.default_rng(number)
    offer = rng.random(140) < 0.2
    units = rng.poisson(20 * (number + 1) * (1 + offer + (DAYS.day_of_week > 4)))
    columns = {"sku": f"A{number}", "brand": "xy"[number % 2], "day": DAYS, "offer": offer}
    return pd.DataFrame(columns | {"units": units})


SHOP = pl.from_pandas(pd.concat(map(item, range(3))))


def fit_all():
    def small(**more):
        sizes = {"hidden_layer_sizes": (6,), "n_networks": 2, "max_steps": 60}
        return MLPForecaster(random_state=0, **sizes, **more)

    past = SHOP.filter(pl.col("day") < DAYS[120], pl.col("sku") != "A2")
    roles = {"target": "units", "time": "day", "id": "sku", "exog": "offer", "static": "brand"}
    return {
        "series": small().fit_series(SERIES[:100]),
        "shop": small(holidays="US").fit_series(past, horizon=4, **roles),
        "joint": small().fit_series(JOINT[:100]),
        "recursive": small(strategy="recursive").fit_series(PANEL, horizon=3),
        "search": HessianSearchCV(small(), {"lags": [3, 12]}).fit_series(SERIES[:100]),
        "sktime": SktimeMLPForecaster(small()).fit(SERIES[:100].to_period()),
    }


def results(name, model):
    """Return what a user can ask of the saved model, as lists."""
    if name == "sktime":
        found = [model.predict([-3, 0, 1, 4]), model.predict_interval([1, 4])]
    elif name == "shop":
        model.update(SHOP.filter(pl.col("day") < DAYS[130]))
        tables = model.forecast_table(10, exog=SHOP), model.explain(10, SHOP)
        found = [table.drop("sku", "day") for table in tables]
    else:
        found = [model.forecast(4), model.forecast_quantiles(30)]
    return [np.asarray(part).tolist() for part in found]


if __name__ == "__main__":
    FOLDER.mkdir()
    expected = {}
    for name, model in fit_all().items():
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected[name] = results(name, model)
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
