"""Refuse requests that are too large before any memory is spent on them."""

import os

MAX_FORECAST_STEPS = 1_000_000
MAX_CANDIDATES = 100_000

_GIB = 2**30
_DEFAULT_LIMIT_GIB = 8


def require_memory(n_bytes: float, request: str, remedy: str) -> None:
    """Raise a ValueError that gives the size of a request beyond the memory limit."""
    limit = float(os.environ.get("SKHESS_MEMORY_GIB", _DEFAULT_LIMIT_GIB))
    if n_bytes > limit * _GIB:
        raise ValueError(
            f"{request} would need {n_bytes / _GIB:,.1f} GiB of memory, over the limit of "
            f"{limit:g} GiB. {remedy}, or raise the limit with SKHESS_MEMORY_GIB."
        )
