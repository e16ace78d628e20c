import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from recs_core.numerics.linear_algebra import invert, product, serial_blas


@pytest.mark.parametrize("size", [1, 256, 257, 1300])
def test_a_matrix_times_its_inverse_is_the_identity(size):
    x = np.random.default_rng(0).random((40, size))
    matrix = x.T @ x + np.eye(size)
    assert_allclose(matrix @ invert(matrix.copy()), np.eye(size), atol=1e-8)


def test_a_product_by_tiles_is_the_product():
    a = np.random.default_rng(0).random((1100, 9), np.float32)
    assert_allclose(product(a, a[:9]), a @ a[:9], rtol=1e-5)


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
