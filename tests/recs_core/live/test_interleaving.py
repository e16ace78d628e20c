from itertools import product

import numpy as np
import pytest

import recs_core
from recs_core.live.interleaving import interleave
from recs_core.live.trials import Arm, Trial
from tests.recs_core.retriever import test_rules as shop
from tests.visits import visits

TRIAL = Trial(trial="t", method="split", incumbent="A", challenger="B", share=0.3)


@pytest.fixture(scope="module")
def plain(full):
    return full.retriever("EASE")


def test_each_round_both_sides_bring_their_best_and_a_shared_item_is_nobodys(plain):
    items, teams = interleave(plain, [*"abcde"], [*"axby"], 9, bytes([1, 0, 1, 1, 0]))
    assert ("".join(items), teams) == ("axbcyde", [0, 1, -1, -1, 1, 0, 0])


@pytest.mark.parametrize("other", ["bcdefgh", "zabcdef", "gfedcba", "tuvwxyz", "ba", ""])
@pytest.mark.parametrize("n", [4, 7])
def test_over_all_coins_no_place_favours_a_side(plain, other, n):
    """So visitors who click at random, or by place alone, prefer neither."""
    lists = [*"abcdefg"][:n], [*other][:n]
    teams = [interleave(plain, *lists, n, bytes(c)).teams for c in product([0, 1], repeat=n)]
    assert np.sum(teams, axis=0).tolist() == [0] * n
    assert np.any(teams) == bool(other)


def test_an_interleaved_list_obeys_the_rules_and_favours_no_side():
    results = shop.judged(*shop.USUAL)
    own, other = results.retriever("EASE"), results.retriever("MostPopular")
    random, teams = np.random.default_rng(0), []
    for user in own.user_ids[::4]:
        lists = [each.retrieve(user, shop.N).item_ids for each in (own, other)]
        for _ in range(20):
            items, sides = interleave(own, *lists, shop.N, random.bytes(2 * shop.N))
            assert shop.walked(items, shop.N, shop.BLOCKED) == items and len(items) == shop.N
            assert len(shop.NEW & set(items[:10])) >= 2
            teams.append(sides)
    credit = np.array(teams) @ (0.7 ** np.arange(shop.N))
    assert abs(credit.mean()) < 3 * credit.std() / np.sqrt(len(credit))
    assert np.abs(teams).mean() > 0.4


@pytest.mark.parametrize("how", ["unavailable", "eligible"])
def test_the_challenger_brings_in_nothing_that_the_incumbent_rules_out(how):
    eligible = {"eligible": [str(item) for item in range(1, 60)]} if how == "eligible" else {}
    settings = {"suite": "none", "budgets": [3], "generators": {"MostPopular": {}}}
    log = visits()
    own = recs_core.benchmark(log, split="random", **settings, **eligible).retriever("MostPopular")
    own.set_unavailable(["0"] if how == "unavailable" else [])
    items, _ = interleave(own, ["1", "2", "3"], ["0", "4", "5"], 3, bytes(6))
    assert "0" in own.train.item_ids and items == ["1", "4", "2"]


def test_arms_go_by_the_share_and_anew_in_each_trial():
    def treated(trial):
        return {user for user in map(str, range(10_000)) if trial.arm(user) == Arm.CHALLENGER}

    first, second = treated(TRIAL), treated(TRIAL.model_copy(update={"trial": "u"}))
    assert len(first) == pytest.approx(3000, abs=150)
    assert len(first & second) == pytest.approx(900, abs=100)
