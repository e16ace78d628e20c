"""A context is served exactly as it was judged."""

import numpy as np
import polars as pl
import pytest

import recs_core
from recs_core import InputError
from recs_core.data.requests import Requests
from recs_core.retriever.timing import _calls
from tests.inside import split_of
from tests.visits import visits
from tests.workplace import serving

PLACEMENTS = ["session", "basket", "item"]
N = 8
GENERATORS = {
    "Walk": {"rows": "sessions"},
    "CoOccurrence": {"rows": "sessions"},
    "ALS": {"rows": "sessions", "factors": 4},
    "EASE": {"half_life": 3},
    "Content": {},
    "Trending": {},
}
ITEMS = pl.DataFrame({"item": range(70), "aisle": [f"aisle {item % 6}" for item in range(70)]})


@pytest.fixture(scope="module", params=PLACEMENTS)
def results(request):
    """The item table has items without rows, and the log's last sessions some without either."""
    log = visits(sessions=900, items=66)
    is_late = pl.col("time") > pl.col("time").quantile(0.9)
    log = log.with_columns(
        item=pl.when(is_late & (pl.col("item") == "7")).then(pl.lit("99")).otherwise("item")
    )
    return recs_core.benchmark(
        log,
        items=ITEMS,
        placement=request.param,
        allow_repeats=True,
        split="time-cut",
        suite="none",
        budgets=[N],
        generators=GENERATORS,
        merges=[{"method": "learned", "min_members": 3}, {"members": ["Walk", "EASE"]}],
        ranker={"top": 3, "retrievers": ["Learned"], "params": {"num_iterations": 5}},
    )


def as_called(split):
    """Each request as a shop would make it, with the items that the catalogue lacks."""
    held_out = split.held_out
    contexts = split.contexts.of(np.arange(held_out.count), held_out.user_ids)
    return [
        (
            None if user.startswith("(guest)") else user,
            contexts.item_ids.gather(contexts.rows_of(at)[0]).to_list(),
        )
        for at, user in enumerate(held_out.user_ids)
    ]


@pytest.mark.parametrize("name", [*GENERATORS, "Walk+EASE", "Learned", "advice"])
def test_one_request_gets_the_list_and_the_scores_that_were_judged(results, name, tmp_path):
    split = split_of(results)
    recs_core.save(judged := results.retriever(name), tmp_path)
    retriever = recs_core.load(tmp_path)
    lists = judged.lists(split.batch().requests, N)
    recalls = []
    for at, (user, context) in enumerate(as_called(split)):
        found = retriever.retrieve(user, N, context=context)
        own = slice(lists.lengths[at])
        assert found.item_ids == split.train.item_ids.gather(lists.items[at, own]).to_list()
        assert found.scores.tolist() == lists.scores[at, own].tolist()
        assert split.placement == "session" or set(found.item_ids).isdisjoint(context)
        wanted = split.held_out.item_ids.gather(split.held_out.rows_of(at)[0])
        recalls.append(wanted.is_in(found.item_ids).mean())
    if name != "advice":
        assert np.mean(recalls) == pytest.approx(results.recall.filter(retriever=name)["recall"][0])


@pytest.mark.slow
def test_the_ranker_orders_a_request_over_http_as_it_was_judged(results, tmp_path):
    split = split_of(results)
    top = results.benchmarked.value_of("ranker/lists").block(0)["top"].filter(retriever="Learned")
    judged = dict(top.group_by("request", maintain_order=True).agg("item_id").rows())
    for name in ("cart", "other"):
        recs_core.save(results.retriever("Learned", with_ranker=True), tmp_path / name)
    with serving(recs_core.http_app([tmp_path / "cart", tmp_path / "other"], wait=True)) as client:
        for number, (user, context) in enumerate(as_called(split)[::7]):
            answer = client.post(
                "/cart/retrieve", json={"user_id": user, "n": N, "context": context}
            )
            assert answer.json()["item_ids"][:3] == judged[7 * number + 1]
        assert client.get("/other/health").json()["placement"] == split.placement
        assert client.health().keys() == {"cart", "other"}
        assert "/cart/retrieve, /other/retrieve" in client.retrieve(n=1).json()["error"]


def test_related_items_are_what_a_guest_gets_after_that_item(results):
    retriever = results.retriever("advice")
    rows = retriever.related_items(["3", 4, "unknown"], N)
    assert dict(rows.group_by("context_item_id").agg("item_id").rows()) == {
        item: retriever.retrieve(None, N, context=[item]).item_ids for item in ("3", "4", "unknown")
    }
    assert retriever.retrieve(None, N, context=["unknown"]).fallback
    assert not retriever.retrieve(None, N, context=["3"]).fallback


def test_only_a_product_page_ignores_the_user(results):
    retriever = results.retriever("EASE")
    known, guest = (retriever.retrieve(user, N, context=["3"]).scores for user in ("u1", None))
    assert np.array_equal(known, guest) == (retriever.placement == "item")


def test_eligible_items_leave_out_what_the_placement_never_offers(results):
    retriever = results.retriever("Walk")
    found = retriever.retrieve("u1", N, context=["3"], eligible=["3", "9"]).item_ids
    assert set(found) == ({"3", "9"} if retriever.placement == "session" else {"9"})


def test_the_timed_calls_are_the_judged_requests(results):
    split = split_of(results)
    contexts = {tuple(item for item in context if item != "99") for _, context in as_called(split)}
    assert {tuple(call.context) for call in _calls(split.sample(50))} <= contexts


def test_for_a_user_a_context_adds_to_the_history():
    results = recs_core.benchmark(
        visits(), suite="none", budgets=[N], allow_repeats=False, generators={"CoVisitation": {}}
    )
    retriever = results.retriever("CoVisitation")
    own = Requests.of_users(retriever.train, pl.Series(["u1"]))
    history = own.item_ids.gather(own.items).to_list()
    new = next(item for item in own.item_ids if item not in history)
    added = retriever.retrieve("u1", N, context=[new])
    assert added.item_ids == retriever.retrieve(None, N, history=[*history, new]).item_ids
    assert added.item_ids != retriever.retrieve("u1", N).item_ids and new not in added.item_ids
    with pytest.raises(InputError, match="context must be a list"):
        retriever.retrieve("u1", N, context=new)
