"""The generators that go by attributes, and the others beside them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import recs_core
from recs_core.data.attributes import Attributes
from recs_core.data.requests import Requests
from recs_core.retrieval.generators import GENERATORS, Model
from tests.inside import split_of

PLAIN = {"suite": "reference", "split": "time-cut", "allow_repeats": False, "budgets": [10, 170]}
OWN = """
import numpy as np


class Dearest:
    def fit(self, train):
        return {"prices": train.item_attributes["list_price"].to_numpy()}

    def score(self, model, users):
        signs = np.where(users.user_attributes["plan"] == "paid", 1, -1)
        return np.outer(signs, model["prices"])
"""


def scores(kind, train, users, **settings):
    scorer = Model.fit(GENERATORS.parse({"kind": kind, **settings}), train).scorer(train)
    histories, out = (
        Requests.of_users(train, pl.Series(users)),
        np.empty((len(users), train.n_items)),
    )
    scorer.score_all(histories, 0, out)
    backwards = np.arange(train.n_items, dtype=np.int32)[::-1].copy()
    for user, line in enumerate(out):
        assert scorer.score(histories, user, backwards).tolist() == line[::-1].tolist()
    return out


def with_tables(train, items=None, users=None):
    tables = (each and pl.DataFrame(each) for each in (items, users))
    return replace(train, attributes=Attributes(*tables)).with_new_items()


def test_content_sums_the_cosines_of_tf_idf_vectors(log):
    names = ["Red mug", "red hat", "blue MUG", "red mug lid", "other"]
    train = with_tables(log(u="a:2 b", v="c"), {"id": list("abcyz"), "name": names})
    has = np.array([[1, 1], [1, 0], [0, 1], [1, 1], [0, 0]])  # red, mug
    vectors = (
        has * np.log(5 / 3) / np.maximum(np.linalg.norm(has * np.log(5 / 3), axis=1), 1e-9)[:, None]
    )
    expected = np.array([[2, 1, 0, 0, 0], [0, 0, 1, 0, 0]]) @ vectors @ vectors.T
    assert scores("Content", train, ["u", "v"]) == pytest.approx(expected)


def test_content_takes_embeddings_unless_other_columns_are_named(log):
    vectors = np.array([[3, 4], [0, 2], [1, 0]], np.float32)
    items = {"id": list("abz"), "vector": vectors, "kind": list("pqp")}
    train = with_tables(log(u="a", v="b"), items)
    assert scores("Content", train, ["u"])[0] == pytest.approx([1, 0.8, 0.6])
    assert scores("Content", train, ["u"], columns=["kind"])[0] == pytest.approx([1, 0, 1])


def test_segment_popular_shrinks_each_segments_shares_towards_everyones(log):
    users = {"id": ["cold", "t", "u", "v", "w"], "sex": list("fffmm"), "town": list("xxyxy")}
    train = with_tables(log(t="a b", u="a", v="b", w="c"), users=users)
    everyone = np.array([2, 2, 1]) / 4
    women, town = ((np.array(counts) + 2 * everyone) / 4 for counts in ([2, 1, 0], [1, 2, 0]))
    found = scores("SegmentPopular", train, ["cold", "stranger"], shrink=2)
    assert found == pytest.approx(np.array([(women + town) / 2, everyone]))


@pytest.fixture(scope="module")
def results(orders, products, customers, tmp_path_factory):
    (file := tmp_path_factory.mktemp("own") / "dearest.py").write_text(OWN)
    generators = {
        "Content": {},
        "NewItems": {"kind": "Content", "only_new": True},
        "SegmentPopular": {},
        "Dearest": {"kind": "Custom", "source": f"{file}:Dearest"},
    }
    quota = {"method": "quota", "members": ["EASE", "NewItems"], "shares": [8, 2], "name": "Quota"}
    tables = {"items": products, "users": customers}
    return recs_core.benchmark(orders, **tables, **PLAIN, generators=generators, merges=[quota])


def test_attributes_change_no_other_generators_recall(results, orders):
    plain = recs_core.benchmark(orders, **PLAIN).recall
    assert results.recall.join(plain, "retriever", "semi").equals(plain)


def test_a_quota_reserves_slots_for_new_items_and_the_tables_show_the_price(results):
    train = split_of(results).train
    new = set(train.item_ids.tail(train.new_items))
    assert "180" in new and "186" not in train.item_ids
    assert len(new & set(results.retriever("Quota").retrieve("5", 10).item_ids)) == 2
    found = results.metrics.filter(segment="new", metric="recall", budget=170)
    assert (
        found.filter(retriever="Quota")["value"].item()
        > 0
        == found.filter(retriever="EASE")["value"].item()
    )
    cost = results.deltas.filter(retriever="Quota", budget=10).row(0, named=True)
    assert cost["displaced"] > 0 < cost["gained"]


def test_a_generator_of_the_users_gets_the_attributes_and_so_does_its_export(results, tmp_path):
    recs_core.save(results.retriever("Dearest"), tmp_path)
    retriever = recs_core.load(tmp_path)
    assert {int(item) % 20 for item in retriever.retrieve("4", 3).item_ids} == {19}
    assert {int(item) % 20 for item in retriever.retrieve("5", 3, history=["7"]).item_ids} == {0}


def test_a_history_may_hold_a_new_item_which_only_content_makes_use_of(results):
    ease, content = results.retriever("EASE"), results.retriever("Content")
    assert (
        ease.retrieve(None, 5, history=["180", "7"]).item_ids
        == ease.retrieve(None, 5, history=["7"]).item_ids
    )
    assert {int(item) % 7 for item in content.retrieve(None, 3, history=["180"]).item_ids} == {
        180 % 7
    }
    opinions = results.retriever("Quota").retrieve("5", 10).member_scores
    assert np.isnan(opinions["EASE"]).sum() == 2
