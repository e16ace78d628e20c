"""Fresh events, through real HTTP, SQLite and Redis."""

import asyncio
import os
import re
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from functools import cache
from itertools import count

import polars as pl
import pytest
import requests

import recs_core
from recs_core import InputError, Interactions
from recs_core.retriever.events import Event, not_yet_in
from recs_core.retriever.id_index import IdIndex
from recs_core.serving.state import base, open_store
from recs_core.serving.state.base import Posted, digest_of
from tests.visits import START, visits
from tests.workplace import Client, Workplace, serving

LOG = visits()
DAY = 86_400
SECOND = 10**9


def fitted(log, placement="user", day=21, name="CoVisitation"):
    return recs_core.benchmark(
        log,
        placement=placement,
        split={"kind": "time-cut", "date": START + timedelta(day)},
        allow_repeats=True,
        suite="none",
        budgets=[5],
        generators={name: {}},
    ).retriever(name)


@cache
def usual(placement="user"):
    return fitted(LOG, placement)


@pytest.fixture
def folder(tmp_path):
    recs_core.save(usual(), tmp_path / "served")
    return tmp_path / "served"


def event(user, item, **more):
    return {"user_id": user, "item_id": item, **more}


def scores(client, user, path="/retrieve", **more):
    return client.post(path, json={"user_id": user, "n": 5, **more}).json()["scores"]


def expected(user, *context, placement="user"):
    return usual(placement).retrieve(user, 5, context=context).scores.tolist()


@pytest.mark.parametrize("placement", ["user", "session"])
def test_the_answer_after_events_is_that_for_the_same_items_as_context(placement, state, tmp_path):
    recs_core.save(usual(placement), tmp_path / "served")
    with serving(recs_core.http_app(tmp_path / "served", wait=True, state=state)) as client:
        for user in ("u1", "a newcomer"):
            with_context, before = scores(client, user, context=[7, "13"]), scores(client, user)
            assert (
                client.post_events(event(user, 7), event(user, "unknown")).json()["accepted"] == 2
            )
            client.post_events(event(user, "13"))
            assert scores(client, user) == with_context != before
            assert scores(client, user, context=["7", "13"]) == with_context  # and not twice
        assert scores(client, "u2") == expected("u2", placement=placement)
        assert client.metrics()["recs_events_total"].value == 6


def test_a_guest_and_a_user_with_one_id_do_not_share_events(folder):
    with serving(recs_core.http_app(folder, wait=True)) as client:
        client.post_events(event("u1", 7), {"session_id": "u1", "item_id": 9})
        assert scores(client, "u1", session_id="u1") == expected("u1", "7")
        assert scores(client, None, session_id="u1") == expected(None, "9")


@pytest.mark.parametrize(("midnight", "arrived"), [(0, 26), (-1, 12), (8, 30)])
def test_a_row_of_the_last_date_covers_its_event_in_any_zone(midnight, arrived):
    """In hours after midnight in UTC. A plain date is at 0, wherever the shop is."""
    hours = pl.Series([midnight - 24, midnight]) + 20_000 * 24
    log = pl.DataFrame({"user": "u", "item": ["a", "b"], "time": hours * 3600 * SECOND})
    train = Interactions.from_rows(log.with_columns(value=1.0))
    events = [Event(item, (20_000 * 24 + arrived) * 3600 * SECOND) for item in "ab"]
    assert not_yet_in(train, True, 0, events, IdIndex(["a", "b"])) == [(0, 1.0)]


def test_a_repeated_event_counts_once_and_events_go_by_their_times(folder, state):
    later, earlier = event("u1", 7, time=2e9, event_id=1), event("u1", 9, time=1.9e9, event_id="b")
    with serving(recs_core.http_app(folder, wait=True, state=state)) as client:
        assert client.post_events(later, later).json() == {"accepted": 1, "repeated": 1}
        assert client.post_events(earlier, later).json() == {"accepted": 1, "repeated": 1}
        assert scores(client, "u1") == expected("u1", "9", "7")


@pytest.mark.parametrize("grain", ["1m", "1d"])
def test_an_event_counts_until_a_release_has_its_row(grain):
    """An event comes a moment after its row's time, or hours after if the log has only dates."""
    row = ("u1", "late", "7", START + timedelta(23, hours=23, minutes=59))
    log = pl.concat([LOG, pl.DataFrame([row], LOG.schema, orient="row")])
    log = log.with_columns(pl.col("time").dt.truncate(grain))
    arrived = (pl.Series([row[-1]]).dt.epoch("s").item() + 20) * SECOND
    old, new = fitted(log, day=21), fitted(log, day=24)

    def answer(retriever, **more):
        return retriever.retrieve("u1", 5, **more).scores.tolist()

    events = [Event("7", arrived)]
    assert answer(old, events=events) == answer(old, context=["7"]) != answer(old)
    assert answer(new, events=events) == answer(new)
    assert answer(new, events=[Event("7", arrived + 2 * DAY * SECOND)]) != answer(new)


def test_a_store_keeps_the_latest_of_a_user_and_in_all(state, monkeypatch):
    monkeypatch.setattr(base, "MOST_OF_A_USER", 3)
    monkeypatch.setattr(base, "MOST_IN_ALL", 6)

    async def kept():
        store = open_store(state)

        async def add(user, *items):
            posted = [Posted(user, Event(item, 2**62 + 1, 0.1), digest_of(item)) for item in items]
            return await store.add(posted)

        async def items(user):
            return "".join(each.item_id for each in await store.of_user(user))

        assert await add("a", *"1234") == 4 and await items("a") == "234"
        assert await add("a", "1") == 0
        await add("b\n'é", "5", "6", '\n"')
        await add("c", "8")
        assert await asyncio.gather(*map(items, ["a", "b\n'é", "d"])) == ["34", '56\n"', ""]
        assert await store.of_user("c") == [Event("8", 2**62 + 1, 0.1)]
        assert await store.erase(["c", "d"]) == 1
        assert [await items("a"), await items("c")] == ["34", ""]

    asyncio.run(kept())


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([event("u1", 7), {"item_id": 7}], "events.1: an event needs a `user_id`"),
        ([event("u1", 7, time=1.7e12)], "events.0.time"),
        ([event("u1", 7, value=0)], "events.0.value"),
        ([event("u1", "x" * 257)], "events.0.item_id: .*256"),
        ([event("u1", 7)] * 1001, "at most 1000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_of_a_bad_request_no_event_is_kept(folder, events, cause):
    with serving(recs_core.http_app(folder, wait=True)) as client:
        answer = client.post_events(*events)
        assert answer.status_code == 422
        assert re.search(cause, answer.json()["error"])
        assert scores(client, "u1") == expected("u1")
    assert [path.name for path in folder.parent.iterdir()] == ["served"]


def test_events_need_the_token_and_reach_one_folder_or_all(folder, tmp_path, monkeypatch):
    recs_core.save(usual(), tmp_path / "other")
    monkeypatch.setenv("RECS_BENCH_TOKEN", "sesame")
    with serving(recs_core.http_app([folder, tmp_path / "other"], wait=True)) as client:
        for path in ("/events", "/other/events"):
            assert client.post_events(event("u1", 1), path=path).status_code == 401
        client.headers["Authorization"] = "Bearer sesame"
        assert client.post("/events", data=b" " * (2**20 + 1)).status_code == 413
        client.post_events(event("u1", 7))
        client.post_events(event("u1", 9), path="/other/events")
        assert scores(client, "u1", "/served/retrieve") == expected("u1", "7")
        assert scores(client, "u1", "/other/retrieve") == expected("u1", "7", "9")


def check_that_it_is_down(client):
    assert scores(client, "u1") == expected("u1")
    refusal = client.post_events(event("u1", 9))
    assert refusal.status_code == 503 and "sesame" not in refusal.text
    found = client.metrics()
    assert found["recs_state_up"].value == 0 and found["recs_state_failures_total"].value > 0
    assert client.health()


@pytest.mark.parametrize("fault", ["damaged", "newer", "no folder"])
def test_with_a_file_that_cannot_be_used_only_events_fail(folder, tmp_path, fault):
    (state := tmp_path / "state").write_bytes(b"" if fault == "newer" else b"?" * 5000)
    if fault == "newer":
        with closing(sqlite3.connect(state)) as db:
            db.execute("PRAGMA user_version = 99")
    state = state / "events" if fault == "no folder" else state
    with serving(recs_core.http_app(folder, wait=True, state=state)) as client:
        check_that_it_is_down(client)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["killed", "hanging"])
def test_while_redis_is_down_only_events_fail(folder, redis, fault, monkeypatch):
    monkeypatch.setattr("recs_core.serving.state.redis._WRITE_SECONDS", 1)
    with serving(recs_core.http_app(folder, wait=True, state=redis.address)) as client:
        assert client.post_events(event("u1", 7)).ok
        redis.process.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
        check_that_it_is_down(client)
        redis.stop()
        redis.start()
        Workplace.wait_for(lambda: scores(client, "u1") == expected("u1", "7"), every=0.05)
        assert (
            client.post_events(event("u2", 7)).ok and client.metrics()["recs_state_up"].value == 1
        )


def test_an_address_of_another_kind_is_refused():
    with pytest.raises(InputError, match="redis://HOST, not at postgresql://"):
        open_store("postgresql://me:sesame@127.0.0.1/state")


@pytest.mark.slow
def test_every_worker_has_an_event_at_once_and_a_kill_loses_none(folder, state, empty):
    server, client = empty.start_server(folder, "--workers", 2, "--state", state)
    accepted = []

    def post(name):
        with suppress(requests.RequestException):
            for number in count():
                user = f"{name} {number}"
                with Client(client.port) as own:  # any worker may take a new connection
                    assert own.post_events(event(user, 7)).ok
                accepted.append(user)
                with Client(client.port) as own:
                    assert scores(own, user) == expected(None, "7")

    with ThreadPoolExecutor(4) as threads:
        posting = threads.map(post, "abcd")
        empty.wait_for(lambda: len(accepted) > 200, every=0.01)
        os.killpg(server.pid, signal.SIGKILL)
        list(posting)
    with serving(recs_core.http_app(folder, wait=True, state=state)) as again:
        store = open_store(state)

        async def kept():
            return [len(await store.of_user(user)) for user in accepted]

        assert set(asyncio.run(kept())) == {1}
        assert scores(again, accepted[-1]) == expected(None, "7")
