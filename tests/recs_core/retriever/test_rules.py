"""No list breaks a rule, whatever makes it, and a generator's is the walk down its ranking."""

from collections import Counter
from datetime import timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import recs_core
from recs_core import InputError
from recs_core.evaluation.integrity import over_caps
from recs_core.retrieval.generators import GENERATORS
from tests.inside import plans_of, split_of
from tests.visits import START, visits

N, ITEMS = 20, 120
IDS = [str(item) for item in range(ITEMS)]
FAMILY = {item: None if int(item) % 11 == 0 else f"f{int(item) % 12}" for item in IDS}
TAGS = {item: [f"t{int(item) % 5}", f"u{int(item) % 3}"] for item in IDS}
BLOCKED = {item for item in IDS if int(item) % 10 == 3}
NEW = {item for item in IDS if int(item) >= 100} - BLOCKED
MOST_OF_FAMILY, MOST_OF_TAG = 2, 9
RULES = {
    "block": "price > 100",
    "max_per": {"family": MOST_OF_FAMILY, "tags": MOST_OF_TAG},
    "new_items": {"slots": 2, "days": 10},
}
TABLE = pl.DataFrame(
    {
        "item": IDS,
        "family": FAMILY.values(),
        "tags": TAGS.values(),
        "price": [500 if item in BLOCKED else 5 for item in IDS],
        "available_from": [START + timedelta(19 if int(item) >= 100 else -99) for item in IDS],
    }
)
FEW = {"EASE": {}, "CoVisitation": {}, "MostPopular": {}, "Content": {}}
EVERY_KIND = {
    **{kind: {} for kind in GENERATORS.kinds.keys() - {"Custom", "Imported", "Sequence"}},
    "Indexed": {"kind": "ALS", "factors": 8, "index": True, "index_share": 0.01},
    "Shy": {"kind": "ItemKNN", "conceal_top": 5},
}
METHODS = ["round-robin", "rrf", "quota", "weighted-rrf", "score-sum", "learned"]
slow = pytest.mark.slow
USUAL = ("user", True, False)


@cache
def judged(placement, rules, every_kind):
    generators = dict(sorted(EVERY_KIND.items())) if every_kind else FEW
    merges = [{"method": m, "members": ["EASE", "CoVisitation"], "name": m} for m in METHODS]
    merges[-1] |= {"steps": 30, "depth": 30}
    return recs_core.benchmark(
        visits(sessions=1200, users=200, items=ITEMS),
        items=TABLE,
        placement=placement,
        split={"kind": "time-cut", "date": START + timedelta(21)},
        allow_repeats=every_kind,
        suite="none",
        budgets=[7, N],
        generators=generators,
        merges=[*merges, {"method": "auto"}],
        ranker={"retrievers": ["EASE", "rrf"], "params": {"num_iterations": 5}},
        rules=RULES if rules else None,
    )


def has_room(item, items):
    families = Counter(FAMILY[each] for each in items)
    tags = Counter(tag for each in items for tag in TAGS[each])
    is_capped = FAMILY[item] and families[FAMILY[item]] == MOST_OF_FAMILY
    return not is_capped and all(tags[tag] < MOST_OF_TAG for tag in TAGS[item])


def walked(ranking, n, out):
    """The rules but `new_items`, as the docs word them."""
    kept = []
    for item in ranking:
        if len(kept) < n and item not in out and has_room(item, kept):
            kept.append(item)
    return kept


def retrievers(results):
    yield from map(results.retriever, [*plans_of(results), "advice"])
    yield from (results.retriever(name, with_ranker=True) for name in ("EASE", "rrf"))


def some_requests(results, seed, count):
    random, users = np.random.default_rng(seed), [None, *split_of(results).train.user_ids]
    for _ in range(count):
        user = users[random.integers(len(users)) if random.random() < 0.8 else 0]
        context = random.choice(IDS, random.integers(3)).tolist()
        yield user, {"context": context, "exclude": random.choice(IDS, 10).tolist()}


CASES = [
    ("user", False),
    pytest.param("user", True, marks=slow),
    *(pytest.param(placement, False, marks=slow) for placement in ("session", "basket", "item")),
]


@pytest.mark.parametrize(("placement", "every_kind"), CASES)
def test_no_list_breaks_a_rule_and_each_is_full(placement, every_kind):
    results, full = judged(placement, True, every_kind), 0
    for seed, retriever in enumerate(retrievers(results)):
        unavailable = np.random.default_rng(seed).choice(IDS, 12).tolist()
        retriever.set_unavailable(unavailable)
        for number, (user, asked) in enumerate(some_requests(results, seed, 12)):
            where = {"tags": ["u0", "u1"]} if number % 3 == 0 else None
            found = retriever.retrieve(user, N, where=where, **asked)
            out = {*BLOCKED, *unavailable, *asked["exclude"]}
            out |= {item for item in IDS if where and "u2" in TAGS[item]}
            items = found.item_ids
            assert walked(items, N, out) == items == list(dict.fromkeys(items)), retriever.name
            assert (np.diff(found.scores) <= 0).all() or where
            if items and not where:
                assert len(items) == N, retriever.name
                assert len(NEW & set(items[:10])) >= 2, retriever.name
                full += 1
    assert full > 50


@pytest.mark.parametrize(("placement", "every_kind"), CASES)
def test_a_batch_gets_the_lists_of_single_requests(placement, every_kind, tmp_path):
    results = judged(placement, True, every_kind)
    users = [*split_of(results).train.user_ids[::40], "nobody"]
    for retriever in retrievers(results):
        retriever.set_unavailable(IDS[::9])
        recs_core.save(retriever, tmp_path)
        loaded = recs_core.load(tmp_path)
        for n in (7, N):
            many, after = loaded.retrieve_many(users, n), loaded.related_items(IDS[:3], n)
            for user in users:
                own = many.filter(user_id=user)["item_id"].to_list()
                assert own == retriever.retrieve(user, n).item_ids, retriever.name
            for item in IDS[:3]:
                own = after.filter(context_item_id=item)["item_id"].to_list()
                assert own == retriever.retrieve(None, n, context=[item]).item_ids, retriever.name


@pytest.mark.parametrize("every_kind", [False, pytest.param(True, marks=slow)])
def test_a_generators_list_is_the_walk_down_its_whole_ranking(every_kind):
    results = judged("user", True, every_kind)
    for name in results.benchmarked.resolved.retrievers.plain.keys() - {
        *METHODS,
        "Auto",
        "Indexed",
    }:
        own = results.retriever(name)
        fit = (name, own.plan, own.models, own.train, own.item_filter)
        plain = recs_core.Retriever(*fit)
        rules = {rule: arrays for rule, arrays in own.rules.items() if rule != "new_items"}
        ruled = recs_core.Retriever(*fit, rules, IDS[::7])
        for user, asked in some_requests(results, 0, 15):
            ranking = plain.retrieve(user, ITEMS, context=asked["context"]).item_ids
            out = {*BLOCKED, *IDS[::7], *asked["exclude"]}
            for n in (3, N, 50):  # the caps leave fewer than 50
                assert ruled.retrieve(user, n, **asked).item_ids == walked(ranking, n, out), name


def test_the_benchmark_judges_the_lists_that_are_served_and_wants_no_blocked_item():
    results = judged(*USUAL)
    wanted = split_of(results).held_out.to_rows().group_by("user").agg("item").rows()
    assert not BLOCKED & {item for _, items in wanted for item in items}

    def recall(retriever):
        found = ((set(retriever.retrieve(user, N).item_ids), items) for user, items in wanted)
        return np.mean([len(own & set(items)) / len(items) for own, items in found])

    advised = results.retriever("advice")
    assert len(advised.retrieve("nobody", N).item_ids) == N
    everyone = results.metrics.filter(segment="everyone", metric="recall", budget=N)
    for name in ("MostPopular", "rrf", "learned"):
        assert recall(results.retriever(name)) == pytest.approx(
            everyone.filter(retriever=name)["value"].item()
        )

    own = results.retriever("MostPopular")
    costs = results.rule_costs.filter(retriever="MostPopular", budget=N)
    assert costs["rule"].to_list() == list(RULES)
    for rule, delta, low, high in costs["rule", "delta", "ci_low", "ci_high"].rows():
        others = {name: arrays for name, arrays in own.rules.items() if name != rule}
        free = recs_core.Retriever("", own.plan, own.models, own.train, own.item_filter, others)
        assert delta == pytest.approx(recall(own) - recall(free))
        assert low < delta < high


def test_a_learned_merge_and_a_ranker_score_alike_whatever_a_request_filters_out():
    results = judged("user", False, False)
    user = split_of(results).train.user_ids[-1]
    for retriever in (results.retriever("learned"), results.retriever("EASE", with_ranker=True)):
        usual = retriever.retrieve(user, N)
        scores = dict(zip(usual.item_ids, usual.scores, strict=True))
        kept = [item for item in usual.item_ids if "u1" in TAGS[item]]
        gone = [item for item in IDS if "u1" not in TAGS[item]]
        assert len(kept) > 1
        for wish in ({"exclude": gone}, {"where": {"tags": ["u1"]}}):
            found = retriever.retrieve(user, N, **wish)
            assert found.item_ids[: len(kept)] == kept and len(found.item_ids) == N
            assert found.scores[: len(kept)].tolist() == [scores[item] for item in kept]


def new_items_shop(**settings):
    """Mugs sell from the start. Of the new items, the lamp sells better than the new mug."""
    rows = [(f"u{u}", f"mug{u % 3}{i}", 1) for u in range(60) for i in range(u % 2, 12)]
    rows += [(f"u{u}", "lamp", 20) for u in range(30, 40)] + [("u50", "newmug", 20)]
    rows += [(f"u{u}", f"mug{u % 3}0", 22) for u in range(60)]
    log = pl.DataFrame(rows, ["user", "item", "day"], orient="row")
    return recs_core.benchmark(
        log.select("user", "item", time=START + pl.duration(days="day")),
        split={"kind": "time-cut", "date": START + timedelta(21)},
        allow_repeats=True,
        suite="none",
        budgets=[N],
        generators={"EASE": {}},
        rules={"new_items": {"slots": 1, "days": 5}},
        **settings,
    ).retriever("EASE")


def test_the_new_places_go_by_attributes_if_there_are_any_and_else_by_early_sales():
    ids = [*(f"mug{a}{i}" for a in range(3) for i in range(12)), "newmug", "lamp"]
    table = pl.DataFrame({"item": ids, "kind": ["mug"] * 37 + ["lamp"]})
    assert new_items_shop().retrieve("u0", N).item_ids[9] == "lamp"
    assert new_items_shop(items=table).retrieve("u0", N).item_ids[9] == "newmug"


def test_the_check_of_the_caps_finds_a_list_that_breaks_one(pack):
    retriever = judged(*USUAL).retriever("EASE")
    index = {item: at for at, item in enumerate(retriever.train.item_ids)}
    lists = pack([[index[item] for item in own] for own in (["1", "13"], ["1", "25", "37"])])
    faults = over_caps(lists, retriever.requests_of(["a", "b"]), retriever.rules)
    assert faults["user"].to_list() == ["b"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"max_per": {"famly": 3}}, "rules.max_per.*famly.*family"),
        ({"block": "colour = 'red'"}, "rules.block.*colour"),
        ({"block": "price >"}, "rules.block.*cannot be used"),
        ({"block": "price > 0"}, "holds for every item"),
        ({"max_per": {"family": 0}}, "greater than 0"),
        ({"new_items": {"slots": 11}}, "10"),
    ],
)
def test_a_rule_that_cannot_be_used_is_refused(rules, message):
    with pytest.raises(InputError, match=message):
        recs_core.benchmark(visits(), items=TABLE, suite="reference", rules=rules)


@pytest.mark.parametrize(
    ("where", "message"),
    [({"colour": ["red"]}, "where.*colour"), ({"family": "f1"}, "list of values"), (["x"], "map")],
)
def test_a_where_that_cannot_be_used_is_refused(where, message):
    with pytest.raises(InputError, match=message):
        judged(*USUAL).retriever("EASE").retrieve(None, 5, where=where)
