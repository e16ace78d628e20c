import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import issparse
from threadpoolctl import threadpool_info, threadpool_limits

from recs_core.numerics.linear_algebra import SymmetricMatrix, as_factor, serial_blas


@pytest.mark.parametrize("size", [1, 256, 257, 1300])
def test_a_matrix_times_its_inverse_is_the_identity(size):
    x = np.random.default_rng(0).random((40, size))
    matrix = x.T @ x + np.eye(size)
    half, inverse = SymmetricMatrix(lambda rows: matrix[rows], size), np.empty((size, size))
    half.invert()
    half.consume(inverse.__setitem__)
    assert_allclose(matrix @ inverse, np.eye(size), atol=1e-8)


@pytest.mark.parametrize("density", [0.01, 0.5])
def test_a_factor_is_sparse_only_if_it_is_nearly_empty(density):
    matrix = np.random.default_rng(0).random((300, 300)) < density
    factor = as_factor(lambda rows: matrix[rows], 300)
    assert issparse(factor) == (density < 0.1)
    assert_allclose(np.eye(300) @ factor, matrix)


def test_blas_stays_serial_until_the_last_of_overlapping_fits_ends():
    def threads():
        return [each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]]

    with threadpool_limits(2):
        before, first, second = threads(), serial_blas(), serial_blas()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() == [1] * len(before)
        assert threads() == before
