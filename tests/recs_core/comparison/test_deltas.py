"""False verdicts, on simulated datasets in which every retriever is equally good."""

import numpy as np
import polars as pl
import pytest

from recs_core.comparison.paired import Sample
from recs_core.comparison.table import Question, Rivals, compare
from recs_core.experiment.suite import Suite, SuiteSettings
from recs_core.retrieval.merges import MERGES

SUITE = Suite.of(SuiteSettings())
GENERATORS, USERS, DATASETS = list(SUITE.generators), 200, 200


def independent(random):
    """Budgets × retrievers × users. Unrelated cells are the hardest case for a correction."""
    return random.binomial(5, 0.3, (5, 15, USERS)) / 5


def related(random):
    """Hits grow with the budget, and a merge gets each item's fate from one of its members."""
    fates = list(random.random((5, 5, USERS)))
    for merge in SUITE.merges.values():
        members = [fates[GENERATORS.index(member)] for member in merge.members]
        fates.append(np.choose(random.integers(len(members), size=(5, USERS)), members))
    return np.array(
        [(np.array(fates) < recall).mean(axis=1) for recall in (0.1, 0.2, 0.3, 0.5, 0.7)]
    )


def rates(draw):
    """The shares of datasets with any verdict: against the best member, and the best single."""
    names, users = tuple(SUITE.retrievers), np.arange(USERS)
    members = {(name, n): m.members for name, m in SUITE.merges.items() for n in SUITE.budgets}
    random, decided = np.random.default_rng(0), []
    for _ in range(DATASETS):
        samples = [
            (
                Question("plain", "recall", n, "all", True, names),
                Sample(own.T, np.ones(USERS), users, 0 * users),
            )
            for n, own in zip(SUITE.budgets, draw(random), strict=True)
        ]
        rows = compare(samples, Rivals("MostPopular", GENERATORS, members)).rows
        families = [rows.filter(pl.col(key) > 0) for key in ("best_of_members", "best_of_singles")]
        assert [len(family) for family in families] == [50, 50]
        decided.append([(family["verdict"] != "unclear").any() for family in families])
    return np.mean(decided, axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("draw", [independent, related])
def test_about_one_dataset_in_twenty_at_most_gets_a_false_verdict(draw):
    sampling_error = (0.05 * 0.95 / DATASETS) ** 0.5
    assert rates(draw).max() <= 0.05 + 2 * sampling_error


def test_a_merge_can_beat_its_members_and_lose_to_another_generator(log, judge):
    users = [f"u{user}" for user in range(20)]
    train = log(**dict.fromkeys(users, "seen"), other="a b c x y")
    lists = {"A": [["a", "x", "y"]] * 20, "B": [["b", "x", "y"]] * 20, "C": [["a", "b", "c"]] * 20}
    merge = MERGES.parse({"method": "rrf", "members": ["A", "B"], "k": 0})
    tables = judge(train, log(**dict.fromkeys(users, "a b c")), lists, [3], [merge])
    [row] = tables.deltas.to_dicts()
    assert (row["best_member"], row["verdict"]) == ("A", "pays")
    assert (row["best_single"], row["verdict_vs_best_single"]) == ("C", "loses")
    assert (row["delta"], row["delta_vs_best_single"]) == pytest.approx((1 / 3, -1 / 3))
