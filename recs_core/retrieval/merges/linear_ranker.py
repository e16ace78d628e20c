"""The network's linear term alone. It is quick to fit, and shows which members matter."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from recs_core.numerics.arrays import Float32Array, Float64Array, Int64Array
from recs_core.numerics.kernels import kernel
from recs_core.numerics.linear_algebra import serial_blas
from recs_core.numerics.parallel import thread_map
from recs_core.retrieval.merges.features import MergeLayout
from recs_core.retrieval.merges.network import WEIGHT_DECAY
from recs_core.retrieval.merges.training_lists import TrainingLists, cross_entropy

_PARTS = 4


class LinearRanker:
    """Members are given by their positions among those that the lists were made with."""

    def __init__(self, lists: TrainingLists, layout: MergeLayout) -> None:
        self.lists, self.layout = lists, layout
        self._all = _columns(range(layout.members), layout)
        self._weights, self._curvature = self._fit(self._all, np.zeros(len(self._all)))

    def network(self, members: Sequence[int]) -> Float32Array:
        """A network of one unit for these members alone.

        Its fit starts where the curvature of the fit on all members says that it will end.
        """
        layout = self.layout._replace(members=len(members))
        columns = _columns(members, self.layout)
        own = [self._all.index(column) for column in columns]
        pull = self._curvature[own] @ self._weights
        start = np.linalg.solve(self._curvature[np.ix_(own, own)], pull)
        weights = self._fit(columns, start.astype(np.float64))[0]
        unit = np.zeros((1, layout.size + 2), np.float32)
        unit[0, _columns(range(len(members)), layout)], unit[0, -1] = weights, 1
        return unit

    def order(self) -> list[int]:
        """The members, the most useful first.

        The one whose loss would cost least goes, again and again. That cost comes from the
        curvature, with no new fit (Hassibi and Stork, Optimal brain surgeon, 1993).
        """
        left = list(range(self.layout.members))
        dropped = list[int]()
        weights, inverse = self._weights, np.linalg.inv(self._curvature)

        def cost(member: int) -> float:
            own = slice(2 * member, 2 * member + 2)
            return float(weights[own] @ np.linalg.solve(inverse[own, own], weights[own]))

        while left:
            left.remove(least := min(reversed(left), key=cost))
            dropped.append(least)
            own = slice(2 * least, 2 * least + 2)
            spread = np.linalg.solve(inverse[own, own], inverse[own]).T
            weights, inverse = weights - spread @ weights[own], inverse - spread @ inverse[own]
        return dropped[::-1]

    def _fit(self, columns: list[int], start: Float64Array) -> tuple[Float64Array, Float64Array]:
        """The weights with the least cross-entropy, and its Hessian there."""
        from scipy.optimize import minimize  # slow to import, and serving has no use for it

        indptr, features, shifts, targets = self.lists
        x = features.take(columns, axis=1)
        mass = targets.sum(dtype=np.float64)
        ends = np.linspace(0, self.lists.n_lists, _PARTS + 1).astype(int)
        parts = [indptr[first : last + 1] for first, last in pairwise(ends)]

        @lru_cache(1)
        def at(point: tuple[float, ...]) -> tuple[float, Float64Array, Float64Array]:
            weights = np.array(point)
            single = weights.astype(np.float32)
            sums = thread_map(lambda part: _expansion(single, part, x, shifts, targets), parts)
            loss, slope, curvature = (sum(terms) / mass for terms in zip(*sums, strict=True))
            return (
                loss + WEIGHT_DECAY * weights @ weights / 2,
                slope + WEIGHT_DECAY * weights,
                curvature + WEIGHT_DECAY * np.eye(len(weights)),
            )

        with serial_blas():
            found = minimize(
                lambda weights: at(tuple(weights))[:2],
                start,
                method="trust-exact",
                jac=True,
                hess=lambda weights: at(tuple(weights))[2],
                options={"gtol": 3e-3, "maxiter": 20},
            )
        return found.x, found.hess


@kernel
def _expansion(
    weights: Float32Array,
    indptr: Int64Array,
    features: Float32Array,
    shifts: Float32Array,
    targets: Float32Array,
) -> tuple[float, Float64Array, Float64Array]:
    """The cross-entropy of these lists, its slope and its curvature."""
    width = len(weights)
    loss, slope, curvature = 0.0, np.zeros(width), np.zeros((width, width))
    for own in range(len(indptr) - 1):
        rows = slice(indptr[own], indptr[own + 1])
        x, shift, target = features[rows], shifts[rows], targets[rows]
        logits = np.dot(x, weights)
        for row in range(len(x)):
            logits[row] += shift[row]
        expected = np.empty_like(logits)
        loss += cross_entropy(logits, target, expected)

        weighted, mass = np.empty_like(x), 0.0
        for row in range(len(x)):
            mass += target[row]
            for a in range(width):
                weighted[row, a] = expected[row] * x[row, a]
        mean, wanted, squares = np.dot(expected, x), np.dot(target, x), np.dot(weighted.T, x)
        for a in range(width):
            slope[a] += mean[a] - wanted[a]
            share = mean[a] / mass
            for b in range(width):
                curvature[a, b] += squares[a, b] - share * mean[b]
    return loss, slope, curvature


def _columns(members: Sequence[int], among: MergeLayout) -> list[int]:
    return [*(2 * member + part for member in members for part in (0, 1)), *among.of_items]
