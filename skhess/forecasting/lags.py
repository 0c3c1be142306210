"""Choose the number of lags of a regressor on windows."""

import numpy as np

from skhess._utils.sampling import evenly_spaced
from skhess.regressor.ridge import fit_ridge
from skhess.regressor.scaling import spread
from skhess.series.history import History
from skhess.series.seasons import MOST_LAGS

_ROWS_SCORED = 3000


def choose_lags(history: History, seasons: list[int], horizon: int, most: int) -> int:
    """Return lags that cover the seasons, as far as the series' length can support them."""
    room = int(np.median(history.lengths)) - horizon
    if history.is_panel:
        longer = [season + 1 for season in seasons[1:] if 3 * season <= room]
        shortest = min(seasons, default=1)
        wanted = max(3 * shortest, min(room // 4, max(4 * shortest, 24)), 8, *longer)
        return max(
            1, min(wanted, max(room, (history.lengths.max() - horizon) // 3), MOST_LAGS, most)
        )

    fitting = [season for season in seasons if 2 * season + 2 <= room]
    least = fitting[0] + 1 if fitting else max(1, min(6, room // 10))
    options = {12, 24, *(s + 1 for s in fitting), *(2 * s + 1 for s in fitting if s < 100)}
    least = min(least, most)
    most = min(most, room // 3, 4 * MOST_LAGS // history.schema.n_lagged)
    candidates = [least, *sorted(lags for lags in options if least < lags <= most)]
    if len(candidates) == 1:
        return least
    errors = _linear_errors(history, candidates, horizon)
    return candidates[int(np.argmax(errors <= errors.min() + 0.01))]


def _linear_errors(history: History, candidates: list[int], horizon: int) -> np.ndarray:
    """Return each candidate's log leave-one-out error, on the same rows, at near and far steps."""
    longest, n_rows = candidates[-1], len(history.values)
    leads = np.unique([0, min(max(horizon - 1, longest // 8), longest // 2)])
    rows = longest + evenly_spaced(n_rows - longest - leads[-1], _ROWS_SCORED)
    lagged = history.before(history.lagged, history.origins(rows), longest)
    offset, scale = lagged[:, :, -1].mean(0), spread(lagged[:, :, -1])
    lagged = (lagged - offset[:, None]) / scale[:, None]
    y = history.targets[rows[:, None] + leads].reshape(len(rows), -1)
    y = (y - y[0]) / spread(y)
    errors = [fit_ridge(lagged[..., -k:].reshape(len(rows), -1), y).error for k in candidates]
    return np.log(np.array(errors) + 1e-9).mean(1)
