"""Means over users who may recur in several folds, and how far a difference can be trusted."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recs_core.evaluation.statistics import clustered_error, p_values
from recs_core.numerics.arrays import Float64Array, Int64Array, Mask
from recs_core.numerics.parallel import thread_map

_LANDSLIDE = 10
"""So many standard errors, by the users and by the folds alike."""


class Estimate(NamedTuple):
    """Of several means at once."""

    mean: Float64Array
    error: Float64Array
    folds_won: Int64Array
    folds_lost: Int64Array
    """In how many folds the mean is above 0, and below."""
    fold_error: Float64Array
    """The standard error that the spread of the folds' own means gives. NaN for one fold."""


@dataclass(frozen=True, eq=False)
class Units:
    """What a figure is the mean over: users, each once for every fold that judges them."""

    users: Int64Array
    """From 0, with no gaps."""
    folds: Int64Array
    weights: Float64Array

    @classmethod
    def of(cls, user_ids: pl.Series, folds: pl.Series, weights: pl.Series) -> Self:
        users = user_ids.rank("dense") - 1 if folds.n_unique() > 1 else np.arange(len(folds))
        return cls(np.asarray(users, np.int64), folds.to_numpy(), weights.to_numpy())

    @cached_property
    def n_users(self) -> int:
        return int(self.users.max(initial=-1)) + 1

    @cached_property
    def by_fold(self) -> list[Mask]:
        return [self.folds == fold for fold in np.unique(self.folds)]

    @cached_property
    def _by_user(self) -> csr_array:
        return csr_array((self.weights, (self.users, np.arange(len(self.users)))))

    def within(self, fold: Mask) -> "Units":
        return Units(np.arange(fold.sum()), self.folds[fold], self.weights[fold])

    def mean(self, values: Float64Array) -> Float64Array:
        return np.asarray((values * self.weights).sum(axis=1) / self.weights.sum())

    def estimate(self, values: Float64Array) -> Estimate:
        """Of the mean of each row. The standard error is clustered by user."""
        totals, sizes = values * self.weights, self.weights
        mean = totals.sum(axis=1) / sizes.sum()
        means, fold_error, folds = mean[None], np.full(len(mean), np.nan), len(self.by_fold)
        if folds > 1:
            means = np.array([totals[:, f].sum(axis=1) / sizes[f].sum() for f in self.by_fold])
            fold_error = means.std(axis=0, ddof=1) / np.sqrt(folds)
            totals, sizes = (self._by_user @ totals.T).T, self._by_user.sum(axis=1)
        moments = (
            np.einsum("ij,ij->i", totals, totals),
            np.einsum("ij,j", totals, sizes),
            (sizes**2).sum(),
        )
        error = clustered_error(mean, *moments, sizes.sum(), self.n_users)
        won, lost = (means > 1e-12).sum(axis=0), (means < -1e-12).sum(axis=0)
        return Estimate(mean, error, won, lost, fold_error)

    def each_pair(self, values: Float64Array) -> Estimate:
        """Of each row minus each other, as rows × rows."""
        parts = thread_map(
            lambda at: self.estimate(values[at] - values[: at + 1]), range(len(values))
        )
        lower = np.zeros((len(Estimate._fields), len(values), len(values)))
        for at, part in enumerate(parts):
            lower[:, at, : at + 1] = part
        mean, error, won, lost, fold_error = lower
        return Estimate(
            mean - mean.T,
            error + error.T,
            (won + lost.T).astype(np.int64),
            (lost + won.T).astype(np.int64),
            fold_error + fold_error.T,
        )

    def excess_spread(self, values: Float64Array) -> Float64Array:
        """For each row, the variance between its folds' means, over what users alone would give."""
        errors = [self.within(fold).estimate(values[:, fold]).error for fold in self.by_fold]
        within, k = np.mean(np.nan_to_num(errors) ** 2, axis=0), len(errors)
        pooled = self.estimate(values)
        # Users who recur make folds alike, by as much as they widen the pooled error.
        expected = np.maximum(k * (within - pooled.error**2) / (k - 1), within / 4)
        between = k * pooled.fold_error**2
        return np.asarray(between[expected > 0] / expected[expected > 0])


class Luck(NamedTuple):
    """How much a whole fold favours one retriever over another, beyond its users' own noise.

    A few folds say little about one pair of retrievers, so this is measured over all pairs.
    """

    folds: int = 1
    factor: float = 1
    """By which it widens a standard error."""
    freedom: int = 0
    """The degrees of freedom behind `factor`."""

    @classmethod
    def of(cls, units: Units, recalls: Iterable[Float64Array], generators: int) -> "Luck":
        """`recalls` has, for each budget, retrievers × units."""
        if (folds := len(units.by_fold)) == 1:
            return cls()
        gaps = (each[:at] - each[at] for each in recalls for at in range(1, len(each)))
        ratios = np.concatenate([np.empty(0), *map(units.excess_spread, gaps)])
        factor = np.sqrt(ratios.mean()) if len(ratios) else 1
        return cls(folds, float(factor), max(1, generators - 1) * (folds - 1))

    def for_share(self, share: float, folds: int) -> "Luck":
        """For a segment with this share of the users, whose own noise is that much greater."""
        factor = np.sqrt(1 + (self.factor**2 - 1) * min(1, share))
        return self._replace(folds=folds, factor=float(factor))

    def p_values(self, gap: Estimate) -> Float64Array:
        """Two-sided, of a difference being this luck. It is 1 unless most folds agree."""
        if not self.freedom:
            return np.zeros(len(gap.mean))
        p = p_values(gap.mean, gap.error * self.factor, self.freedom + 1)
        # With few folds even a landslide has a large p, and other pairs' luck must not hide one.
        is_landslide = np.abs(gap.mean) > _LANDSLIDE * np.maximum(gap.error, gap.fold_error)
        agreeing = np.where(gap.mean > 0, gap.folds_won, gap.folds_lost)
        return np.where(2 * agreeing > self.folds, np.where(is_landslide, 0, p), 1)
