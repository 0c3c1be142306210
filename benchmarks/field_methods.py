"""The methods of field.py. Each has fit(history), and predict(history, future), which returns
the point forecasts and the quantiles at LEVELS for the rows of future."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import pandas as pd

from skhess import HessianSearchCV, MLPForecaster
from skhess.forecasting.combination import Combination
from skhess.forecasting.structure import Structure

DECILES = np.arange(1, 10) / 10
LEVELS = np.array([0.025, *DECILES, 0.975])


class Skhess:
    """Fitted at every eighth cutoff, and updated in between."""

    def __init__(
        self, task, *, told=True, change=nullcontext, id_parts=None, grid=None, **parameters
    ):
        self.task, self.change, self.id_parts = task, change, id_parts
        self.horizon = task.horizon if told else None
        self.model = MLPForecaster(**{"random_state": 0} | parameters)
        if grid is not None:
            self.model = HessianSearchCV(self.model, grid)

    def arguments(self, frame):
        frame = frame if self.task.is_panel else frame.droplevel("id")
        exog = frame.drop(columns="y", errors="ignore")
        return frame, exog if exog.size else None

    def fit(self, history):
        frame, exog = self.arguments(history)
        static = None
        if self.id_parts:
            ids = frame.index.unique("id")
            static = pd.DataFrame(ids.str.split("_").tolist(), ids, self.id_parts)
        with self.change():
            self.model.fit_series(frame["y"], horizon=self.horizon, exog=exog, static=static)
        self.last_time = history.index.codes[1].max()

    def predict(self, history, future):
        times = history.index.codes[1]
        new, exog = self.arguments(history[times > self.last_time])
        if len(new):
            self.model.update(new["y"], exog)
            self.last_time = times.max()
        future, exog = self.arguments(future)
        point = self.model.forecast(self.task.horizon, exog)
        quantiles = self.model.forecast_quantiles(self.task.horizon, LEVELS, exog)
        return point.loc[future.index].to_numpy(), quantiles.loc[future.index].to_numpy()


@cache
def chronos():
    from chronos import BaseChronosPipeline

    return BaseChronosPipeline.from_pretrained("amazon/chronos-2")


class Chronos:
    """Pretrained. It reads each series' last 4,096 values, with the regressors."""

    def __init__(self, task):
        self.task = task

    def fit(self, history):
        pass

    def predict(self, history, future):
        def columns(frame):
            return {name: column.to_numpy("float32") for name, column in frame.items()}

        inputs = []
        for name, past in history.groupby("id"):
            past = columns(past.tail(4096))
            inputs.append({"target": past.pop("y")})
            if past:
                inputs[-1]["past_covariates"] = past
                inputs[-1]["future_covariates"] = columns(future.loc[name])
        quantiles, means = chronos().predict_quantiles(inputs, self.task.horizon, LEVELS.tolist())
        return np.concatenate([m[0] for m in means]), np.concatenate([q[0] for q in quantiles])


class SeasonalNaive:
    """The last season again, with the quantiles of its past errors, grown by the root of cycles."""

    def __init__(self, task):
        self.season, self.steps = task.season, np.arange(task.horizon)

    def fit(self, history):
        pass

    def predict(self, history, future):
        points, quantiles = [], []
        for _, y in history["y"].groupby("id"):
            points.append(np.resize(y.ffill().bfill().tail(self.season), len(self.steps)))
            spread = y.diff(self.season).quantile(LEVELS).fillna(0).to_numpy()
            growth = np.sqrt(1 + self.steps // self.season)
            quantiles.append(points[-1][:, None] + np.outer(growth, spread - spread[5]))
        return np.concatenate(points), np.concatenate(quantiles)


def no_structure():
    """Leave the seasons and regressors to the state and the networks."""
    fit = Structure.fit.__func__

    def nothing_explained(cls, history, *others):
        structure, _ = fit(cls, history, *others)
        structure = replace(
            structure,
            coefficients=0 * structure.coefficients,
            special_days=0 * structure.special_days,
        )
        return structure, structure.apply(history)

    return patch.object(Structure, "fit", classmethod(nothing_explained))


def no_combination():
    def networks_alone(errors, *_):
        return Combination.fixed(1, *[0] * (len(errors) - 1))

    return patch.object(Combination, "fit", networks_alone)


METHODS = {
    "skhess": Skhess,
    "skhess, horizon not told": partial(Skhess, told=False),
    'skhess, strategy="recursive"': partial(Skhess, told=False, strategy="recursive"),
    "Chronos-2": Chronos,
    "seasonal naive": SeasonalNaive,
}
ABLATIONS = {
    "without the structure": partial(Skhess, change=no_structure),
    "without the networks (max_steps=0)": partial(Skhess, max_steps=0),
    "without the combination": partial(Skhess, change=no_combination),
    "without the transform (power=1)": partial(Skhess, power=1),
}
CURVATURE = {
    "input_noise=0.2": {"input_noise": 0.2},
    "sharpness=0.05": {"sharpness": 0.05},
}
GRID = {
    "hidden_layer_sizes": ["auto", (32, 32)],
    "input_noise": [0, 0.3],
    "alpha": [0, 1e-3],
    "power": ["auto", 1],
}
