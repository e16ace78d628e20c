import numpy as np
import pytest
from polars.testing import assert_frame_equal
from scipy.sparse import random_array

import recs_core
from recs_core.numerics import large_arrays, transposing
from recs_core.reading.cleaning import cleaner

NEIGHBOURS = {"BM25": {}, "ItemKNN": {}, "RP3Beta": {"alpha": 0.7}}


def everything_is_large(monkeypatch):
    monkeypatch.setattr(large_arrays, "large_bytes", lambda: 2000)
    monkeypatch.setattr(large_arrays, "SPAN_ROWS", 97)
    monkeypatch.setattr(cleaner, "CHUNK_ROWS", 150)


def test_a_log_on_disk_gives_the_models_and_figures_of_one_in_memory(orders, monkeypatch):
    def run():
        settings = {"suite": "none", "budgets": [5], "generators": NEIGHBOURS}
        results = recs_core.benchmark(orders, split="time-cut", binarize=False, **settings)
        return results.recall, [results.retriever(name) for name in NEIGHBOURS]

    recall, retrievers = run()
    everything_is_large(monkeypatch)
    again, on_disk = run()
    assert isinstance(on_disk[0].train.times.base, np.memmap)
    assert_frame_equal(recall, again, check_exact=True)
    for name, usual, other in zip(NEIGHBOURS, retrievers, on_disk, strict=True):
        np.testing.assert_equal(other.models[name].arrays, usual.models[name].arrays)


@pytest.mark.parametrize("folder", ["missing", "."])
def test_an_array_stays_in_memory_if_there_is_nowhere_to_put_it(folder, tmp_path, monkeypatch):
    everything_is_large(monkeypatch)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / folder))
    array = large_arrays.joined([np.arange(500), np.arange(500)])
    assert array.sum() == 500 * 499 and isinstance(array.base, np.memmap) == (folder == ".")
    assert not list(tmp_path.iterdir())


def test_a_large_transpose_is_made_a_range_of_columns_at_a_time(monkeypatch):
    everything_is_large(monkeypatch)
    monkeypatch.setattr(transposing, "_LEAST_ENTRIES", 10)
    matrix = random_array((300, 200), density=0.1, format="csr", rng=0)
    ours, theirs = transposing.transposed(matrix), matrix.T.tocsr()
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))
