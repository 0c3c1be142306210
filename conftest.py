"""Settings shared by the tests and the docstrings' examples."""

import os

import matplotlib.pyplot as plt
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

plt.switch_backend("Agg")
settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    for item in items:
        if "datasets.downloaded" in item.name and "SKHESS_DATA" not in os.environ:
            item.add_marker(pytest.mark.skip(reason="needs downloaded data: set SKHESS_DATA"))


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """The test workers already fill the cores."""
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture(autouse=True)
def figures_drawn_and_closed():
    """Whatever a test or an example plots must render, and must not reach the next one."""
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")
