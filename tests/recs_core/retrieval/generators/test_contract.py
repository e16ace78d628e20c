"""What every generator in the registry must do."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from recs_core import InputError, Interactions
from recs_core.data.attributes import Attributes
from recs_core.data.item_filter import ItemFilter
from recs_core.data.requests import Requests
from recs_core.retrieval.generators import GENERATORS, Imported, Model
from recs_core.retrieval.generators.imported import SkippedRows
from recs_core.splits import Random
from recs_core.splits.splitter import Splitter

FOR_ANYONE = {"MostPopular": list("abcd"), "Trending": list("bacd"), "SegmentPopular": list("abcd")}
BY_POSITION = {"CoVisitation", "NextItem", "Sequence", "Walk"}
OWN = {"source": "recs_core.implicit_adapter:Implicit", "params": {"model": "cosine", "K": 99}}

pytestmark = pytest.mark.filterwarnings("ignore:Method expects CSR")


@pytest.fixture(
    params=[pytest.param(k, marks=[pytest.mark.slow] * (k == "Sequence")) for k in GENERATORS.kinds]
)
def kind(request):
    return request.param


@pytest.fixture
def tiny(log):
    return described(log(u1="a b", u2="a b c", u3="d"))


@pytest.fixture(scope="module")
def larger(random_log):
    return described(random_log(150, 25, 1200))


def described(train):
    """Items and users of three kinds each. The items x and y are of the same kind as a."""
    items = train.item_ids.to_frame().with_columns(kind=pl.row_index() % 3)
    items = items.with_columns(kind=pl.when(pl.col("id") < "x").then("kind").otherwise(0).cast(str))
    users = train.user_ids.to_frame().with_columns(kind=(pl.row_index() % 3).cast(str))
    return replace(train, attributes=Attributes(items, users))


def fit(kind, train, **settings):
    if kind != "Imported":
        own = OWN if kind == "Custom" else {}
        return Model.fit(GENERATORS.parse({"kind": kind, **own, **settings}), train)
    lists = train.user_ids.to_frame("user").join(train.item_ids.to_frame("item"), how="cross")
    generator = Imported(path="lists.csv", **settings)
    split = Splitter(Random(), allow_repeats=True).given(train, train)
    return Model(generator, generator.index(lists, split)[0])


@pytest.fixture
def rank(unpack):
    def lists(model, train, n, users=None, **item_filter):
        histories = Requests.of_users(train, pl.Series(users or train.user_ids))
        return unpack(model.rank(train, histories, ItemFilter(**item_filter), n), train)

    return lists


def test_a_list_ends_when_the_catalogue_does(kind, tiny, rank):
    assert rank(fit(kind, tiny), tiny, 10, ["u2"]) == [["d"]]


def test_a_list_holds_each_unseen_item_once_and_starts_every_longer_one(kind, larger, rank):
    model, rows = fit(kind, larger), larger.to_rows()
    whole = rank(model, larger, 99)
    for user, items in zip(larger.user_ids, whole, strict=True):
        assert sorted(items) == sorted(set(larger.item_ids) - set(rows.filter(user=user)["item"]))
    for n in (1, 2, 10):
        assert rank(model, larger, n) == [items[:n] for items in whole]


def test_a_list_is_the_same_alone_and_in_a_batch(kind, larger, rank):
    model = fit(kind, larger)
    alone = [rank(model, larger, 9, [user])[0] for user in larger.user_ids[::20]]
    assert alone == rank(model, larger, 9)[::20]


def test_an_unknown_user_gets_nothing_from_a_personal_generator(kind, tiny, rank):
    lists = rank(fit(kind, tiny), tiny, 9, ["nobody", "u2"])
    assert lists == [FOR_ANYONE.get(kind, []), ["d"]]


def test_concealed_and_ineligible_items_go_before_the_cut(kind, larger, rank):
    users = larger.to_rows().group_by("item").agg(pl.col("user").n_unique())
    popular = users.sort(-pl.col("user").cast(int), pl.col("item").cast(int))["item"][:3]
    hidden = {*popular, "0", "7"}
    expected = [
        [i for i in row if i not in hidden][:5] for row in rank(fit(kind, larger), larger, 99)
    ]
    model = fit(kind, larger, conceal_top=3)
    assert rank(model, larger, 5, blocked=np.array([0, 7], np.int32)) == expected


def test_seen_items_come_back_when_repeats_are_allowed(kind, tiny, rank):
    lists = rank(fit(kind, tiny), tiny, 10, allow_repeats=True)
    assert [sorted(items) for items in lists] == [list("abcd")] * 3


@pytest.mark.parametrize("kind", sorted(GENERATORS.kinds.keys() - BY_POSITION - {"Imported"}))
def test_twin_items_score_the_same_and_the_lower_index_is_first(kind, tiny):
    twins = pl.DataFrame({"user": ["u1", "u1", "u3", "u3"], "item": list("yxyx")})
    twins = twins.with_columns(value=2.0, time=pl.lit(5 * 10**9, pl.Int64))
    train = described(Interactions.from_rows(pl.concat([tiny.to_rows(), twins])))
    repeats = kind == "BuyAgain"
    histories = Requests.of_users(train, pl.Series(["u1" if repeats else "u2"]))
    model = fit(kind, train, **({"l2": 0.1} if kind == "ALS" else {}))  # 30 would leave nothing
    lists = model.rank(train, histories, ItemFilter(allow_repeats=repeats), 9)
    at = lists.items[0].tolist().index(4)
    assert lists.items[0, at + 1] == 5
    assert lists.scores[0, at] == lists.scores[0, at + 1] != 0


def test_equal_scores_are_in_index_order(tiny, rank):
    assert rank(fit("ItemKNN", tiny), tiny, 10)[2] == ["a", "b", "c"]


def test_most_popular_removes_each_users_own_items(tiny, rank):
    assert rank(fit("MostPopular", tiny), tiny, 2) == [["c", "d"], ["d"], ["a", "b"]]


def test_an_imported_list_keeps_first_mentions_and_counts_the_rest(tiny, log, rank):
    split = Splitter(Random()).given(tiny, log(u1="c", u3="a"))
    lists = pl.DataFrame({"user": "u1", "item": ["d", "a", "new", "c", "d", "d", "b", "a"]})
    generator = Imported(path="lists.csv")
    arrays, skipped = generator.index(lists, split)
    assert rank(Model(generator, arrays), tiny, 9) == [["d", "c"], [], []]
    assert skipped == SkippedRows(repeated_items=3, unknown_items=1, seen_items=2, missing_users=1)


@pytest.mark.parametrize("row", [{"user": "U1", "item": "c"}, {"user": "u1", "item": "C"}])
def test_imported_lists_with_foreign_ids_are_refused(tiny, log, row):
    split = Splitter(Random()).given(tiny, log(u1="c"))
    with pytest.raises(InputError, match="writes ids as"):
        Imported(path="lists.csv").index(pl.DataFrame(row), split)


def test_ease_over_a_huge_catalogue_is_refused_with_the_setting_that_helps(log, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=16e9))
    train = log(u1=" ".join(map(str, range(100_000))))
    with pytest.raises(InputError, match=r"100,000 items .* 80 GB .* `max_items`"):
        fit("EASE", train, max_items=100_000)
