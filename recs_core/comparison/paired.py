"""The paired test: each retriever against each other, on the same requests."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recs_core.comparison.statistics import clustered_error, half_width, p_values
from recs_core.numerics.arrays import Float64Array, Int64Array
from recs_core.numerics.kernels import kernel

_ROUNDING = 1e-12


class Differences(NamedTuple):
    """Each array is retrievers × retrievers, for the row's figure minus the column's."""

    means: Float64Array
    """Each retriever's own figure."""
    delta: Float64Array
    error: Float64Array
    """The standard error, clustered by user. NaN for one user."""
    differing: Float64Array
    """The number of users for whom the two differ at all."""
    users: int
    requests: int

    @property
    def half_width(self) -> Float64Array:
        """Of the 95% interval."""
        return half_width(self.error, self.users)

    @property
    def p_value(self) -> Float64Array:
        return p_values(self.delta, self.error, self.users)


@dataclass(frozen=True, eq=False)
class Sample:
    """Several retrievers' results on the same requests. A figure is `Σ totals / Σ sizes`."""

    totals: Float64Array
    """Requests × retrievers."""
    sizes: Float64Array
    users: Int64Array
    """Who made each request, numbered from 0 with no gaps."""
    folds: Int64Array

    @classmethod
    def of(cls, values: Float64Array, users: pl.Series | None = None) -> Self:
        """Of one fold, with a row of `values` for each request; by default, each user has one."""
        count = len(values)
        numbers = np.arange(count) if users is None else users.rank("dense").to_numpy() - 1
        totals = np.column_stack([values]).astype(np.float64)
        return cls(totals, np.ones(count), numbers.astype(np.int64), np.ones(count, np.int64))

    @property
    def n_users(self) -> int:
        return int(self.users.max(initial=-1)) + 1

    def means(self) -> Float64Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(self.totals.sum(axis=0) / self.sizes.sum())

    def errors(self) -> Float64Array:
        """The standard error of each retriever's own figure."""
        totals, sizes = self._by_user
        squares = np.einsum("ur,ur->r", totals, totals)
        return self._error(self.means(), squares, np.einsum("ur,u->r", totals, sizes))

    def differences(self) -> Differences:
        totals, sizes = self._by_user
        means = self.means()
        delta = means[:, None] - means
        delta[np.abs(delta) < _ROUNDING] = 0
        squares, differing = _squared_differences(totals)
        products = np.einsum("ur,u->r", totals, sizes)
        error = self._error(delta, squares, products[:, None] - products)
        return Differences(means, delta, error, differing, self.n_users, len(self.sizes))

    def by_fold(self) -> list["Sample"]:
        """The latest fold first."""
        folds = np.unique(self.folds)
        if len(folds) == 1:
            return [self]
        samples = []
        for own in (self.folds == fold for fold in folds):
            users = np.unique(self.users[own], return_inverse=True)[1]
            samples.append(Sample(self.totals[own], self.sizes[own], users, self.folds[own]))
        return samples

    @cached_property
    def _by_user(self) -> tuple[Float64Array, Float64Array]:
        """A user's requests are not independent, so they are added up first."""
        requests = len(self.users)
        if self.n_users == requests:
            return np.ascontiguousarray(self.totals), self.sizes
        owners = csr_array((np.ones(requests), (self.users, np.arange(requests))))
        return owners @ self.totals, owners @ self.sizes

    def _error(
        self, mean: Float64Array, squares: Float64Array, products: Float64Array
    ) -> Float64Array:
        sizes = self._by_user[1]
        return clustered_error(mean, squares, products, (sizes**2).sum(), sizes.sum(), self.n_users)


@kernel
def _squared_differences(totals: Float64Array) -> tuple[Float64Array, Float64Array]:
    """For each pair of columns, the sum of their squared differences, and how many are not 0."""
    size = totals.shape[1]
    squares, differing = np.zeros((size, size)), np.zeros((size, size))
    for row in totals:
        for a in range(size):
            for b in range(size):
                difference = row[a] - row[b]
                squares[a, b] += difference * difference
                differing[a, b] += difference != 0
    return squares, differing
