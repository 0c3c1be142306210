"""Properties of the package as a whole, most of which need a process of their own."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import skhess

PACKAGE = Path(skhess.__file__).parent
ABSURD_REQUESTS = """
import resource
import numpy as np
from skhess import *

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, used + 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
long, short = np.arange(1e6), np.sin(np.arange(100.0))
model = MLPForecaster(max_steps=1).fit_series(short)
for request in [
    lambda: make_windows(long, 100_000),
    lambda: make_windows(short, 10**12),
    lambda: MLPForecaster(lags=500_000).fit_series(long),
    lambda: MLPForecaster(strategy="recursive").fit_series(long, horizon=400_000),
    lambda: MLPForecaster(hidden_layer_sizes=(10**6, 10**6)).fit_series(short),
    lambda: MLPForecaster(n_networks=10**9).fit_series(short),
    lambda: model.forecast(10**10),
    lambda: model.forecast_quantiles(10**6, np.linspace(0.1, 0.9, 10**4)),
    lambda: backtest(model, long, 100_000, n_origins=500_000, stride=1),
    lambda: backtest(model, short, 1, n_origins=10**12),
    lambda: HessianSearchCV(model, {"max_steps": range(10**9)}).fit_series(short),
]:
    try:
        request()
    except ValueError as error:
        print(error)
"""

WITHOUT_EXTRAS = """
import sys
import skhess

assert not {"sktime", "matplotlib", "dask", "skorch"} & set(sys.modules)
sys.modules.update(sktime=None, matplotlib=None)
for name in ("skhess.sktime", "skhess.plot"):
    try:
        __import__(name)
    except ImportError as error:
        print(error)
"""


def output_of(program):
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_absurd_requests_are_refused_with_their_size():
    refusals = output_of(ABSURD_REQUESTS)
    assert len(refusals) == ABSURD_REQUESTS.count("lambda:")
    assert all("GiB" in line or ",000" in line or "0000" in line for line in refusals)


def test_extras_are_not_imported_and_say_how_to_install():
    sktime, plot = output_of(WITHOUT_EXTRAS)
    assert "pip install sktime" in sktime and "pip install matplotlib" in plot


@pytest.mark.parametrize(
    ("folder", "outside", "inside"),
    [
        ("series", {"torch", "sklearn"}, set()),
        ("network", {"pandas", "sklearn"}, set()),
        ("curvature", {"pandas", "sklearn"}, {"network"}),
        ("regressor", {"pandas", "sklearn"}, {"series", "network", "curvature"}),
        ("forecasting", {"torch"}, {"series", "network", "curvature", "regressor"}),
    ],
)
def test_imports_point_one_way(folder, outside, inside):
    allowed = inside | {folder, "_utils"}
    paths = list((PACKAGE / folder).glob("*.py"))
    assert len(paths) > 3
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                parts = (getattr(node, "module", None) or node.names[0].name).split(".")
                assert parts[0] not in outside and (parts[0] != "skhess" or parts[1] in allowed), (
                    path
                )


def test_every_class_has_a_docstring():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            assert not isinstance(node, ast.ClassDef) or ast.get_docstring(node), node.name


def test_the_readmes_code_runs(capsys):
    readme = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert printed.count("2011-12-01") == 2 and "HessianTraces(input=" in printed
