from dataclasses import replace

import numpy as np
import pytest

from recs_core.data.item_filter import ItemFilter
from recs_core.data.requests import Requests
from recs_core.evaluation.integrity import faulty_lists, leaking_rows, overlapping_rows
from recs_core.splits import SPLITS, Random
from recs_core.splits.splitter import Splitter


@pytest.mark.parametrize(
    ("items", "fault"),
    [
        ([0, 2], None),
        ([0, 2, 3], "over budget"),
        ([0, 5], "not in the catalogue"),
        ([-1], "not in the catalogue"),
        ([2, 2], "listed twice"),
        ([0, 1], "already seen"),
        ([4], "not eligible"),
    ],
)
def test_each_fault_of_a_list_is_named_with_its_user(log, pack, items, fault):
    histories = Requests.of_train_users(log(u1="a", u2="b", u3="c d e"))
    item_filter = ItemFilter(np.array([4], np.int32))
    found = faulty_lists(pack([[1, 2], items, []]), histories, item_filter, 2)
    assert found.rows() == ([("u2", fault)] if fault else [])


def test_a_seen_item_is_no_fault_when_repeats_are_allowed(log, pack):
    assert faulty_lists(
        pack([[0]]), Requests.of_train_users(log(u1="a")), ItemFilter(allow_repeats=True), 1
    ).is_empty()


def test_a_pair_on_both_sides_is_caught_unless_repeats_are_allowed(log):
    split = Splitter(Random(), allow_repeats=True).given(log(u1="a", u2="b"), log(u1="b a", u3="a"))
    assert overlapping_rows(split).is_empty()
    assert overlapping_rows(replace(split, item_filter=ItemFilter())).rows() == [("u1", "a")]


@pytest.mark.parametrize(
    ("kind", "early"),
    [("leave-one-out", "w"), ("cold-start", "w"), ("time-cut", "wxyz")],
)
def test_a_held_out_row_before_what_the_rule_promises_is_caught(log, kind, early):
    split = Splitter(Random()).given(log(u1="a b", u2="a"), log(u1="w x late", u2="y", u3="z"))
    assert "".join(leaking_rows(split, SPLITS.parse(kind))["item"]) == early
