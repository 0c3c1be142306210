"""The map from a table's units to the standardised units in which networks work."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from skhess.series.spec import WindowSpec

#: A window's level is its mean, moved this far towards its latest value.
_WEIGHT_OF_LATEST = 0.2
#: A panel's standardised targets are cut off here: after a flat window they have no bound.
_LARGEST_PANEL_TARGET = 20

Array = Any  # NumPy arrays, or the tensors of a model exported to torch


@dataclass(frozen=True)
class Scaler:
    """Standardises columns, or centres each window on its own level."""

    offset: Array
    scale: Array
    y_offset: Array
    y_scale: Array
    #: The first columns are this many windows, each centred on its own level.
    n_windows: int = 0
    #: (lags, 1): the weights that make a window's level.
    level_weights: Array = None
    #: Whether each window is also divided by its own spread.
    own_scale: bool = False
    #: (low, high, centre, gain), each by window, where the inputs are to show the level after all.
    level_hint: Array = None

    @property
    def kind(self) -> str | None:
        """The value of the `scaling` parameter that describes it."""
        if self.n_windows:
            return "window"
        unchanged = not self.offset.any() and (self.scale == 1).all() and (self.y_scale == 1).all()
        return None if unchanged else "standard"

    def transform(self, X: Array, xp: ModuleType = np) -> tuple[Array, Array, Array]:
        """Return (inputs, shift, scale); an output times scale, plus shift, is in y's units."""
        if not self.n_windows:
            return (X - self.offset) / self.scale, self.y_offset, self.y_scale
        width = self.n_windows * len(self.level_weights)
        windows = X[:, :width].reshape(len(X), self.n_windows, -1)
        latest = windows[..., -1:]
        windows = windows - latest  # exact, so that a constant window gives exact zeros
        rise = (windows.reshape(-1, windows.shape[-1]) @ self.level_weights).reshape(latest.shape)
        windows -= rise
        level = latest + rise
        if self.own_scale:
            scale = (windows * windows).mean(-1)[..., None] ** 0.5
            windows = windows / (scale + (scale == 0))
        else:
            scale = self.y_scale[None, : self.n_windows, None]
            windows /= scale
        if self.level_hint is not None:
            low, high, centre, gain = self.level_hint
            seen = level.clip(low, high)
            # Far from the levels seen, the series has moved for good, and the hint fades out.
            fading = (1 - abs(level - seen) / (high - low + (gain == 0))).clip(0, 1)
            windows += (seen - centre) * gain * fading

        inputs = windows.reshape(len(X), width)
        if X.shape[1] > width:
            others = (X[:, width:] - self.offset[width:]) / self.scale[width:]
            inputs = xp.concatenate([inputs, others], axis=1)
        shift, scale = level[..., 0], scale[..., 0]
        if 1 < self.n_windows < len(self.y_scale):
            steps = (1, len(self.y_scale) // self.n_windows)
            shift, scale = xp.tile(shift, steps), xp.tile(scale, steps)
        return inputs, shift, scale

    def hint_slopes(self, levels: np.ndarray) -> np.ndarray:
        """Return the derivative, in (rows, windows) levels, of what the hint adds to the inputs."""
        if self.level_hint is None:
            return np.zeros_like(levels)
        low, high, centre, gain = self.level_hint[..., 0]
        seen, width = levels.clip(low, high), high - low + (gain == 0)
        fading = -np.sign(levels - seen) * (np.abs(levels - seen) < width) / width
        return gain * np.where(levels == seen, 1, (seen - centre) * fading)

    def standardise(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs, shift, scale = self.transform(X)
        if not self.own_scale:
            return inputs, (y - shift) / scale
        targets = (y - shift) / np.where(scale > 0, scale, np.inf)
        return inputs, targets.clip(-_LARGEST_PANEL_TARGET, _LARGEST_PANEL_TARGET)


def spread(values: np.ndarray, axis: int | None = 0) -> np.ndarray:
    """Return the standard deviation, or 1 for values that never change."""
    deviation = (values - (values.flat[0] if axis is None else values[0])).std(axis)
    return np.where(deviation > 0, deviation, 1.0)


def fit_scaler(
    scaling: str | None, X: np.ndarray, y: np.ndarray, groups: list[int], spec: WindowSpec
) -> Scaler:
    """Fit to columns that come in consecutive `groups`, one for each series, of these sizes."""
    if scaling is None:
        n, m = X.shape[1], y.shape[1]
        return Scaler(np.zeros(n), np.ones(n), np.zeros(m), np.ones(m))
    parts = np.split(X, np.cumsum(groups[:-1]), axis=1)
    means = np.array([part.flat[0] + (part - part.flat[0]).mean() for part in parts])
    spreads = np.array([spread(part, None) for part in parts])
    offset, scale = np.repeat(means, groups), np.repeat(spreads, groups)
    n_targets = spec.n_targets
    if not n_targets:
        return Scaler(offset, scale, y[0] + (y - y[0]).mean(0), spread(y))
    y_offset, y_scale = (np.tile(v[:n_targets], spec.horizon) for v in (means, spreads))
    if scaling == "standard":
        return Scaler(offset, scale, y_offset, y_scale)

    lags = groups[0]
    weights = np.full((lags, 1), (1 - _WEIGHT_OF_LATEST) / lags)
    weights[-1] += _WEIGHT_OF_LATEST
    scaler = Scaler(offset, scale, 0 * y_offset, np.ones_like(y_scale), n_targets, weights)
    if spec.panel and lags > 1:
        return replace(scaler, own_scale=True)
    centred, shift, _ = scaler.transform(X)
    levels = shift[:, :n_targets]
    windows = centred[:, : n_targets * lags].reshape(len(X), n_targets, lags)
    moves = np.concatenate([windows, (y[:, :n_targets] - levels)[..., None]], axis=2)
    sizes = np.sqrt(np.einsum("rwl,rwl->w", moves, moves) / moves[:, 0].size)
    scaler = replace(scaler, y_scale=np.tile(np.where(sizes > 0, sizes, 1), spec.horizon))
    reverts = _is_mean_reverting(
        *scaler.standardise(X, y), levels, has_regressors=len(groups) > n_targets
    )
    if not reverts.any():
        return scaler
    gain = reverts / spread(levels) / lags**0.5
    # A regressor that stays on takes the level as far as it has so far taken single values.
    seen = y[:, :n_targets] if len(groups) > n_targets else levels
    hint = np.array([seen.min(0), seen.max(0), levels.mean(0), gain])
    return replace(scaler, level_hint=hint[..., None])


def _is_mean_reverting(
    inputs: np.ndarray, targets: np.ndarray, levels: np.ndarray, *, has_regressors: bool
) -> np.ndarray:
    """Mark the series that plainly return from a window's level, which centring would hide.

    Blind to its level, such a series drifts away when rolled forward. The test is like Dickey
    and Fuller's: the level's coefficient must be six standard errors below zero, or four where
    regressors or a large effect give a reason to expect it.
    """
    n_targets = levels.shape[1]
    freedom = len(inputs) - inputs.shape[1] - 2
    if freedom < 10:
        return np.zeros(n_targets, dtype=bool)
    both = np.hstack([levels / spread(levels), targets[:, :n_targets]])
    both, inputs = both - both.mean(0), inputs - inputs.mean(0)
    gram = inputs.T @ inputs + 1e-9 * len(inputs) * np.eye(inputs.shape[1])
    level, target = np.hsplit(both - inputs @ np.linalg.solve(gram, inputs.T @ both), 2)
    squares = ((level**2).mean(0) + 1e-9) * ((target**2).mean(0) + 1e-9)
    correlation = (level * target).mean(0) / np.sqrt(squares)
    standard_errors = correlation * np.sqrt(freedom / np.maximum(1 - correlation**2, 1e-12))
    return standard_errors < np.where(has_regressors | (correlation**2 > 0.15), -4, -6)
