import polars as pl
import pytest

from recs_core.data.indexing import ascending
from recs_core.data.interactions import Interactions


@pytest.mark.parametrize(
    "ids",
    [
        ["-3", "0", "9", "10", "9007199254740992", "9007199254740993", "1" + "0" * 30],
        ["007", "10", "7", "9"],
        ["10", "1e3", "9", "NA", "Zoë", "a", "null", "é"],
    ],
)
def test_ids_are_in_numerical_order_only_if_all_are_plain_integers(ids):
    assert ascending(pl.Series(ids[::-1] * 2)).to_list() == ids


def test_rows_are_ordered_by_user_then_time_then_item():
    rows = {"user": ["10", "9", "9", "9"], "item": list("acba"), "time": [0, 1, 1, 2]}
    ordered = Interactions.from_rows(pl.DataFrame(rows).with_columns(value=1.0)).to_rows()
    assert ordered["user", "item"].rows() == [("9", "b"), ("9", "c"), ("9", "a"), ("10", "a")]


@pytest.mark.parametrize("columns", [["user", "item", "value", "time"], ["user", "item", "value"]])
def test_the_order_of_the_input_does_not_matter(random_log, columns):
    rows = random_log(9, 9, 300).to_rows().with_columns(pl.col("time") // 10**15)[columns]
    shuffled = rows.sample(fraction=1, shuffle=True, seed=0)
    assert Interactions.from_rows(shuffled).to_rows().equals(Interactions.from_rows(rows).to_rows())


def test_repeated_pairs_are_summed_unless_binary(log):
    data = log(u1="b:2 a b:3")
    assert data.matrix.toarray().tolist() == [[1, 5]]
    assert Interactions.from_rows(data.to_rows(), binary=True).matrix.toarray().tolist() == [[1, 1]]


def test_shuffling_ties_moves_only_rows_of_equal_time(demo):
    data = Interactions.from_rows(demo.with_columns(pl.col("time") // 10**15))
    before, after = data.to_rows(), data.shuffle_ties(1).to_rows()
    assert after["user", "time"].equals(before["user", "time"])
    assert not after.equals(before)
    assert sorted(after.rows()) == sorted(before.rows())
