"""Scorers that multiply sparse rows by a matrix: one row of weights is added for each entry."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from recs_core.numerics.arrays import Float32Array, Float64Array, Indices
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.scoring import Scorer

Sparse = tuple[Indices, Indices, Float64Array]
"""The `indptr`, `indices` and `data` of a CSR matrix."""


def csr_parts(matrix: csr_array) -> Sparse:
    indptr, indices = np.asarray(matrix.indptr, np.int32), np.asarray(matrix.indices, np.int32)
    return indptr, indices, matrix.data


def times_sparse(rows: Sparse, weights: Sparse) -> Scorer:
    return partial(_times_sparse, *rows, *weights)


def times_dense(rows: Sparse, weights: Float32Array) -> Scorer:
    return partial(_times_dense, *rows, weights)


@kernel
def _times_sparse(
    indptr: Indices,
    indices: Indices,
    data: Float64Array,
    weight_indptr: Indices,
    weight_indices: Indices,
    weights: Float64Array,
    first: int,
    out: Float64Array,
) -> None:
    for row in range(len(out)):
        scores = out[row]
        for item in range(len(scores)):
            scores[item] = 0.0
        for entry in range(indptr[first + row], indptr[first + row + 1]):
            source, value = indices[entry], data[entry]
            # Unsigned indices spare the check for negative ones, which would double the work.
            start, stop = np.uint64(weight_indptr[source]), np.uint64(weight_indptr[source + 1])
            for at in range(start, stop):
                scores[np.uint32(weight_indices[at])] += value * weights[at]


@kernel
def _times_dense(
    indptr: Indices,
    indices: Indices,
    data: Float64Array,
    weights: Float32Array,
    first: int,
    out: Float64Array,
) -> None:
    for row in range(len(out)):
        scores = out[row]
        for item in range(len(scores)):
            scores[item] = 0.0
        at, stop = indptr[first + row], indptr[first + row + 1]
        while at + 4 <= stop:  # four rows a pass, so the scores are loaded a quarter as often
            a, b = weights[indices[at]], weights[indices[at + 1]]
            c, d = weights[indices[at + 2]], weights[indices[at + 3]]
            va, vb, vc, vd = data[at], data[at + 1], data[at + 2], data[at + 3]
            for item in range(len(scores)):
                scores[item] += (va * a[item] + vb * b[item]) + (vc * c[item] + vd * d[item])
            at += 4
        for entry in range(at, stop):
            a, va = weights[indices[entry]], data[entry]
            for item in range(len(scores)):
                scores[item] += va * a[item]
