"""Ridge regressions of many series, with a penalty for each group of columns chosen by evidence.

Coefficient j of series i is drawn around a mean that the series share, with variance
σ_i² v_i,g(j). The variances follow MacKay's updates, v_g = |β_g|² / (σ² γ_g), where γ_g counts the
group's well-determined coefficients. A group with nothing to add is switched off.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from skhess.series.filters import ratio

_VARIANCES = (1e-9, 1e8)
_ITERATIONS = 3
#: In multiples of the plain update's step in the log of a variance.
_LONGEST_STEP = 3
#: A series' own variances count the shared ones as this many coefficients' worth of evidence.
_WEIGHT_OF_SHARED = 2


@dataclass(frozen=True)
class Moments:
    """Weighted sums of products of [X, y], for each series."""

    #: (series, columns + 1, columns + 1)
    gram: np.ndarray
    #: (series,): the sum of the rows' weights.
    count: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, weights: np.ndarray) -> Self:
        """Sum a (series, columns + 1, rows) table over its rows, overwriting it."""
        table *= np.sqrt(weights)[:, None]
        return cls(table @ table.mT, weights.sum(1))

    @classmethod
    def total(cls, blocks: list["Moments"]) -> Self:
        """Add up other rows of the same series."""
        return cls(reduce(np.add, [b.gram for b in blocks]), np.sum([b.count for b in blocks], 0))

    @classmethod
    def join(cls, parts: list["Moments"]) -> Self:
        """Put other series side by side."""
        return cls(
            np.concatenate([p.gram for p in parts]), np.concatenate([p.count for p in parts])
        )

    def about(self, mean: np.ndarray) -> "Moments":
        """Return the moments with X @ mean taken from y. The mean may differ by series."""
        gram, weights = self.gram.copy(), _residual(np.atleast_2d(mean))
        products = (self.gram @ weights[..., None])[..., 0]
        gram[:, -1] = gram[:, :, -1] = products
        gram[:, -1, -1] = np.sum(products * weights, axis=1)
        return Moments(gram, self.count)

    def squares(self, weights: np.ndarray) -> np.ndarray:
        """Return each series' sum of squares of [X, y] @ weights."""
        return (weights[:, None] @ self.gram @ weights[..., None])[:, 0, 0]

    def precision(self, coefficients: np.ndarray) -> np.ndarray:
        """Return 1 over each series' residual variance; 0 where y never varies."""
        left = np.maximum(self.squares(_residual(coefficients)), 1e-10 * self.gram[:, -1, -1])
        return ratio(self.count, left)


@dataclass(frozen=True)
class Prior:
    """What the series have in common."""

    #: Each column's group.
    groups: np.ndarray
    #: By column, or by series and column.
    mean: np.ndarray
    #: By group.
    variances: np.ndarray
    #: By group: how many times noisier its coefficients are than white noise would make them.
    inflation: np.ndarray

    @classmethod
    def rough(cls, blocks: list[Moments], groups: np.ndarray) -> Self:
        """Learn the shared mean, and first variances, from the moments of blocks of time."""
        moments, ones = Moments.total(blocks), np.ones(groups.max() + 1)
        prior = cls(groups, np.zeros(len(groups)), ones, ones)
        if len(moments.count) > 1 and moments.gram[:, -1, -1].any():
            pooled = _pooled(moments)
            prior = replace(prior, mean=prior._refined(pooled).coefficients(pooled)[0])
        return prior._improved(blocks)

    @classmethod
    def fit(cls, blocks: list[Moments], groups: np.ndarray) -> Self:
        """Take a second round, since the inflation and the variances depend on each other."""
        return cls.rough(blocks, groups)._improved(blocks)

    def _improved(self, blocks: list[Moments]) -> Self:
        moments = Moments.total(blocks)
        return replace(self, inflation=self._inflation(blocks, moments))._refined(moments)

    def own_variances(self, moments: Moments) -> np.ndarray:
        """Return each series' variances, by column."""
        squares, determined = self._evidence(moments.about(self.mean))
        shared = _WEIGHT_OF_SHARED * self.variances
        variances = (squares + shared) / (determined + _WEIGHT_OF_SHARED)
        return variances.clip(*_VARIANCES)[:, self.groups]

    def coefficients(self, moments: Moments, variances: np.ndarray | None = None) -> np.ndarray:
        if variances is None:
            variances = self.own_variances(moments)
        products = moments.gram[:, :-1] @ _residual(np.atleast_2d(self.mean))[..., None]
        deviations = np.linalg.solve(_penalised(moments.gram, variances), products)
        return self.mean + deviations[..., 0]

    def explained(self, moments: Moments, columns: list[np.ndarray]) -> list[float]:
        """Return the sum of squares that each mask's columns account for, in noise variances."""
        coefficients = self.coefficients(moments)
        precision = moments.precision(coefficients)
        deflated = coefficients / np.sqrt(self.inflation[self.groups])
        weights = [np.pad(deflated * mask, [(0, 0), (0, 1)]) for mask in columns]
        return [float(moments.squares(each) @ precision) for each in weights]

    def _refined(self, moments: Moments) -> Self:
        moments, prior = moments.about(self.mean), self
        for _ in range(_ITERATIONS):
            squares, determined = prior._evidence(moments)
            factor = squares.sum(0) / (determined.sum(0) + 1e-12) / prior.variances
            # A poorly determined group moves slowly, so it takes Newton's longer step.
            share = determined.mean(0) / np.bincount(self.groups)
            variances = prior.variances * factor ** (1 / np.maximum(share, 1 / _LONGEST_STEP))
            prior = replace(prior, variances=variances.clip(*_VARIANCES))
        return prior

    def _evidence(self, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
        """Return |β_g|² / σ² and γ_g, each as (series, groups)."""
        gram, variances = moments.gram, self.variances[self.groups]
        inverse = np.linalg.inv(_penalised(gram, variances))
        beta = (inverse @ gram[:, :-1, -1:])[..., 0]
        determined = (1 - np.diagonal(inverse, axis1=1, axis2=2) / variances).clip(0, 1)
        total = gram[:, -1, -1]
        left = np.maximum(total - np.sum(beta * gram[:, :-1, -1], axis=1), 1e-10 * total)
        precision = ratio(np.maximum(moments.count - 2, 1), left)[:, None]
        membership = np.eye(len(self.variances))[self.groups]
        squares = beta**2 @ membership * precision / self.inflation
        return squares, (precision > 0) * (determined @ membership)

    def _inflation(self, blocks: list[Moments], moments: Moments) -> np.ndarray:
        """Compare the blocks' disagreement with that of white noise, as clustered errors do."""
        coefficients = self.coefficients(moments, self.variances[self.groups])
        precision, residual = moments.precision(coefficients), _residual(coefficients)
        scores = np.array([(block.gram @ residual[..., None])[:, :-1, 0] for block in blocks])
        found = precision @ scores.var(0, ddof=1) * len(blocks)
        white = (precision > 0) @ np.diagonal(moments.gram, axis1=1, axis2=2)[:, :-1]
        factors = ratio(np.bincount(self.groups, found), np.bincount(self.groups, white))
        return np.maximum(factors, 1)


def _pooled(moments: Moments) -> Moments:
    """Return the moments of one regression, in which each series counts against its variance."""
    variance = moments.gram[:, -1, -1] / (moments.count + 1e-9)
    weights = ratio(variance > 0, variance + np.median(variance))
    return Moments(np.tensordot(weights, moments.gram, 1)[None], moments.count.sum(keepdims=True))


def _residual(coefficients: np.ndarray) -> np.ndarray:
    """Return the weights of [X, y] that give y - X @ coefficients."""
    return np.hstack([-coefficients, np.ones((len(coefficients), 1))])


def _penalised(gram: np.ndarray, variances: np.ndarray) -> np.ndarray:
    matrix, diagonal = gram[:, :-1, :-1].copy(), np.arange(gram.shape[1] - 1)
    matrix[:, diagonal, diagonal] *= 1 + 1e-10
    matrix[:, diagonal, diagonal] += 1 / variances
    return matrix
