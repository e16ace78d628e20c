"""Verdicts and the gate on simulated backtests, with users who recur and luck shared by a fold."""

import numpy as np
import polars as pl
import pytest

from tests.simulation import ITEMS, comparisons_of, outcomes_of, visits

MEMBERS = {"A+B": "AB", "B+C": "BC", "A+C": "AC"}
NAMES = ["MostPopular", "A", "B", "C", *MEMBERS]
FOLDS, USERS, DATASETS = 4, 300, 100
LIMIT = 0.05 + 2 * (0.05 * 0.95 / 200) ** 0.5


def simulate(random, luck, effect=0, from_fold=FOLDS):
    """Each user suits some retrievers, as does each fold. It gives the rows of two tables."""
    fold, user = visits(random, FOLDS, USERS)
    chance = 0.3 + random.normal(0, 0.08, (USERS, len(NAMES)))[user]
    chance += random.normal(0, luck, (FOLDS, len(NAMES)))[fold]
    chance[:, 1] += effect * (fold < from_fold)
    lots = random.random((len(user), ITEMS, len(NAMES))) - chance[:, None]
    found = {2: lots < 0, 4: lots < 0.2}
    rows = comparisons_of(
        outcomes_of(fold, user, found, NAMES), {m: list(g) for m, g in MEMBERS.items()}
    )
    versus = rows.filter(other="MostPopular")
    recall = np.array([each.mean(axis=(0, 1)) for each in found.values()])
    assert versus.filter(segment="everyone")["value"].to_list() == pytest.approx(recall.ravel())
    return rows.filter(pl.col("best_of_members") + pl.col("best_of_singles") > 0), versus


@pytest.mark.slow
@pytest.mark.parametrize("luck", [0, 0.05])
def test_equal_retrievers_seldom_get_a_verdict_or_fail_the_gate(luck):
    """A fold's own sampling error is about 0.015, so the last luck is three times that."""
    random, outcomes = np.random.default_rng(0), []
    for _ in range(DATASETS):
        merges, versus = simulate(random, luck)
        verdicts = [merges["verdict"], versus["verdict"]]
        failed = versus.filter(retriever="A")["fails_gate"].any()
        outcomes.append([(pl.concat(verdicts) != "unclear").any(), failed])
    assert np.mean(outcomes, axis=0).max() <= LIMIT


@pytest.mark.parametrize(("effect", "verdict"), [(0.12, "pays"), (-0.12, "loses")])
def test_a_real_difference_is_found_despite_the_luck(effect, verdict):
    _, versus = simulate(np.random.default_rng(0), 0.02, effect)
    rows = versus.filter(retriever="A", segment="everyone")["verdict", "folds_won", "fails_gate"]
    assert set(rows.rows()) == {(verdict, FOLDS * (effect > 0), effect < 0)}


def test_a_break_in_the_latest_fold_alone_fails_the_gate():
    _, versus = simulate(np.random.default_rng(0), 0, -0.25, from_fold=1)
    assert set(versus.filter("fails_gate")["retriever", "segment", "collapsed"].rows()) == {
        ("A", "all", True)
    }
