import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from skhess import datasets
from skhess.datasets import downloaded

FILES = {
    "daily-min-temperatures.csv": '"Date","Temp"\n"1981-01-01",20.5\n"1981-01-02",17\n',
    "sp500-2000.csv": "date,open,close\n2000-01-03,1,2\n2000-01-04,3,4\n2000-01-05,5,6\n",
    "DGS10.csv": "DATE,DGS10\n1999-12-31,7\n2000-01-03,6.5\n2000-01-04,.\n2000-01-05,6\n",
    "vix-daily.csv": "DATE,CLOSE\n2000-01-03,24\n2000-01-04,27\n2000-01-05,26\n",
}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Serve small stand-ins on the loopback address, and return their folder."""
    folder = tmp_path / "host" / "repository"
    folder.mkdir(parents=True)
    for name, text in FILES.items():
        (folder / name).write_bytes(text.encode())
        monkeypatch.setitem(
            downloaded._FILES, name, ("repository", hashlib.sha256(text.encode()).hexdigest())
        )
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)
    )
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setattr(downloaded, "_HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("SKHESS_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


def test_a_download_is_kept(served, tmp_path):
    first = datasets.fetch_melbourne_temperatures()
    (served / "daily-min-temperatures.csv").unlink()
    assert first["1981-01-02"] == 17 and datasets.fetch_melbourne_temperatures().equals(first)
    assert (tmp_path / "cache" / "daily-min-temperatures.csv").exists()


def test_indices_keep_the_days_that_all_share(served):
    assert datasets.fetch_market_indices().to_dict("list") == {
        "sp500": [2, 6],
        "rate": [6.5, 6],
        "vix": [24, 26],
    }


def test_a_changed_file_is_refused(served):
    (served / "daily-min-temperatures.csv").write_text("Date,Temp\n")
    with pytest.raises(OSError, match="SHA256"):
        datasets.fetch_melbourne_temperatures()


def test_bundled_and_generated_series():
    for series, length in [
        (datasets.load_sunspots(), 309),
        (datasets.load_sea_temperatures(), 732),
    ]:
        assert series.count() == len(series) == length and series.index.freq is not None
    residual = datasets.make_noisy_sine(5000, noise=0.3, random_state=0) - np.sin(
        0.1 * np.arange(5000)
    )
    assert residual.std() == pytest.approx(0.3, 0.05)
