"""Time and memory as the data grow, and the time to import, each in a fresh process."""

from common import publish
from speed.timing import in_fresh_process


def main():
    rows = []
    for n, lags in [
        (100_000, 24),
        (1_000_000, 24),
        (100_000, 168),
        (1_000_000, 168),
        (10_000_000, 168),
    ]:
        setup = (
            f"from skhess import MLPForecaster\nfrom speed.timing import series\ny = series({n})"
        )
        took, before, peak = in_fresh_process(
            setup, f"MLPForecaster({lags}, random_state=0).fit_series(y)"
        )
        rows.append(
            {
                "points": f"{n:,}",
                "lags": lags,
                "seconds": took,
                "peak MB before": before,
                "peak MB": peak,
            }
        )
    publish("speed_scale", rows)

    imports = {"torch, pandas and sklearn": "import torch, pandas, sklearn"}
    imports["the same, and sklearn.model_selection"] = (
        "import torch, pandas, sklearn.model_selection"
    )
    publish(
        "speed_import",
        [
            {
                "after": name,
                "seconds to import skhess": min(
                    in_fresh_process(setup, "import skhess")[0] for _ in range(5)
                ),
            }
            for name, setup in imports.items()
        ],
    )
