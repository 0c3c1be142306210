"""Time and memory as the data grow, and the time to import, each in a fresh process."""

from itertools import product

from common import publish
from speed.timing import in_fresh_process


def main():
    rows = []
    rolled = '168, strategy="recursive"'
    for n, settings in product([5000, 100_000, 10_000_000], ["None", rolled]):
        setup = (
            f"from skhess import MLPForecaster\nfrom speed.timing import series\ny = series({n})"
        )
        took, before, peak = in_fresh_process(
            setup, f"MLPForecaster({settings}, random_state=0).fit_series(y)"
        )
        rows.append(
            {
                "points": f"{n:,}",
                "model": "recursive, 168 lags" if settings == rolled else "default",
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
