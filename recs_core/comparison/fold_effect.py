"""The users of one fold share that week's luck, which may favour one retriever for all of them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from recs_core.comparison.paired import Differences, Sample
from recs_core.comparison.statistics import p_values
from recs_core.numerics.arrays import Float64Array, Int64Array


class FoldDifferences(NamedTuple):
    """Over all folds together, and in each."""

    pooled: Differences
    folds: Sequence[Differences]

    @classmethod
    def of(cls, sample: Sample) -> Self:
        pooled, folds = sample.differences(), sample.by_fold()
        return cls(pooled, [each.differences() for each in folds] if folds[1:] else [pooled])

    @property
    def folds_won(self) -> Int64Array:
        return np.asarray(np.sum([fold.delta > 0 for fold in self.folds], axis=0))

    def excess_variance(self) -> Float64Array:
        """For each pair, the variance between the folds, over what the users alone would give."""
        count = len(self.folds)
        within = np.mean([np.nan_to_num(fold.error) ** 2 for fold in self.folds], axis=0)
        # Users who recur make folds alike, by as much as they widen the pooled error.
        expected = np.maximum(count * (within - self.pooled.error**2) / (count - 1), within / 4)
        between = np.var([fold.delta for fold in self.folds], axis=0, ddof=1)
        is_measured = np.tril(expected > 0)
        return np.asarray(between[is_measured] / expected[is_measured])


class FoldEffect(NamedTuple):
    """How much more the folds differ than their users' noise explains.

    A few folds say little about one pair of retrievers, so it is measured over all pairs.
    """

    factor: float = 1
    """By which it widens a standard error."""
    freedom: int = 0
    """The degrees of freedom behind `factor`. With one fold there are none."""
    requests: int = 1
    """How many it was measured on."""

    @classmethod
    def of(cls, by_budget: Iterable[FoldDifferences], generators: int) -> Self:
        """Merges follow their members, so only the `generators` count as independent."""
        by_budget = list(by_budget)
        pooled, folds = by_budget[0]
        if len(folds) == 1:
            return cls()
        ratios = np.concatenate([each.excess_variance() for each in by_budget])
        factor = float(np.sqrt(ratios.mean())) if len(ratios) else 1.0
        independent = min(generators, len(pooled.means))
        return cls(factor, max(1, independent - 1) * (len(folds) - 1), pooled.requests)

    def widened(self, differences: Differences) -> Float64Array:
        """The standard errors. A smaller group has more noise of its own, and the same luck."""
        share = min(1, differences.requests / self.requests)
        return np.asarray(differences.error * np.sqrt(1 + (self.factor**2 - 1) * share))

    def p_value(self, differences: FoldDifferences) -> Float64Array:
        """Of a difference being luck. It is 1 unless most folds agree.

        One week may make a lead small and the next large. If the lead is clear in every fold, its
        weakest fold speaks for it, however much the others vary.
        """
        pooled, folds = differences
        if not self.freedom:
            return np.zeros_like(pooled.delta)
        won = differences.folds_won
        agreeing = np.where(pooled.delta > 0, won, won.T)
        p = p_values(pooled.delta, self.widened(pooled), self.freedom + 1)
        if len(folds) > 1:
            weakest = np.max([fold.p_value for fold in folds], axis=0)
            p = np.where(agreeing == len(folds), np.minimum(p, weakest), p)
        return np.where(2 * agreeing > len(folds), p, 1)
