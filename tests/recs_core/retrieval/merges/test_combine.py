"""Each merge against a plain Python version."""

from collections import Counter
from fractions import Fraction

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recs_core.data.requests import Requests
from recs_core.retrieval.merges import MERGES
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.recipe import Recipe, longest_budget, plan_of

MEMBERS = ["C", "A", "B"]
LISTS = st.lists(st.integers(0, 11), unique=True)
USERS = st.lists(st.tuples(LISTS, LISTS, LISTS), min_size=1, max_size=3)
BUDGETS = st.integers(1, 14)


@pytest.fixture(scope="module")
def combine(log, pack, unpack):
    train = log(u1=" ".join(map(str, range(12))), u2="3 7")

    def merged(users, n, **settings):
        lists = {name: pack([user[MEMBERS.index(name)] for user in users]) for name in "ABC"}
        merge = MERGES.parse({"members": MEMBERS, **settings})
        requests = Requests.of_users(train, pl.Series(["u1"] * len(users)))
        return unpack(Recipe(merge).candidates(Rankings.of(lists, train, requests), n))

    return merged


def in_turn(lists, n):
    turns = [items[rank] for rank in range(n) for items in lists if rank < len(items)]
    return list(dict.fromkeys(turns))[:n]


def by_points(lists, n, depth, points):
    totals = Counter()
    for member, items in enumerate(lists):
        for rank, item in enumerate(items[:depth], 1):
            totals[item] += points(member, rank, len(items[:depth]))
    return sorted(totals, key=lambda item: (-totals[item], item))[:n]


@given(USERS, BUDGETS)
def test_round_robin_takes_turns_and_a_taken_item_loses_its_turn(combine, users, n):
    assert combine(users, n, method="round-robin") == [in_turn(lists, n) for lists in users]


@given(USERS, BUDGETS)
def test_rrf_sums_whole_points_over_each_members_top_n(combine, users, n):
    expected = [by_points(each, n, n, lambda _, rank, __: 2**50 // (60 + rank)) for each in users]
    assert combine(users, n, method="rrf") == expected


@given(USERS, BUDGETS)
def test_weighted_rrf_looks_as_deep_as_it_is_told(combine, users, n):
    weights = [1.0, 0.31, 0.77]

    def points(member, rank, _):
        return weights[member] / (5 + rank)

    got = combine(users, n, method="weighted-rrf", weights=weights, k=5, depth=6)
    assert got == [by_points(lists, n, max(n, 6), points) for lists in users]


@given(USERS, BUDGETS)
def test_score_sum_scales_each_list_from_one_to_zero(combine, users, n):
    weights = [1.0, 0.31, 0.77]

    def points(member, rank, last):
        return weights[member] * ((1 / rank - 1 / last) / (1 - 1 / last)) if last > 1 else 0

    got = combine(users, n, method="score-sum", weights=weights, depth=6)
    assert got == [by_points(lists, n, max(n, 6), points) for lists in users]


@given(USERS, BUDGETS)
def test_a_quota_gives_each_slot_to_the_member_furthest_behind(combine, users, n):
    shares = [4, 1, 2]

    def fill(lists):
        merged, slots = [], [0, 0, 0]
        while offers := {
            m: new for m in range(3) if (new := [i for i in lists[m] if i not in merged])
        }:
            member = min(offers, key=lambda m: Fraction(2 * slots[m] + 1, shares[m]))
            merged.append(offers[member][0])
            slots[member] += 1
        return merged[:n]

    assert combine(users, n, method="quota", shares=shares) == [fill(lists) for lists in users]


@given(USERS, BUDGETS)
def test_popular_items_are_concealed_before_the_merge(combine, users, n):
    shown = [[[item for item in items if item not in (3, 7)] for items in lists] for lists in users]
    assert combine(users, n, method="round-robin", conceal_top=2) == [in_turn(u, n) for u in shown]


@pytest.mark.parametrize(
    ("settings", "homes"),
    [
        ({"method": "round-robin"}, [50, 50, 50]),
        ({"method": "rrf"}, [10, 20, 50]),
        ({"method": "score-sum", "weights": [1, 1, 1], "depth": 20}, [20, 20, 50]),
    ],
)
def test_a_list_is_kept_at_the_largest_budget_that_it_starts(settings, homes):
    plan = dict.fromkeys([10, 20, 50], MERGES.parse({"members": MEMBERS, **settings}))
    assert [longest_budget(plan_of(plan), n) for n in plan] == homes
