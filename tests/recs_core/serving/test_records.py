"""`serve --log`, and a trial by hand."""

import os
import signal
from datetime import datetime

import duckdb
import pytest

import recs_core
from recs_core import InputError
from tests.workplace import Client, Workplace, serving


@pytest.fixture
def folders(full, tmp_path):
    for name in ("EASE", "MostPopular"):
        recs_core.save(full.retriever(name), tmp_path / name)
    return tmp_path / "MostPopular", tmp_path / "EASE", tmp_path / "log"


def records(log):
    if not any(log.glob("*/*.parquet")):
        return []
    return duckdb.sql(f"FROM '{log}/*/*.parquet'").pl().to_dicts()


def test_each_answer_is_recorded_while_the_service_runs(folders):
    served, _, log = folders
    with serving(recs_core.http_app(served, wait=True, log=log)) as client:
        first = client.retrieve(user_id=7.0, n=3, now=86_400.5, context=[4]).json()
        Workplace.wait_for(lambda: records(log), every=0.01)
        second = client.retrieve(session_id="'; --", n=2).json()
    one, two = records(log)
    assert (one["user_id"], one["context"], one["n"]) == ("7", ["4"], 3)
    assert one["time"] == datetime(1970, 1, 2, 0, 0, 0, 500_000) < two["time"]
    assert (two["user_id"], two["session_id"], two["trial"]) == (None, "'; --", None)
    for record, answer in ((one, first), (two, second)):
        assert all(record[key] == answer[key] for key in answer.keys() - {"scores"})
    assert len(list(log.glob("*/[!.]*"))) == 1


def test_a_disk_that_takes_no_record_costs_no_answer(folders):
    served, _, log = folders
    log.write_text("in the way")
    with serving(recs_core.http_app(served, wait=True, log=log)) as client:
        assert all(client.retrieve(n=1).ok for _ in range(5))
        Workplace.wait_for(lambda: client.metrics()["recs_records_lost_total"].value == 5, 0.01)
        assert "being lost" in client.health()["problem"]
        log.unlink()
        client.retrieve(n=1)
        Workplace.wait_for(lambda: not client.health()["problem"], 0.01)
    assert len(records(log)) == 1


def test_an_interleaved_answer_is_recorded_with_whose_each_item_is(folders, full):
    served, challenger, log = folders
    user = full.retriever("EASE").user_ids[0]
    app = recs_core.http_app(served, wait=True, log=log, challenger=challenger, trial="interleave")
    with serving(app) as client:
        answers = [client.retrieve(user_id=user, n=10).json()["item_ids"] for _ in range(2)]
        client.retrieve(n=10)
        assert client.health()["trial"]["challenger"] == "EASE"
    record, _, anonymous = records(log)
    assert answers == [record["item_ids"]] * 2 and anonymous["arm"] is None
    for team, name in ((1, "EASE"), (-1, "MostPopular")):
        own = [i for i, t in zip(record["item_ids"], record["teams"], strict=True) if t == team]
        ranking = full.retriever(name).retrieve(user, 10).item_ids
        assert own == [item for item in ranking if item in own] != []


def test_half_a_trial_is_refused(folders):
    with pytest.raises(InputError, match="--challenger, and --trial"):
        recs_core.http_app(folders[0], challenger=folders[1])


@pytest.mark.slow
def test_a_user_keeps_their_arm_across_workers_and_restarts(folders, empty):
    served, challenger, log = folders
    flags = ("--log", log, "--challenger", challenger, "--trial", "split")
    server, client = empty.start_server(served, "--workers", 2, *flags)

    def versions(port):
        found = []
        for user in range(60):
            with Client(port) as own:  # any worker may take a new connection
                found.append(own.retrieve(user_id=user, n=1).json()["version"])
        return found

    first = versions(client.port)
    assert versions(client.port) == first and len(set(first)) == 2
    os.kill(server.pid, signal.SIGTERM)
    empty.finish(server)
    assert len(records(log)) == 120
    with serving(
        recs_core.http_app(served, wait=True, challenger=challenger, trial="split")
    ) as new:
        assert versions(new.port) == first
