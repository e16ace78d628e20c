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


class Estimate(NamedTuple):
    """Of several means at once."""

    mean: Float64Array
    error: Float64Array
    folds_won: Int64Array
    folds_lost: Int64Array
    """In how many folds the mean is above 0, and below."""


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

    def mean(self, values: Float64Array) -> Float64Array:
        return np.asarray((values * self.weights).sum(axis=1) / self.weights.sum())

    def estimate(self, values: Float64Array) -> Estimate:
        """Of the mean of each row. The standard error is clustered by user."""
        mean, totals, sizes = self.mean(values), values * self.weights, self.weights
        by_fold = mean[None]
        if len(self.by_fold) > 1:
            by_fold = np.array([totals[:, fold].sum(axis=1) for fold in self.by_fold])
            totals, sizes = (self._by_user @ totals.T).T, self._by_user.sum(axis=1)
        moments = (totals**2).sum(axis=1), (totals * sizes).sum(axis=1), (sizes**2).sum()
        error = clustered_error(mean, *moments, sizes.sum(), self.n_users)
        return Estimate(mean, error, (by_fold > 1e-12).sum(axis=0), (by_fold < -1e-12).sum(axis=0))

    def excess_spread(self, values: Float64Array) -> Float64Array:
        """For each row, the variance between its folds' means, over what users alone would give."""
        parts = [
            Units(np.arange(fold.sum()), self.folds[fold], self.weights[fold]).estimate(
                values[:, fold]
            )
            for fold in self.by_fold
        ]
        between = np.var([part.mean for part in parts], axis=0, ddof=1)
        within, k = np.mean([np.nan_to_num(part.error) ** 2 for part in parts], axis=0), len(parts)
        # Users who recur make folds alike, by as much as they widen the pooled error.
        expected = np.maximum(k * (within - self.estimate(values).error ** 2) / (k - 1), within / 4)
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

    def p_values(self, gap: Estimate, users: int, folds: int | None = None) -> Float64Array:
        """Two-sided. A difference must also outlast this luck, and hold in most of its `folds`."""
        p = p_values(gap.mean, gap.error, users)
        if self.folds == 1:
            return p
        agreeing = np.where(gap.mean > 0, gap.folds_won, gap.folds_lost)
        widened = p_values(gap.mean, gap.error * self.factor, self.freedom + 1)
        p = np.where(gap.error > 0, np.maximum(p, widened), p)
        return np.where(2 * agreeing > (folds or self.folds), p, 1)
