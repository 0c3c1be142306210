"""Searches and backtests give the serial results on processes and on a Dask cluster."""

import os
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.model_selection import TimeSeriesSplit
from threadpoolctl import threadpool_info

from helpers import nonlinear, quick, seasonal
from skhess import HessianSearchCV, backtest, hessian_scorer, make_windows

SERIES = nonlinear(200)


def scores(scoring=hessian_scorer, **options):
    grid = {"lags": [2, 4], "learning_rate": [1e-3, 1e-2], "max_steps": [10, 30]}
    search = HessianSearchCV(
        quick(dtype="float64"), grid, cv=TimeSeriesSplit(2), scoring=scoring, **options
    )
    return search.fit(*make_windows(SERIES, 4)).cv_results_["mean_test_score"]


def forecasts(**options):
    return backtest(quick(dtype="float64"), SERIES, 3, **options).forecasts[["forecast", "upper"]]


def test_processes_leave_no_output_and_no_files(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    np.testing.assert_allclose(scores(n_jobs=2), scores())
    np.testing.assert_allclose(forecasts(n_jobs=2), forecasts())
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_workers_share_the_cores():
    def threads(*_):
        return max(pool["num_threads"] for pool in threadpool_info())

    assert (scores(threads, n_jobs=2) <= max(1, joblib.cpu_count() // 2)).all()


@pytest.mark.filterwarnings("ignore")
def test_dask_even_when_a_worker_dies(tmp_path):
    marker, parent = tmp_path / "died", os.getpid()

    def die_once(model, X, y):
        assert os.getpid() != parent
        try:
            Path(marker).touch(exist_ok=False)
        except FileExistsError:
            return hessian_scorer(model, X, y)
        os._exit(1)

    serial_scores, serial_forecasts = scores(), forecasts()
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        np.testing.assert_allclose(forecasts(n_jobs=-1), serial_forecasts)
        np.testing.assert_allclose(scores(n_jobs=-1), serial_scores)
        np.testing.assert_allclose(scores(die_once, n_jobs=-1), serial_scores)
    assert marker.exists()


def test_a_backend_that_cannot_stream_its_results():
    expected = backtest(quick(), seasonal(60), 2, n_origins=2).forecasts
    with joblib.parallel_config(backend="multiprocessing"):
        assert backtest(quick(), seasonal(60), 2, n_origins=2).forecasts.equals(expected)
