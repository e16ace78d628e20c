"""Every table against sets and loops, on random lists of which some are short or empty."""

from collections import Counter
from itertools import permutations
from math import log2
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from recs_core.retrieval.merges import MERGES

N = 6
ITEMS = [f"i{item:02}" for item in range(20)]
WARM, COLD = [f"u{user:02}" for user in range(30)], ["z1", "z2"]


@pytest.fixture(scope="module")
def case(log, judge):
    random = np.random.default_rng(0)

    def draw(items, least, most):
        return random.permutation(items)[: random.integers(least, most + 1)].tolist()

    seen = {user: draw(ITEMS, 1, 7) for user in WARM} | {"unjudged": ITEMS}
    unseen = {user: [i for i in ITEMS if i not in seen.get(user, ())] for user in WARM + COLD}
    held = {
        user: {item: int(random.integers(1, 6)) for item in draw([*items, "new"], 1, 8)}
        for user, items in unseen.items()
    }
    lists = {name: {user: draw(items, 0, 10) for user, items in unseen.items()} for name in "AB"}
    tables = judge(
        log(**{user: " ".join(items) for user, items in seen.items()}),
        log(**{u: " ".join(f"{i}:{v}" for i, v in items.items()) for u, items in held.items()}),
        {name: list(own.values()) for name, own in lists.items()},
        [3, N],
        [MERGES.parse({"method": "round-robin", "members": ["A", "B"]})],
    )
    lists["A+B"] = {
        user: [*dict.fromkeys(i for r in range(N) for g in "AB" for i in lists[g][user][r : r + 1])]
        for user in unseen
    }
    users_of = Counter(item for items in seen.values() for item in items)
    return SimpleNamespace(
        seen=seen,
        held=held,
        users_of=users_of,
        popular=sorted(ITEMS, key=lambda item: -users_of[item]),
        lists={name: {u: items[:N] for u, items in own.items()} for name, own in lists.items()},
        **vars(tables),
    )


def slow_metrics(case, name, user, n):
    items, held = case.lists[name][user][:n], case.held[user]
    popular = [item for item in case.popular if item not in case.seen.get(user, ())][:n]
    hits, t = {*items} & {*held}, len(held)
    h, ranks = len(hits), [rank for rank, item in enumerate(items, 1) if item in held]
    p = [len(hits & {*items[:i]}) / i for i in range(1, n + 1)]
    r = [len(hits & {*items[:i]}) / t for i in range(1, n + 1)]
    f = [2 * a * b / (a + b) if a else 0 for a, b in zip(p, r, strict=True)]

    def ndcg(gain):
        ideal = sorted(held.values(), reverse=True)[:n]
        best = sum(gain(value) / log2(rank + 1) for rank, value in enumerate(ideal, 1))
        return sum(gain(held[items[rank - 1]]) / log2(rank + 1) for rank in ranks) / best

    return {
        "recall": h / t,
        "recall_capped": h / min(n, t),
        "precision": h / n,
        "f1": f[-1],
        "hit_rate": h > 0,
        "jaccard": h / len({*items, *held}),
        "mrr": 1 / ranks[0] if ranks else 0,
        "map_every_rank": np.mean(p),
        "mar": np.mean(r),
        "maf1": np.mean(f),
        "map_capped": sum(p[rank - 1] for rank in ranks) / min(n, t),
        "map_trec": sum(p[rank - 1] for rank in ranks) / t,
        "ndcg": ndcg(lambda _: 1),
        "ndcg_graded": ndcg(lambda value: value),
        "ndcg_exponential": ndcg(lambda value: 2**value - 1),
        "novelty": np.mean([-log2(case.users_of[i] / len(case.seen)) for i in items] or [0]),
        "popular_recall": len({*popular} & {*held}) / t,
        "recall_beyond_popular": len(hits - {*popular}) / t,
        "filler_share": 0,
    }


def slow_means(case, name, users, n=N):
    each = [slow_metrics(case, name, user, n) for user in users]
    return {metric: np.mean([values[metric] for values in each]) for metric in each[0]}


def reported(case, name, segment, n=N):
    rows = case.metrics.filter(retriever=name, budget=n, segment=segment)
    return dict(rows["metric", "value"].rows())


def recalls(case, name, without=None):
    found = [{*case.lists[name][u]} - {*(case.lists[without][u] if without else ())} for u in WARM]
    return np.array(
        [len(f & {*case.held[u]}) / len(case.held[u]) for u, f in zip(WARM, found, strict=True)]
    )


@pytest.mark.parametrize("n", [3, N])
@pytest.mark.parametrize("name", ["A", "A+B"])
def test_every_metric_follows_its_definition(case, name, n):
    expected = slow_means(case, name, WARM, n)
    exposure = np.array([sum(i in case.lists[name][u][:n] for u in WARM) for i in ITEMS])
    expected["popular_lift"] = expected["recall"] / expected["popular_recall"]
    expected["coverage"] = np.mean(exposure > 0)
    expected["gini"] = np.abs(exposure[:, None] - exposure).mean() / (2 * exposure.mean())
    assert reported(case, name, "all", n) == approx(expected)


def test_users_are_segmented_by_thirds_of_history_length(case):
    lengths = sorted(len(case.seen[user]) for user in WARM)
    short, medium = lengths[9], lengths[19]
    segments = {
        "short_history": [user for user in WARM if len(case.seen[user]) <= short],
        "medium_history": [user for user in WARM if short < len(case.seen[user]) <= medium],
        "long_history": [user for user in WARM if len(case.seen[user]) > medium],
        "cold": COLD,
    }
    for segment, users in segments.items():
        sizes = case.segments.filter(segment=segment)["users", "held_out_rows"].row(0)
        assert sizes == (len(users), sum(len(case.held[user]) for user in users))
        assert reported(case, "A", segment)["recall"] == approx(
            slow_means(case, "A", users)["recall"]
        )


def test_held_out_items_are_segmented_by_popularity(case):
    segments = {"head": case.popular[:4], "tail": case.popular[4:], "new": ["new"]}
    for segment, items in segments.items():
        wanted = {user: own for user in WARM if (own := {*case.held[user]} & {*items})}
        shares = [len(own & {*case.lists["A"][user]}) / len(own) for user, own in wanted.items()]
        assert reported(case, "A", segment) == approx({"recall": np.mean(shares)})


def test_a_recall_has_its_t_interval(case):
    interval = stats.ttest_1samp(recalls(case, "A"), 0).confidence_interval()
    assert case.recall.filter(retriever="A", budget=N)["ci_low", "ci_high"].row(0) == approx(
        interval
    )


def test_each_pair_has_a_paired_difference_split_into_gained_and_displaced(case):
    for a, b in permutations(case.lists, 2):
        gaps = recalls(case, a) - recalls(case, b)
        row = case.pairs.filter(budget=N, retriever=a, other=b)
        assert row["delta", "std_error", "gained", "displaced"].row(0) == approx(
            (gaps.mean(), stats.sem(gaps), recalls(case, a, b).mean(), recalls(case, b, a).mean())
        )


def test_a_curve_holds_the_metrics_of_every_shorter_list(case):
    for row in case.curves.filter(retriever="A+B").drop("retriever").to_dicts():
        expected = slow_means(case, "A+B", WARM, row.pop("k"))
        assert row == approx({metric: expected[metric] for metric in row})


def test_slots_and_hits_are_traced_to_the_only_member_that_had_them(case):
    lists, union = case.lists, (recalls(case, "A") + recalls(case, "B", without="A")).mean()
    for member, other in ("AB", "BA"):
        only = [(u, i) for u in WARM for i in lists["A+B"][u] if i not in lists[other][u]]
        slots = sum(len(lists["A+B"][u]) for u in WARM)
        hits = sum(i in case.held[u] for u, i in only)
        [row] = case.attribution.filter(budget=N, member=member).rows()
        assert row == ("A+B", N, member, slots, len(only), hits, approx(union))


def test_overlap_is_the_share_of_a_generators_slots_that_the_other_has(case):
    a, b = ({(user, item) for user in WARM for item in case.lists[g][user]} for g in "AB")
    jaccard = approx(len(a & b) / len(a | b))
    assert case.overlap.filter(budget=N).rows() == [
        (N, "A", "B", approx(len(a & b) / len(a)), jaccard),
        (N, "B", "A", approx(len(a & b) / len(b)), jaccard),
    ]
