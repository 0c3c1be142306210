"""Write the models in format_1/, and what they forecast. Run it with commit bf97a99 installed."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from skhess import HessianSearchCV, MLPForecaster, forecast, hessian_traces, make_windows
from skhess.sktime import SktimeMLPForecaster

FOLDER = Path(__file__).parent / "format_1"
MONTHS = pd.date_range("2015-01-01", periods=110, freq="MS")
PLAN = pd.DataFrame(
    {"price": np.cos(np.arange(110.0) ** 2), "offer": np.resize(list("aabac"), 110)}, MONTHS
)


def sales(seed):
    noise = np.random.default_rng(seed).normal(size=110)
    return pd.Series(20 + 5 * np.abs(np.sin(np.arange(110) * np.pi / 12)) + noise, MONTHS)


SERIES = sales(0).rename("sales")
DRIVEN = SERIES + 3 * PLAN["price"]
PANEL = pd.concat({"a": sales(1), "b": 100 * sales(2)[30:], "c": sales(3)[90:]}, names=["id", "t"])
JOINT = pd.DataFrame({"a": sales(1), "b": sales(1).shift(1).bfill() + sales(2)})
KNOWN = PANEL.index.get_level_values("t") < MONTHS[100]


def fit_all():
    def small():
        return MLPForecaster(hidden_layer_sizes=(6,), n_networks=2, max_steps=60, random_state=0)

    return {
        "series": small().fit_series(SERIES[:100]),
        "regressors": small().fit_series(DRIVEN[:100], horizon=4, exog=PLAN, past_exog=sales(1)),
        "panel": small().fit_series(PANEL[KNOWN], horizon=3),
        "joint": small().fit_series(JOINT[:100]),
        "search": HessianSearchCV(small(), {"lags": [3, 12]}, n_best=2).fit_series(SERIES[:100]),
        "table": small().fit(*make_windows(SERIES[:100], 12)),
        "sktime": SktimeMLPForecaster(small()).fit(SERIES[:100].to_period()),
    }


def results(name, model):
    """Return all that a user can ask of the saved model, as lists."""
    if name == "table":
        X, y = make_windows(SERIES, 12)
        traces = hessian_traces(model, X, y)
        found = [model.predict(X), forecast(model, SERIES, 4), traces.inputs, traces.layers]
        found += [model.history_, model.curvature_.expected_error]
    elif name == "sktime":
        found = [model.predict([-3, 0, 1, 4]), model.predict_interval([1, 4])]
        found.append(model.update(SERIES[100:104].to_period()).predict([-5, -1, 2]))
    else:
        exog = PLAN if name == "regressors" else None
        found = [model.forecast(4, exog), model.forecast_interval(4, exog=exog)]
        if name == "regressors":
            model.update(DRIVEN[100:104], exog=PLAN, past_exog=sales(1))
        else:
            model.update({"panel": PANEL[~KNOWN], "joint": JOINT[100:]}.get(name, SERIES[100:]))
        found.append(model.forecast_quantiles(4, exog=exog))
    return [np.asarray(part).tolist() for part in found]


if __name__ == "__main__":
    FOLDER.mkdir()
    expected = {}
    for name, model in fit_all().items():
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected[name] = results(name, model)
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
