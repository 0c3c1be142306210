"""Warnings that point at the user's own line."""

import inspect
import traceback
import warnings
from itertools import takewhile


def warn(message: str) -> None:
    frames = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    n_ours = len(list(takewhile(lambda name: name.startswith("skhess."), modules)))
    warnings.warn(message, stacklevel=n_ours + 1)
