import numpy as np
import pytest
from scipy.sparse import csr_array

from recs_core.numerics import transposing


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_it_is_scipys_transpose_with_repeats_empty_rows_and_unsorted_ones(threads, monkeypatch):
    monkeypatch.setattr(transposing, "_LEAST_ENTRIES", 1)
    monkeypatch.setattr(transposing, "thread_count", lambda: threads)
    random = np.random.default_rng(threads)
    indptr = np.cumsum([0, 0, *random.choice([0, 1, 9, 200], 60), 0], dtype=np.int32)
    columns = random.integers(1, 40, indptr[-1], np.int32)
    matrix = csr_array((random.random(len(columns)), columns, indptr), (62, 42))
    ours, theirs = transposing.transposed(matrix), matrix.T.tocsr()
    for part in ("shape", "indptr", "indices", "data"):
        assert np.array_equal(getattr(ours, part), getattr(theirs, part))
