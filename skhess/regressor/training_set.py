"""A training set made ready for networks: scaled, fitted linearly, and split into blocks."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from skhess._utils.sampling import chunks
from skhess.network.hardware import stack_budget
from skhess.network.run import Fold
from skhess.network.settings import Settings
from skhess.regressor.examples import Examples
from skhess.regressor.ridge import Ridge, fit_ridge, inverse_variance_weights, refit_ridge
from skhess.regressor.scaling import fit_scaler
from skhess.regressor.stability import damping
from skhess.series.splits import cross_fit

#: Networks fit the skip's residual magnified to unit size, but never by more than 1 over this.
_SMALLEST_RESIDUAL = 1e-3
#: With fewer rows than this, one wild stretch could decide an unweighted linear fit.
_FEW_ROWS = 200


class TrainingSet:
    """Examples prepared under some settings. Candidates with the same `key` can share one."""

    @staticmethod
    def key(settings: Settings) -> Hashable:
        """Return the settings that preparation depends on."""
        linear = (settings.lags, settings.scaling, settings.linear_skip, settings.fit_intercept)
        splits = (settings.n_networks, settings.early_stopping == "validation")
        return linear, splits, settings.device, settings.dtype

    def __init__(self, examples: Examples, settings: Settings) -> None:
        self.examples, self._settings = examples, settings
        spec = examples.spec
        groups = spec.select(settings.lags)
        columns = np.concatenate(groups)
        self.n_inputs = len(columns)
        self.columns = None if np.array_equal(columns, range(spec.n_columns)) else columns

        X, y = examples.sample
        X = self._selected(X)
        self.scaler = fit_scaler(settings.scaling, X, y, [len(group) for group in groups], spec)
        self.inputs, self.targets = self.scaler.standardise(X, y)

        #: The final linear fit, to all rows.
        self.skip: np.ndarray | None = None
        #: The size of what that leaves over, which is the unit of the networks' outputs.
        self.residual_scale = 1.0
        if settings.linear_skip:
            self._weights = self._row_weights()
            self._ridge = fit_ridge(
                self.inputs, self.targets, self._weights, intercept=settings.fit_intercept
            )
            self.skip = self._stable(self._ridge)
        if settings.linear_skip and settings.scaling is not None:
            size = max(self._ridge.error.mean(), _SMALLEST_RESIDUAL**2 * np.mean(self.targets**2))
            self.residual_scale = float(size**0.5) or 1.0

        #: Each network's (training rows, held-out rows); empty if none are held out.
        self.splits = []
        if settings.early_stopping == "validation":
            self.splits = cross_fit(examples.times, spec.horizon, settings.n_networks)
        #: For each split, the linear fit that has not seen its held-out rows.
        self.split_skips = [self._skip_on(train) for train, _ in self.splits]

    @cached_property
    def folds(self) -> list[Fold]:
        def in_network_units(skip: np.ndarray | None) -> Tensor | None:
            return None if skip is None else self.tensor(skip / self.residual_scale)

        if not self.splits:
            rows = np.arange(len(self.examples), dtype=np.int32)
            return [Fold(rows, rows[:0], in_network_units(self.skip))] * self._settings.n_networks
        return [
            Fold(train, np.arange(held.start, held.stop, dtype=np.int32), in_network_units(skip))
            for (train, held), skip in zip(self.splits, self.split_skips, strict=True)
        ]

    def take(self, rows: np.ndarray) -> Tensor:
        """Return rows as the networks train on them: [inputs, 1, targets]."""
        if self._table is None:
            return self._build(rows)
        return self._table.index_select(0, torch.from_numpy(rows).to(self._table.device))

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._settings.device, self._settings.dtype)

    @cached_property
    def _table(self) -> Tensor | None:
        """All rows, on the device, unless they are too many: then they are made as needed."""
        n_rows, width = len(self.examples), self.n_inputs + 1 + self.targets.shape[1]
        if n_rows == len(self.inputs):
            return self._pack(self.inputs, self.targets)
        if n_rows * width * self._settings.dtype.itemsize > 4 * stack_budget(self._settings.device):
            return None
        parts = chunks(n_rows, 2**18 // width)
        return torch.cat([self._build(np.arange(rows.start, rows.stop)) for rows in parts])

    def _build(self, rows: np.ndarray) -> Tensor:
        X, y = self.examples.take(rows)
        return self._pack(*self.scaler.standardise(self._selected(X), y))

    def _pack(self, inputs: np.ndarray, targets: np.ndarray) -> Tensor:
        ones = np.ones((len(inputs), 1))
        return self.tensor(np.hstack([inputs, ones, targets / self.residual_scale])).contiguous()

    def _selected(self, X: np.ndarray) -> np.ndarray:
        return X if self.columns is None else X[:, self.columns]

    def _row_weights(self) -> np.ndarray:
        if self.scaler.own_scale:  # a jump after a calm window must not steer the whole panel
            return 1 / (1 + np.mean(self.targets**2, axis=1))
        present = np.ones(len(self.inputs))
        if self.scaler.n_windows and len(present) < _FEW_ROWS:
            windows = self.inputs[:, : self.scaler.n_windows * len(self.scaler.level_weights)]
            return inverse_variance_weights(np.sum(windows**2, axis=1), present)
        return present

    def _stable(self, ridge: Ridge) -> np.ndarray:
        """Damp an autoregression that would explode when rolled forward, unless it is exact."""
        recursive = self.scaler.n_windows == 1 == self.targets.shape[1]
        exact = ridge.error[0] < 1e-4 * np.mean(self.targets**2)
        if not recursive or exact or self.scaler.level_hint is not None:
            return ridge.coefficients
        level_weights = self.scaler.level_weights.T
        return ridge.damped(damping(ridge.coefficients[: level_weights.size].T, level_weights)[0])

    def _skip_on(self, train: np.ndarray) -> np.ndarray | None:
        if self.skip is None:
            return None
        kept = np.isin(self.examples.sample_rows, train, kind="table")
        X, y, weights = self.inputs[kept], self.targets[kept], self._weights[kept]
        return refit_ridge(
            X, y, weights, float(self._ridge.penalty), intercept=self._settings.fit_intercept
        )
