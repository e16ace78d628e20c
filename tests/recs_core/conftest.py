from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import settings

import recs_core
from recs_core.comparison import views
from recs_core.data.interactions import Interactions
from recs_core.evaluation.evaluator import Evaluator
from recs_core.evaluation.outcomes import Outcomes
from recs_core.evaluation.pooling import pool
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tables import metric_tables
from recs_core.reading.demo import Demo
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges import Single
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.recipe import Retrievers, candidates_at, plan_of
from recs_core.splits import Random
from recs_core.splits.splitter import Splitter
from tests.simulation import comparisons_of

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def log():
    """`log(u1="a b:3")`: u1 has a, and a second later b with the value 3."""

    def build(**histories):
        rows = [
            (user, word.partition(":")[0], float(word.partition(":")[2] or 1), second * 10**9)
            for user, words in histories.items()
            for second, word in enumerate(words.split())
        ]
        columns = ["user", "item", "value", "time"]
        return Interactions.from_rows(pl.DataFrame(rows, columns, orient="row"))

    return build


@pytest.fixture(scope="session")
def random_log():
    """Rows with repeated pairs, and values that differ enough to leave no ties."""

    def build(users, items, rows):
        random = np.random.default_rng(0)
        columns = {
            "user": random.integers(users, size=rows).astype(str),
            "item": random.integers(items, size=rows).astype(str),
            "value": random.uniform(1, 5, rows),
            "time": random.integers(100 * 86_400, size=rows) * 10**9,
        }
        return Interactions.from_rows(pl.DataFrame(columns))

    return build


@pytest.fixture(scope="session")
def unpack():
    """`CandidateLists` as Python lists: of indices, or of the ids that `among` gives them."""

    def convert(lists, among=None):
        rows = [row[:length] for row, length in zip(lists.items, lists.lengths, strict=True)]
        return [(among.item_ids.gather(row) if among else pl.Series(row)).to_list() for row in rows]

    return convert


@pytest.fixture(scope="session")
def pack():
    """Python lists as `CandidateLists`. By default an item scores one over its rank."""

    def convert(rows, scores=None):
        scores = scores or [[1 / rank for rank in range(1, len(row) + 1)] for row in rows]
        return CandidateLists.from_flat(
            np.array([item for row in rows for item in row], np.int32),
            np.array([score for row in scores for score in row]),
            np.array([len(row) for row in rows], np.int32),
        )

    return convert


@pytest.fixture(scope="session")
def judge(pack):
    """The measures of lists of ids, given by generator with one list a held-out user."""

    def run(train, held_out, lists, budgets, merges=()):
        split = Splitter(Random()).given(train, held_out)
        index = {item: at for at, item in enumerate(train.item_ids)}
        packed = {g: pack([[index[i] for i in row] for row in rows]) for g, rows in lists.items()}
        retrievers = [*(Single(members=(name,)) for name in lists), *merges]
        plans = {merge.label: plan_of(dict.fromkeys(budgets, merge)) for merge in retrievers}
        requests, held_out = split.batch()
        rankings, segments = Rankings.of(packed, train, requests), Segments.of(split)
        sums = Evaluator(rankings, held_out, split.item_filter, segments).evaluate(
            Retrievers(plans, plans), lambda name: [candidates_at(plans[name], rankings)] * 2
        )
        outcomes = Outcomes.pooled([Outcomes(sums.outcomes[0], tuple(plans), tuple(budgets))])
        tables = pool([metric_tables(sums, plans, list(lists), segments)], outcomes)
        comparisons = comparisons_of(outcomes, {merge.label: merge.members for merge in merges})
        return SimpleNamespace(
            **tables._asdict(),
            pairs=views.pairs(comparisons, "plain", tables.trades),
            deltas=views.deltas(comparisons, "plain", tables.trades, tables.attribution),
        )

    return run


@pytest.fixture(scope="session")
def demo():
    return Demo(users=100, items=120, rows=2000).log()


@pytest.fixture(scope="session")
def full_suite():
    merges = [
        {"method": "single", "members": ["EASE"], "conceal_top": 5},
        {"method": "rrf", "members": ["ALS", "Trending"], "conceal_top": 5},
        {"method": "score-sum", "members": ["BM25", "NextItem"], "weights": [1, 2], "depth": 30},
        {"method": "quota", "members": ["RP3Beta", "MostPopular"], "shares": [3, 1]},
    ]
    return {"suite": "full", "budgets": [5, 20], "merges": merges}


@pytest.fixture(scope="session")
def full(demo, full_suite):
    """Every kind of retriever, fitted once."""
    return recs_core.benchmark(demo, split="cold-start", **full_suite)
