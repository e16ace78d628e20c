import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recs_core.numerics.arrays import NO_INDICES
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.top_k import leave_out, top_k_of_row

AWKWARD = st.sampled_from([0.0, -0.0, 1.0, -1.0, -np.inf, 5e-324, -5e-324, 1.7e308, -1.7e308])
SHAPES = {
    "spread out": lambda random, size: random.standard_normal(size),
    "few values": lambda random, size: random.integers(-2, 3, size).astype(float),
    "mostly zero": lambda random, size: random.standard_normal(size) * (random.random(size) < 0.01),
    "one crowded bucket": lambda random, size: np.append(1 + random.random(size) * 1e-12, 1e300),
    "rising": lambda _, size: np.arange(size, dtype=float),
    "mostly left out": lambda random, size: np.where(random.random(size) < 0.99, -np.inf, 1.0),
}


def slow_top(scores, n, hidden=()):
    allowed = [at for at, score in enumerate(scores) if score > -np.inf and at not in hidden]
    return sorted(allowed, key=lambda at: (-scores[at], at))[:n]


def top(matrix, n, seen=None, blocked=()):
    lists = CandidateLists.blank(len(matrix), min(n, matrix.shape[1]))
    is_blocked = np.isin(np.arange(matrix.shape[1]), blocked)
    for row, line in enumerate(matrix.copy()):
        leave_out(line, seen[row] if seen else NO_INDICES, is_blocked)
        lists.lengths[row] = top_k_of_row(line, lists.items[row], lists.scores[row])
    return lists


@given(st.lists(AWKWARD | st.floats(-1e3, 1e3), min_size=1, max_size=200), st.integers(1, 250))
def test_the_top_is_a_stable_sort_without_minus_infinity(unpack, scores, n):
    lists, expected = top(np.array([scores]), n), slow_top(scores, n)
    assert unpack(lists) == [expected]
    assert lists.scores[lists.filled()].tolist() == [scores[at] for at in expected]


@pytest.mark.parametrize("shape", SHAPES)
def test_long_rows_are_selected_at_any_budget(unpack, shape):
    scores = SHAPES[shape](np.random.default_rng(0), 20_000)
    ranked = slow_top(scores.tolist(), len(scores))
    for n in (1, 32, 200, 7919, 10_000, 30_000):
        assert unpack(top(scores[None], n)) == [ranked[:n]]


def test_each_row_loses_its_own_seen_items_and_the_blocked_ones(unpack):
    random = np.random.default_rng(0)
    scores = random.integers(-3, 9, (150, 1500)).astype(float)
    seen = [random.integers(1500, size=random.integers(300), dtype=np.int32) for _ in scores]
    blocked = np.arange(0, 1500, 7, dtype=np.int32)
    lists = top(scores, 40, seen, blocked)
    rows = zip(scores.tolist(), seen, strict=True)
    assert unpack(lists) == [slow_top(row, 40, {*own, *blocked}) for row, own in rows]
