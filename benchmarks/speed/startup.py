"""The time to import, in a fresh process."""

from common import publish
from speed.timing import in_fresh_process


def main():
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
