"""A search of 32 candidates, beside GridSearchCV over MLPRegressor at the same epochs."""

from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from common import PLAIN, mlp_regressor, publish
from skhess import HessianSearchCV, MLPForecaster
from speed.timing import seconds, table, threads

SIZES, RATES, BATCHES, EPOCHS = [(32,), (100, 100)], [1e-3, 1e-2], [16, 64], [10, 25, 50, 100]


def measure(n_rows, n_jobs):
    X, y = table(n_rows, 24)
    peer_grid = {
        "hidden_layer_sizes": SIZES,
        "learning_rate_init": RATES,
        "batch_size": BATCHES,
        "max_iter": EPOCHS,
    }
    peer = GridSearchCV(mlp_regressor(1), peer_grid, cv=TimeSeriesSplit(5), n_jobs=n_jobs)

    def ours(cv, rows_per_epoch):
        grid = [
            {
                "hidden_layer_sizes": SIZES,
                "learning_rate": RATES,
                "batch_size": [batch],
                "max_steps": [epochs * rows_per_epoch // batch for epochs in EPOCHS],
            }
            for batch in BATCHES
        ]
        search = HessianSearchCV(MLPForecaster(random_state=0, **PLAIN), grid, cv=cv, n_jobs=n_jobs)
        return seconds(lambda: search.fit(X, y), budget=4)

    with threads(1):
        no_split = ours(None, n_rows)
        folds = ours(TimeSeriesSplit(5), n_rows // 2)  # the folds' mean size: equal steps in all
        theirs = seconds(lambda: peer.fit(X, y))
    return {
        "rows": n_rows,
        "n_jobs": n_jobs,
        "GridSearchCV s": theirs,
        "no split s": no_split,
        "x": theirs / no_split,
        "5 folds s": folds,
        "x, like for like": theirs / folds,
    }


def main():
    publish("speed_search", [measure(*case) for case in [(384, 1), (1152, 1), (1152, 2)]])
