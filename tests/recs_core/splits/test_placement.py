"""Requests with a context, against a slow and obvious version."""

from collections import Counter, defaultdict
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import recs_core
from recs_core import InputError
from recs_core.experiment.benchmark import describe_experiment
from recs_core.experiment.in_memory import InMemory
from recs_core.experiment.method import Method
from tests.visits import START, visits

PLACEMENTS = ["session", "basket", "item"]
POPULAR = {"suite": "none", "budgets": [20], "generators": {"MostPopular": {}}}
CUT, UNTIL = START + timedelta(21), START + timedelta(26)
ONE_FOLD = {"kind": "time-cut", "date": CUT, "horizon": "5d"}


def fold_of(log, **settings):
    method = Method(describe_experiment(log, POPULAR | settings))
    return InMemory(method.split)[method.split]


def listed(split):
    """Each request's user, history, context and wanted items."""
    requests, held_out = split.batch()
    histories = requests.only(~requests.in_context)

    def ids(rows, at):
        return tuple(rows.item_ids.gather(rows.rows_of(at)[0]))

    return [
        (user, ids(histories, at), ids(requests.context, at), frozenset(ids(held_out, at)))
        for at, user in enumerate(held_out.user_ids)
    ]


def obvious(log, placement, allow_repeats, cut=CUT, until=UNTIL):
    """The train rows by user, and each request with the items that it may not be offered."""
    sessions, train = defaultdict(list), defaultdict(list)
    for user, session, item, time in log.sort("time", maintain_order=True).rows():
        user = user or f"(guest) {session}"
        sessions[user, session].append((item, time))
        if time < cut:
            train[user].append(item)
    train, requests = dict(train), []
    catalogue = {item for items in train.values() for item in items}
    for (user, _), events in sessions.items():
        if not cut <= events[0][1] < until:
            continue
        items = [item for item, _ in events]
        history = [] if placement == "item" else train.get(user, [])
        if placement == "session":
            cuts = [(items[:at], [items[at]]) for at in range(1, len(items))]
        else:
            items = list(dict.fromkeys(items))
            shown = 1 if placement == "item" else -(-len(items) // 2)
            cuts = [(items[:shown], items[shown:])]
        for context, wanted in cuts:
            never = set() if allow_repeats else {*history, *context}
            never |= set() if placement == "session" else set(context)
            known = tuple(item for item in context if item in catalogue)
            if wanted := frozenset(wanted) - never:
                requests.append(((user, tuple(history), known, wanted), never))
    return train, requests


@pytest.mark.parametrize("allow_repeats", [True, False])
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_the_requests_and_the_popular_list_are_those_of_an_obvious_version(
    placement, allow_repeats
):
    log = visits(seed=len(placement), items=600, sessions=400, users=30)
    train, requests = obvious(log, placement, allow_repeats)
    results = recs_core.benchmark(
        log, split=ONE_FOLD, ties="row", placement=placement, allow_repeats=allow_repeats, **POPULAR
    )
    assert Counter(listed(results.benchmarked.fold.load())) == Counter(r for r, _ in requests)

    users = Counter(item for items in train.values() for item in set(items))
    ranking = sorted(users, key=lambda item: (-users[item], int(item)))
    recalls = defaultdict(list)
    for (user, *_, wanted), never in requests:
        top = [item for item in ranking if item not in never][:20]
        recalls[user].append(len(wanted.intersection(top)) / len(wanted))
    recall = dict(results.metrics.filter(metric="recall")["segment", "value"].rows())
    everyone = np.concatenate(list(recalls.values()))
    guests = np.concatenate([own for user, own in recalls.items() if user not in train])
    assert recall["all"] == recall["everyone"] == pytest.approx(everyone.mean())
    assert recall["guests"] == pytest.approx(guests.mean()) and everyone.any()
    assert results.comparisons.filter(segment="all")["users"][0] == len(recalls)
    assert results.folds["requests"].item() == len(requests)


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_validation_is_cut_by_whole_sessions_and_sees_nothing_after_the_outer_cut(placement):
    log = visits()
    fold = fold_of(log, split=ONE_FOLD, ties="row", placement=placement, allow_repeats=True)
    before = log.filter(pl.col("time") < CUT)
    _, requests = obvious(before, placement, True, CUT - timedelta(5), CUT)
    assert Counter(listed(next(fold.inner_splits(1)))) == Counter(r for r, _ in requests)


@pytest.mark.parametrize("split", ["time-cut", "leave-one-out", "cold-start", "random"])
def test_under_any_split_a_request_sees_no_later_event_and_a_session_lies_on_one_side(split):
    """Each row has an item of its own, whose id is its place in time."""
    log = visits(users=10).sort("time").with_columns(item=pl.int_range(pl.len()))
    made = fold_of(log, split=split, placement="session", ties="row").load()
    requests = listed(made)
    assert any(history for _, history, _, _ in requests)
    for _, history, context, (wanted,) in requests:
        assert all(int(item) < int(wanted) for item in (*history, *context))
    trained = {log["session_id"][int(item)] for item in made.train.item_ids}
    assert trained.isdisjoint(log["session_id"][int(wanted)] for *_, (wanted,) in requests)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.slow
def test_on_pure_noise_in_tied_baskets_nothing_beats_chance(placement):
    results = recs_core.benchmark(
        visits(sessions=4000, users=40, items=40, aisles=1, tied=True),
        placement=placement,
        allow_repeats=True,
        split="time-cut",
        suite="none",
        budgets=[4],
        generators={
            "Walk": {"rows": "sessions"},
            "CoVisitation": {"backward": 0},
            "BuyAgain": {"half_life": 3},
        },
        merges=[{"method": "learned"}],
    )
    requests = results.benchmarked.fold.load().batch().requests
    hidden = 0 if placement == "session" else requests.context.lengths
    chance = np.mean(4 / (40 - hidden))
    spread = (results.recall["ci_high"] - results.recall["ci_low"]).max()
    assert results.recall["recall"].max() < chance + spread < 1.5 * chance


def test_the_order_of_ids_would_give_the_wanted_items_away():
    results = recs_core.benchmark(
        visits(sessions=2000, items=40, aisles=1, tied=True),
        placement="session",
        ties="item",
        **POPULAR
        | {"budgets": [4], "generators": {"CoVisitation": {"rows": "sessions", "backward": 0}}},
    )
    assert results.recall["recall"].item() > 2 * 4 / 40
    assert any("ordered by item id" in note for note in results.notes)


@pytest.mark.parametrize(
    "columns", [["user", "session_id", "item", "time"], ["session_id", "item"]]
)
def test_the_order_of_the_rows_changes_no_request(columns):
    log = visits(tied=True)[columns]
    one, other = (
        listed(fold_of(rows, placement="basket").load())
        for rows in (log, log.sample(fraction=1, shuffle=True, seed=0))
    )
    assert one == other
    assert any(int(context[0]) > min(map(int, wanted)) for *_, context, wanted in one)


def test_a_pause_starts_a_session_and_a_session_number_is_one_users_own():
    minutes = {"a": 0, "b": 30, "c": 61, "d": 70, "e": 80}
    rows = [
        (user, 1, item, moment + timedelta(minutes=minute))
        for user, moment in [("early", START), ("x", CUT), ("y", CUT)]
        for item, minute in minutes.items()
    ]
    log = pl.DataFrame(rows, ["user", "visit", "item", "time"], orient="row")

    def carts(**settings):
        split = fold_of(log, split=ONE_FOLD, placement="basket", **settings).load()
        return [
            (user, "".join(cart), "".join(sorted(rest))) for user, _, cart, rest in listed(split)
        ]

    assert carts() == [("x", "abc", "de"), ("y", "abc", "de")]
    parted = [("x", "a", "b"), ("x", "cd", "e"), ("y", "a", "b"), ("y", "cd", "e")]
    assert carts(session_gap="30min") == carts(session_gap="30min", session="visit") == parted


def test_an_item_that_was_returned_later_was_still_in_the_cart_but_is_not_wanted():
    lines = [("old", 1, item, 1, START) for item in "abcd"]
    lines += [("x", 2, item, 1, CUT) for item in "abcd"]
    lines += [("x", 3, item, -1, CUT + timedelta(1)) for item in "ac"]
    log = pl.DataFrame(lines, ["user", "order_id", "item", "quantity", "time"], orient="row")
    split = fold_of(log, split=ONE_FOLD, placement="basket", ties="row").load()
    assert listed(split) == [("x", (), ("a", "b"), {"d"})]


def test_the_placement_user_gives_the_same_with_and_without_sessions():
    log = visits(tied=True)
    settings = POPULAR | {"generators": {"CoVisitation": {}}, "split": "time-cut"}
    plain, named = (recs_core.benchmark(log, **settings, session=s) for s in (None, "session_id"))
    assert plain.metrics.equals(named.metrics)
    guests = f"Dropped {log['user'].null_count():,} rows: empty user."
    assert guests in plain.notes and guests in named.notes


def test_with_no_user_column_the_session_is_the_user():
    log = visits().select("item", "time", InvoiceNo="session_id")
    split = fold_of(log, split="leave-one-out").load()
    assert set(split.train.user_ids) <= set(log["InvoiceNo"])


def test_a_sample_takes_whole_users():
    settings = {"split": ONE_FOLD, "placement": "session"}
    every = listed(fold_of(visits(), **settings).load())
    some = listed(fold_of(visits(), **settings, sample_users=7).load())
    users = {user for user, *_ in some}
    assert len(users) == 7 and some == [request for request in every if request[0] in users]


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda log: log.drop("session_id"), {}, "needs sessions.*`session`.*`session_gap`"),
        (lambda log: log.drop("time"), {"session_gap": "1h"}, "`session_gap` needs a time"),
        (lambda log: log.drop("time"), {"placement": "session"}, "needs the order"),
        (lambda log: log.with_columns(order_id=1), {}, "could each be the session.*--session"),
        (lambda log: log.with_columns(session_id=pl.int_range(pl.len())), {}, "no request to"),
        (lambda log: log, {"placement": "cart"}, "'user', 'session', 'basket' or 'item'"),
    ],
)
def test_a_log_that_cannot_carry_a_placement_says_why(change, settings, message):
    with pytest.raises(InputError, match=message):
        fold_of(change(visits()), **{"placement": "basket", "split": "random"} | settings)
