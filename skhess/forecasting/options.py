"""The parameters that shape a forecast model, checked."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """The defaults are those for a regressor from another package."""

    #: Whether each series also gets a linear model of its own.
    autoregressions: bool = False
    #: Whether the point forecast is the median, and not the mean.
    median: bool = False
