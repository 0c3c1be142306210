"""Fast private routes past an estimator's public methods."""

from typing import Any


def has_shortcut(estimator: Any, method: str, shortcut: str) -> bool:
    """Tell whether a shortcut may stand in for a method: not where a subclass overrides that."""
    for kind in type(estimator).__mro__:
        if method in vars(kind):
            return shortcut in vars(kind)
    return False
