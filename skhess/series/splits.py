"""Held-out blocks of rows that share no target with the rows left for training."""

import numpy as np

#: A network holds out at most one part in this many.
_LEAST_BLOCKS = 5


def apart(times: np.ndarray, held_out_times: np.ndarray, horizon: int) -> np.ndarray:
    """Mark the rows none of whose `horizon` targets is a target of a held-out row."""
    held = np.unique(held_out_times)
    overlapping = np.searchsorted(held, times + horizon) - np.searchsorted(
        held, times - horizon, side="right"
    )
    return overlapping == 0


def cross_fit(times: np.ndarray, horizon: int, n_networks: int) -> list[tuple[np.ndarray, range]]:
    """Return each network's (training rows, held-out rows), for rows in order of time.

    Networks take the blocks in turn, and fewer than five take the latest. The list is empty
    where the rows are too few to hold any out.
    """
    n_rows = len(times)
    n_blocks = min(max(n_networks, _LEAST_BLOCKS), n_rows)
    folds = []
    for block in range(max(0, n_blocks - n_networks), n_blocks):
        held = range(block * n_rows // n_blocks, (block + 1) * n_rows // n_blocks)
        before = np.searchsorted(times, times[held[0]] - horizon, side="right")
        after = np.searchsorted(times, times[held[-1]] + horizon)
        train = np.concatenate(
            [np.arange(before, dtype=np.int32), np.arange(after, n_rows, dtype=np.int32)]
        )
        if len(train) < 2:
            return []
        folds.append((train, held))
    return [folds[k % len(folds)] for k in range(n_networks)]
