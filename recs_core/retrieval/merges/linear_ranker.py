"""The network's linear term alone. It is quick to fit, and shows which members matter."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from recs_core.numerics.arrays import Float32Array, Float64Array, offsets
from recs_core.numerics.linear_algebra import serial_blas
from recs_core.retrieval.merges.features import Layout
from recs_core.retrieval.merges.network import TrainingList

_DECAY = 1e-3


class LinearRanker:
    """Members are given by their positions among those that the lists were made with."""

    def __init__(self, lists: Sequence[TrainingList], layout: Layout) -> None:
        self.x, self.shifts, targets = (np.concatenate(part) for part in zip(*lists, strict=True))
        self.layout = layout
        self.sizes = np.array([len(each.targets) for each in lists])
        self.targets = targets / targets.sum(dtype=np.float64)
        self.indptr = offsets(self.sizes)

    def network(self, members: Sequence[int]) -> Float32Array:
        """A network of one unit for these members alone."""
        layout = self.layout._replace(members=len(members))
        weights = self._fit(members)[0]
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
        weights, curvature = self._fit(left)
        inverse = np.linalg.inv(curvature)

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

    def _fit(self, members: Sequence[int]) -> tuple[Float64Array, Float64Array]:
        """The weights with the least cross-entropy, and its Hessian there."""
        x = self.x.take(_columns(members, self.layout), axis=1)
        starts = self.indptr[:-1]
        mass = np.add.reduceat(self.targets, starts)
        wanted = self.targets @ x

        def log_chances(weights: Float64Array) -> Float64Array:
            logits = (x @ weights.astype(np.float32) + self.shifts).astype(np.float64)
            logits -= np.repeat(np.maximum.reduceat(logits, starts), self.sizes)
            logits -= np.repeat(np.log(np.add.reduceat(np.exp(logits), starts)), self.sizes)
            return np.asarray(logits)

        def expected(logs: Float64Array) -> Float32Array:
            return np.asarray(np.exp(logs) * np.repeat(mass, self.sizes), np.float32)

        def loss(weights: Float64Array) -> tuple[float, Float64Array]:
            logs = log_chances(weights)
            value = _DECAY * weights @ weights / 2 - self.targets @ logs
            return float(value), expected(logs) @ x - wanted + _DECAY * weights

        def hessian(weights: Float64Array) -> Float64Array:
            shares = expected(log_chances(weights))
            means = csr_array((shares, np.arange(len(x)), self.indptr)) @ x
            spread = (x.T * shares) @ x - (means.T / mass) @ means
            return np.asarray(spread + _DECAY * np.eye(len(weights)))

        with serial_blas():
            start = np.zeros(x.shape[1])
            limits = {"gtol": 3e-3, "maxiter": 20}
            found = minimize(
                loss, start, method="trust-exact", jac=True, hess=hessian, options=limits
            )
        return found.x, found.hess


def _columns(members: Sequence[int], among: Layout) -> list[int]:
    return [*(2 * member + part for member in members for part in (0, 1)), *among.of_items]
