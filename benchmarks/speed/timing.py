"""Clocks, and the data to time on."""

import json
import subprocess
import sys
from contextlib import contextmanager
from time import perf_counter, sleep

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from skhess import make_windows


def seconds(call, budget=1.0):
    """Return the best time of at least two whole calls, or of one that is very long."""
    sleep(0.2)  # let the last contender's threads stop spinning
    times = []
    while not times or sum(times) < budget or (len(times) < 2 and times[0] < 10):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    with threadpool_limits(count):
        yield
    torch.set_num_threads(before)


def in_fresh_process(setup, statement):
    """Return the statement's seconds, and the process's peak megabytes before and after it."""
    program = f"""
from time import perf_counter
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000
{setup}
before, start = peak(), perf_counter()
{statement}
print([perf_counter() - start, before, peak()])
"""
    return json.loads(subprocess.check_output([sys.executable, "-c", program]))


def series(n, seed=0):
    """An hourly series with a daily season that a linear model cannot quite follow."""
    rng, hours = np.random.default_rng(seed), np.arange(n)
    swell = np.convolve(rng.normal(size=n + 49), np.ones(50) / 7, "valid")
    values = np.maximum(np.sin(hours * np.pi / 12) * (2 + swell), 0) + 0.05 * rng.normal(size=n)
    return pd.Series(values, pd.date_range("2000", periods=n, freq="h", unit="s"), name="y")


def table(n_rows, lags):
    X, y = make_windows(series(n_rows + lags).to_numpy(), lags)
    return np.ascontiguousarray(X, dtype="float32"), y.to_numpy("float32")


def torch_mlp(sizes, activation=torch.nn.ReLU):
    torch.manual_seed(0)
    parts = [
        part
        for pair in zip(sizes, sizes[1:], strict=False)
        for part in (torch.nn.Linear(*pair), activation())
    ]
    return torch.nn.Sequential(*parts[:-1])
