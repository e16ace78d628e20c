from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import polars as pl
import pytest

from recs_core import InputError, Retriever, load, save
from recs_core.data.requests import Requests
from recs_core.retrieval.generators import GENERATORS, Imported, Model
from recs_core.retrieval.merges import Single
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.recipe import Recipe
from tests.inside import models_of, plans_of, split_of


@pytest.fixture(scope="module")
def users(full):
    return [*split_of(full).train.user_ids[::9], "nobody"]


@pytest.fixture(scope="module")
def batch(full, users, unpack):
    """The lists that the benchmark judges, under any rules."""

    def lists(item_filter):
        train = split_of(full).train
        histories = Requests.of_users(train, pl.Series(users))
        ranked = {
            name: m.rank(train, histories, item_filter, 405) for name, m in models_of(full).items()
        }
        rankings = Rankings.of(ranked, train, histories)
        return {
            name: [items for n in plan for items in unpack(plan[n].candidates(rankings, n), train)]
            for name, plan in plans_of(full).items()
        }

    return lists


def served(retriever, users, **options):
    return [retriever.retrieve(user, n, **options).item_ids for n, user in product([5, 20], users)]


def test_every_retriever_serves_its_batch_lists_also_once_exported(full, users, batch, tmp_path):
    for name, expected in batch(split_of(full).item_filter).items():
        save(full.retriever(name), tmp_path)
        assert served(full.retriever(name), users) == expected, name
        assert served(load(tmp_path), users) == expected, name


def test_eligibility_applies_before_the_cut(full, users, batch):
    train, item_filter = split_of(full).train, split_of(full).item_filter
    eligible = [*map(int, train.item_ids[1::2]), "unknown"]
    for name, expected in batch(
        item_filter.blocking(np.arange(0, train.n_items, 2, np.int32))
    ).items():
        lists = served(full.retriever(name), users, eligible=eligible)
        if any(recipe.merge.beyond_its_lists for recipe in plans_of(full)[name].values()):
            assert list(map(len, lists)) == list(map(len, expected))  # test_rules.py has its order
        else:
            assert lists == expected, name
        assert full.retriever(name).retrieve(users[0], 5, eligible=[]).item_ids == [], name


def test_many_threads_share_a_retriever(full, users, batch):
    expected = batch(split_of(full).item_filter)
    with ThreadPoolExecutor(8) as threads:
        for name in ("Auto", "Learned", "Quota", "ALS", "BM25+EASE RRF"):
            lists = threads.map(served, [full.retriever(name)] * 8, [users] * 8)
            assert list(lists) == [expected[name]] * 8


def test_a_newcomer_with_a_users_history_gets_that_users_list(full, users):
    rows = split_of(full).train.to_rows().filter(user=users[0])
    history = dict(rows["item", "value"].rows()) | {"unknown": 1}
    for name, plan in plans_of(full).items():
        if all(recipe.merge.KIND != "learned" for recipe in plan.values()):
            retriever = full.retriever(name)  # a learned merge also reads times, which these lack
            lists = served(retriever, [None, users[1]], history=history)
            assert lists == served(retriever, [users[0]] * 2), name


def test_an_unknown_user_gets_popular_items_where_a_retriever_holds_them(full):
    counts = split_of(full).train.to_rows()["item"].value_counts()
    popular = counts.sort(-pl.col("count").cast(int), pl.col("item").cast(int))["item"][
        :5
    ].to_list()
    for name in ("EASE+MostPopular", "EASE+MostPopular RRF", "RP3Beta+MostPopular Quota"):
        assert full.retriever(name).retrieve("nobody", 5).item_ids == popular
    assert full.retriever("BM25+EASE").retrieve("nobody", 5).item_ids == []
    fallback = full.retriever(plans_of(full)["Auto"][5].fallback).retrieve("nobody", 5).item_ids
    assert full.retriever("Auto").retrieve("nobody", 5).item_ids == fallback != []


@pytest.mark.parametrize("name", ["BM25+EASE", "BM25+EASE RRF"])
def test_a_merge_fills_in_every_members_score(full, users, name):
    merged = full.retriever(name).retrieve(users[0], 20)
    for member in ("BM25", "EASE"):
        own = full.retriever(member).retrieve(users[0], 999)
        expected = [own.scores[own.item_ids.index(item)] for item in merged.item_ids]
        assert merged.member_scores[member].tolist() == expected


def test_no_user_is_not_the_user_named_none(log, full):
    train = log(**{"None": "a", "u2": "a b"})
    models = {"EASE": Model.fit(GENERATORS.parse("EASE"), train)}
    retriever = Retriever("EASE", plans_of(full)["EASE"], models, train, split_of(full).item_filter)
    assert [retriever.retrieve(user, 5).item_ids for user in ("None", None)] == [["b"], []]


def test_imported_lists_are_served_and_exported_also_for_cold_users(full, tmp_path):
    split, generator = split_of(full), Imported(path="lists.csv")
    warm, cold = split.held_out.user_ids[[0, -1]]
    items = full.retriever("EASE").retrieve(warm, 4).item_ids
    lists = pl.DataFrame({"user": [warm, cold] * 2, "item": items})
    models = {"Theirs": Model(generator, generator.index(lists, split)[0])}
    save(
        Retriever(
            "Theirs",
            {5: Recipe(Single(members=("Theirs",)))},
            models,
            split.train,
            split.item_filter,
        ),
        tmp_path,
    )
    assert served(load(tmp_path), [warm, cold, "nobody"]) == [items[::2], items[1::2], []] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "at least 1"),
        ({"n": 5, "history": "12"}, "list of item ids"),
        ({"n": 5, "eligible": "12"}, "list of item ids"),
    ],
)
def test_a_malformed_request_is_refused(full, options, message):
    with pytest.raises(InputError, match=message):
        full.retriever("EASE").retrieve("1", **options)


@pytest.mark.parametrize("value", [0, -1, float("nan"), None, "high"])
def test_a_history_needs_positive_numbers(full, value):
    with pytest.raises(InputError, match="positive numbers"):
        full.retriever("EASE").retrieve(None, 5, history={split_of(full).train.item_ids[0]: value})


def test_a_known_users_state_is_not_computed_again(full, users, monkeypatch):
    retriever, user = full.retriever("ALS"), users[3]
    expected = retriever.retrieve(user, 5).item_ids
    scorer = retriever._ready["ALS"].scorer
    monkeypatch.setitem(vars(getattr(scorer, "inner", scorer)), "fold_in", None)
    assert retriever.retrieve(user, 5, now=2e9).item_ids == expected
    assert retriever.retrieve_many(["nobody", user], 5)["item_id"].to_list() == expected
