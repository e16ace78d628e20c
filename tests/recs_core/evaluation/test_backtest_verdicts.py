"""Verdicts and the gate on simulated backtests, with users who recur and luck shared by a fold."""

import numpy as np
import polars as pl
import pytest

from recs_core.evaluation.baseline import versus_baseline
from recs_core.evaluation.decision import Decision
from recs_core.evaluation.deltas import deltas, luck_of
from recs_core.evaluation.segments import ITEM_SEGMENTS, USER_SEGMENTS
from recs_core.evaluation.shipping import Shipping
from recs_core.evaluation.tables import completed
from recs_core.retrieval.merges import MERGES

GENERATORS, BUDGETS, FOLDS, USERS, ITEMS = ["MostPopular", "A", "B", "C"], [2, 4], 4, 300, 8
MERGED = [MERGES.parse({"members": pair}, "rrf") for pair in (["A", "B"], ["B", "C"], ["A", "C"])]
DATASETS = 100
LIMIT = 0.05 + 2 * (0.05 * 0.95 / 200) ** 0.5


@pytest.fixture(scope="module")
def simulate(log, judge):
    """Half the users come in each fold. Each suits some retrievers, as does each fold."""
    blank = judge(log(u="a"), log(u="b"), dict.fromkeys(GENERATORS, ((),)), BUDGETS, MERGED)
    count = len(GENERATORS) + len(MERGED)

    def run(random, luck, effect=0, from_fold=FOLDS):
        fold, user = np.nonzero(random.random((FOLDS, USERS)) < 0.5)
        chance = 0.3 + random.normal(0, 0.08, (USERS, count))[user]
        chance += random.normal(0, luck, (FOLDS, count))[fold]
        chance[:, 1] += effect * (fold < from_fold)
        lots = random.random((len(user), ITEMS, count)) - chance[:, None]
        found = [lots < shift for shift in (0, 0.2)]
        recall = np.array([each.mean(axis=(0, 1)) for each in found])
        rows = {
            "fold": np.repeat(fold + 1, ITEMS),
            "user_id": np.repeat(user, ITEMS).astype(str),
            "history": pl.Series(USER_SEGMENTS).gather(np.repeat(1 + user % 4, ITEMS)),
            "popularity": pl.Series(ITEM_SEGMENTS).gather(np.arange(len(user) * ITEMS) % 2),
            "stands_for": 1.0,
            "found": np.hstack([np.packbits(each.reshape(-1, count), axis=1) for each in found]),
        }
        judged = np.array([each[user % 4 != 3].mean(axis=(0, 1)) for each in found])
        pairs = blank.pairs.with_columns(delta=(judged[:, :, None] - judged[:, None]).ravel())
        tables = completed(blank._replace(pairs=pairs, held_out=pl.DataFrame(rows)))
        fold_luck = luck_of(tables, GENERATORS)
        versus, _ = versus_baseline(tables.outcomes(), Shipping({}, {}, []), fold_luck, Decision())
        assert versus.filter(segment="everyone")["recall"].to_list() == pytest.approx(
            recall.ravel()
        )
        return deltas(tables, GENERATORS, fold_luck), versus

    return run


@pytest.mark.slow
@pytest.mark.parametrize("luck", [0, 0.05])
def test_equal_retrievers_seldom_get_a_verdict_or_fail_the_gate(simulate, luck):
    """A fold's own sampling error is about 0.015, so the last luck is three times that."""
    random, outcomes = np.random.default_rng(0), []
    for _ in range(DATASETS):
        merges, versus = simulate(random, luck)
        verdicts = [merges["verdict"], merges["verdict_vs_best_single"], versus["verdict"]]
        failed = versus.filter(retriever="A")["fails_gate"].any()
        outcomes.append([(pl.concat(verdicts) != "unclear").any(), failed])
    print(luck, rates := np.mean(outcomes, axis=0))
    assert rates.max() <= LIMIT


@pytest.mark.parametrize(("effect", "verdict"), [(0.12, "pays"), (-0.12, "loses")])
def test_a_real_difference_is_found_despite_the_luck(simulate, effect, verdict):
    _, versus = simulate(np.random.default_rng(0), 0.02, effect)
    rows = versus.filter(retriever="A", segment="everyone")["verdict", "folds_won", "fails_gate"]
    assert set(rows.rows()) == {(verdict, FOLDS * (effect > 0), effect < 0)}


def test_a_break_in_the_latest_fold_alone_fails_the_gate(simulate):
    _, versus = simulate(np.random.default_rng(0), 0, -0.25, from_fold=1)
    assert set(versus.filter("fails_gate")["retriever", "segment", "collapsed"].rows()) == {
        ("A", "all", True)
    }
