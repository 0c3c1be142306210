"""The data, peers and reporting that the benchmarks share."""

import logging
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPRegressor

ROOT = Path(__file__).resolve().parent.parent
#: A folder of CSV files with the columns date, value, and any regressors.
SERIES = Path(os.environ.get("SKHESS_SERIES", ROOT.parent / "shared" / "data" / "series"))
PLAIN = {"linear_skip": False, "n_networks": 1, "early_stopping": None}

# Gaps in the data, and the peers' unconverged fits, are expected. Workers read the variable.
warnings.simplefilter("ignore")
os.environ["PYTHONWARNINGS"] = "ignore"


def series_names():
    names = sorted(path.stem for path in SERIES.glob("*.csv"))
    if not names:
        raise SystemExit(f"No series in {SERIES}. Set SKHESS_SERIES to their folder.")
    return names


def read(name):
    frame = pd.read_csv(SERIES / f"{name}.csv", index_col="date")
    return frame if frame.index.dtype.kind == "i" else frame.set_axis(pd.to_datetime(frame.index))


def geometric_mean(values):
    return float(np.exp(np.log(np.asarray(values, dtype=float)).mean()))


def interval_score(actual, lower, upper, coverage=0.9):
    """Winkler's score: the width, plus a charge for each miss."""
    missed_by = np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
    return upper - lower + 2 / (1 - coverage) * missed_by


def mlp_regressor(epochs, batch_size=32, sizes=(100, 100), **others):
    """An MLPRegressor that runs exactly these epochs."""
    fixed = {"alpha": 0, "tol": 0, "n_iter_no_change": 10**9, "random_state": 0}
    return MLPRegressor(
        hidden_layer_sizes=sizes, max_iter=epochs, batch_size=batch_size, **fixed, **others
    )


def neuralforecast_mlp(horizon, lags, freq=1, **options):
    from neuralforecast import NeuralForecast
    from neuralforecast.models import MLP

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")  # importing it turned them on again
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    return NeuralForecast([MLP(horizon, lags, scaler_type="standard", **quiet, **options)], freq)


def long_frame(panel):
    """A panel as Nixtla's packages take it."""
    ids = panel.index.get_level_values(0)
    steps = panel.groupby(level=0).cumcount().to_numpy()
    return pd.DataFrame({"unique_id": ids, "ds": steps, "y": panel.to_numpy()})


def publish(name, rows):
    """Print a table, and write it where the manual reads it."""

    def text(value):
        if not isinstance(value, float):
            return value
        if np.isnan(value):
            return ""
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")

    table = pd.DataFrame(rows).map(text)
    print(f"\n{name}\n{table.to_string(index=False)}", flush=True)
    table.to_csv(ROOT / "docs" / "results" / f"{name}.csv", index=False)
