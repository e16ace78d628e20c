"""Implicit ALS (Hu, Koren and Volinsky, 2008), by conjugate gradients (Takács et al., 2011)."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.numerics.arrays import Arrays, Float32Array, Float64Array, Indices, Int64Array
from recs_core.numerics.kernels import kernel
from recs_core.numerics.linear_algebra import serial_blas
from recs_core.numerics.parallel import parallel_rows
from recs_core.numerics.transposing import transposed
from recs_core.retrieval.generators.factors import Factors
from recs_core.retrieval.scorers.sparse_rows import Csr, csr_parts
from recs_core.retrieval.scorers.weighting import Weighting, weigh

_FIT_STEPS = 3  # each solve starts from the last one's answer
_FOLD_IN_STEPS = 12  # a request's solve starts from zero
_MANY_ROWS, _TRIAL_ITERATIONS = 200_000, 3


class ALS(Factors):
    """A pair's confidence is `1 + alpha·value`. A user's factors are solved from their history."""

    KIND = "ALS"
    SPACE: ClassVar[dict[str, list[Any]]] = {
        "alpha": [0.3, 3, 10, 30],
        "l2": [3, 100],
        "binary": [False],
    }

    factors: int = Field(default=64, ge=1, le=1024)
    l2: float = Field(default=30, gt=0)
    alpha: float = Field(default=1, ge=0)
    iterations: int = Field(default=10, ge=1)
    binary: bool = True
    seed: int = Field(default=0, ge=0)

    def for_trials(self, train: Interactions) -> dict[str, Any]:
        is_slow = len(train) > _MANY_ROWS and self.iterations > _TRIAL_ITERATIONS
        return super().for_trials(train) | ({"iterations": _TRIAL_ITERATIONS} if is_slow else {})

    def learn(self, train: Interactions) -> Arrays:
        by_item = train.by_item(self.binary)
        by_item.data = 1 + self.alpha * by_item.data
        by_user = transposed(by_item)
        random = np.random.default_rng(self.seed)
        users = random.standard_normal((train.n_users, self.factors), np.float32) / np.float32(10)
        # Items start equal, so that two with the same users stay equal.
        items = np.zeros((train.n_items, self.factors), np.float32)
        with serial_blas():
            for _ in range(self.iterations):
                _solve_all(by_item, users, self._gram(users), items, _FIT_STEPS)
                _solve_all(by_user, items, self._gram(items), users, _FIT_STEPS)
            return {"items": items, "gram": self._gram(items)}

    def fold_in(
        self, arrays: Arrays, train: Interactions, requests: Requests, span: slice
    ) -> Float32Array:
        rule = (self.binary or train.binary, 0.0, 0)
        indptr = requests.indptr[span.start : span.stop + 1]
        rows = _confidences(indptr, requests.items, requests.values, rule, float(self.alpha))
        factors = np.zeros((span.stop - span.start, self.factors), np.float32)
        with serial_blas():
            _solve(*rows, arrays["items"], arrays["gram"], 0, factors, _FOLD_IN_STEPS)
        return factors

    def _gram(self, factors: Float32Array) -> Float32Array:
        return factors.T @ factors + np.float32(self.l2) * np.eye(self.factors, dtype=np.float32)


def _solve_all(
    confidence: csr_array, y: Float32Array, gram: Float32Array, x: Float32Array, steps: int
) -> None:
    rows = csr_parts(confidence)
    parallel_rows(lambda span: _solve(*rows, y, gram, span.start, x[span], steps), len(x))


@kernel
def _confidences(
    indptr: Int64Array, items: Indices, values: Float64Array, rule: Weighting, alpha: float
) -> Csr:
    starts = np.zeros(len(indptr), np.int32)
    size = indptr[-1] - indptr[0]
    indices = np.empty(size, np.int32)
    data = np.empty(size)
    for user in range(len(indptr) - 1):
        start, stop = indptr[user], indptr[user + 1]
        own, weights = weigh(items[start:stop], values[start:stop], rule)
        for at in range(len(own)):
            indices[starts[user] + at], data[starts[user] + at] = own[at], 1 + alpha * weights[at]
        starts[user + 1] = starts[user] + len(own)
    return starts, indices, data


@kernel
def _solve(
    indptr: Indices,
    indices: Indices,
    confidence: Float64Array,
    y: Float32Array,
    gram: Float32Array,
    first: int,
    x: Float32Array,
    steps: int,
) -> None:
    """Move each row of `x` towards the solution of `(gram + Yᵀ(C − I)Y) x = YᵀC 1`."""
    factors, longest = y.shape[1], 1
    for row in range(first, first + len(x)):
        longest = max(longest, indptr[row + 1] - indptr[row])
    gathered = np.empty((longest, factors), np.float32)
    fits = np.empty(longest, np.float32)
    residual, direction = np.empty(factors, np.float32), np.empty(factors, np.float32)
    shared, pushed = np.empty(factors, np.float32), np.empty(factors, np.float32)

    for row in range(len(x)):
        start, count = indptr[first + row], indptr[first + row + 1] - indptr[first + row]
        if count == 0:
            continue
        own, fit, c, solution = gathered[:count], fits[:count], confidence[start:], x[row]
        for at in range(count):
            source = np.uint32(indices[start + at])
            for factor in range(factors):
                own[at, factor] = y[source, factor]

        size = np.float32(0)
        for step in range(steps + 1):  # step 0 finds the residual
            vector = direction if step else solution
            np.dot(own, vector, fit)
            for at in range(count):
                fit[at] = (c[at] - 1) * fit[at] - (0.0 if step else c[at])
            np.dot(fit, own, pushed)
            np.dot(gram, vector, shared)
            for factor in range(factors):
                pushed[factor] += shared[factor]

            if step:
                stride = size / np.dot(direction, pushed)
                for factor in range(factors):
                    solution[factor] += stride * direction[factor]
                    residual[factor] -= stride * pushed[factor]
            else:
                for factor in range(factors):
                    residual[factor], direction[factor] = -pushed[factor], 0
            last = size
            size = np.dot(residual, residual)
            if size < 1e-20:
                break
            carry = size / last if step else np.float32(0)
            for factor in range(factors):
                direction[factor] = residual[factor] + carry * direction[factor]
