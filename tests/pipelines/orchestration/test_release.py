"""Nights that end in a release, and the service that follows them."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import datetime
from unittest.mock import patch

import dagster as dg
import polars as pl
import psutil
import pytest

import pipelines
import recs_core
from assets.releases import roll_back
from pipelines.orchestration import running
from pipelines.orchestration.definitions import definitions
from pipelines.orchestration.failures import failures
from recs_core import InputError
from recs_core.serving.releases.versions import Versions
from tests.workplace import Client

SHOP = {
    "path": "log.csv",
    "allow_repeats": True,
    "split": {"kind": "time-cut", "horizon": "7d", "folds": 2},
}
SUITE = {
    "suite": "none",
    "budgets": [5],
    "generators": {"MostPopular": {}, "BuyAgain": {}},
    "merges": [],
}
SPOILED = """
import numpy as np


class Spoiled:
    def fit(self, train):
        return {"is_refit": np.array(train.now %% (86400 * 10**9) > 0)}

    def score(self, model, users):
        scores = users.matrix.toarray() + 0.01 / (1 + np.arange(users.n_items))
        return %s if model["is_refit"] else scores
"""


class Shop:
    def __init__(self, workplace, orders):
        self.workplace, self.orders, self.served = workplace, orders, workplace.path / "served"
        self.configure()

    def configure(self, release=(), **changes):
        release = {"to": "served", "recommendations": True, "keep": 2, **dict(release)}
        self.workplace.configure(
            **SUITE | {"datasets": {"shop": SHOP}, "release": release} | changes
        )

    def write_log(self, day, *conditions):
        rows = self.orders.filter(pl.col("time") < datetime(2024, 3, day), *conditions)
        rows.write_csv(self.workplace.path / "next.csv")
        (self.workplace.path / "next.csv").replace(self.workplace.path / "log.csv")

    def night(self, day, *conditions):
        self.write_log(day, *conditions)
        return self.workplace.run().problems

    def version(self):
        return recs_core.load(self.served).version

    def files(self):
        return {path.name: path.read_bytes() for path in self.served.iterdir() if path.is_file()}

    def roll_back(self, version=None):
        return roll_back(self.workplace.project.release_of(None), self.workplace.folder, version)


@pytest.fixture
def shop(empty, orders):
    return Shop(empty, orders)


@pytest.mark.slow
@pytest.mark.in_memory
def test_each_night_refits_on_all_rows_and_a_rollback_holds(shop, empty):
    versions = []
    for day in (13, 14, 15):
        assert shop.night(day) == []
        versions.append(shop.version())
        assert recs_core.load(shop.served).data_until.day == day - 1
    assert not [name for name in empty.built if "fold" in name]
    assert {path.parent.name for path in shop.served.glob("*/*/*.json")} == {*versions[1:]}
    assert shop.night(15) == [] and shop.version() == versions[2]

    assert shop.roll_back().version == shop.version() == versions[1]
    assert shop.night(15) == [] and shop.version() == versions[1]
    retriever = recs_core.load(shop.served)
    lists = pl.read_parquet(shop.served / "recommendations.parquet")
    assert lists.equals(retriever.retrieve_many(retriever.user_ids, 5))
    assert retriever.name == "BuyAgain"
    assert retriever.retrieve("nobody", 5).item_ids  # the advice's fallback
    with pytest.raises(InputError, match="no earlier version"):
        shop.roll_back()
    (recall,) = empty.query("SELECT recall FROM advice")[0]
    assert empty.query(
        "SELECT release, trigger, retriever, recall, day(data_until) "
        "FROM history.releases ORDER BY recorded_at"
    ) == [
        (versions[at], trigger, "BuyAgain", recall, 12 + at)
        for at, trigger in [(0, "command"), (1, "command"), (2, "command"), (1, "rollback")]
    ]

    next(shop.served.glob("train*")).write_bytes(b"damaged")
    (shop.served / ".DS_Store").touch()
    assert shop.night(16) == [] and shop.version() not in versions
    assert shop.roll_back().version == versions[1]


@pytest.mark.slow
@pytest.mark.in_memory
def test_a_night_that_fails_a_check_changes_nothing(shop, empty):
    def refused(day, *conditions):
        (problem,) = shop.night(day, *conditions)
        assert shop.files() == before
        return problem

    assert shop.night(14) == []
    before = shop.files()
    assert "ends at 2024-03-12T2356, before the rows that are in service" in refused(13)
    assert "of the rows that are in service are gone" in refused(
        15, pl.col("time") > datetime(2024, 2, 14)
    )
    shop.configure({"max_age": "2d"})
    assert "longer ago than `max_age`" in refused(15)
    shop.configure({"retriever": "MostPopular"}, decision={"baseline": "BuyAgain"})
    assert "fails gate: At N = 5, MostPopular has under half" in refused(15)
    own = {"Own": {"kind": "Custom", "source": "own.py:Spoiled"}}
    shop.configure({"retriever": "Own"}, generators=own, decision={"baseline": "Own"})
    for scores, cause in [
        ("0 * scores", "fails coverage"),
        ("np.where(scores > 3, scores, np.nan)", "fails full_lists"),
    ]:
        (empty.path / "own.py").write_text(SPOILED % scores)
        assert cause in refused(15)


@pytest.mark.slow
@pytest.mark.in_memory
def test_a_rollback_during_a_run_stands_with_its_lists(shop, monkeypatch):
    assert shop.night(13) == []
    before = shop.files()
    assert shop.night(14) == []
    versions, release = shop.workplace.project.release_of(None), Versions.release

    def after_a_rollback(self, *given):
        monkeypatch.setattr("assets.releases.locked", nullcontext)  # it would wait for this run
        shop.roll_back()
        return release(self, *given)

    monkeypatch.setattr(Versions, "release", after_a_rollback)
    assert "there was a rollback during this run" in shop.night(15)[0]
    assert shop.files() == before
    assert len(versions.versions.ledger().versions) == 2


def test_flags_release_nothing_from_the_command_or_at_night(shop, empty, caplog):
    shop.write_log(13)
    with patch.object(running, "open_instance", empty.open_instance):
        outcome = running.run(empty.project, {"shop": {"ties": "row"}}, force=False, timed=False)
    assert outcome.problems == [] and "the command line set its ties" in caplog.text
    night = definitions(empty.project, empty.project.scheduled_datasets())
    result = night.resolve_job_def("benchmark").execute_in_process(
        asset_selection=[dg.AssetKey(["shop", "release", "candidate"])], raise_on_error=False
    )
    assert "the command line set its ties" in failures(result.all_events)[0].message
    assert not shop.served.exists()


def test_a_folder_with_other_files_is_not_released_to(shop):
    shop.served.mkdir()
    (shop.served / "notes.txt").write_text("mine")
    assert "holds other files, such as notes.txt" in shop.night(13)[0]
    assert [path.name for path in shop.served.iterdir()] == ["notes.txt"]


@pytest.mark.slow
def test_our_definitions_merge_into_a_teams_own_and_follow_their_asset(shop, empty):
    @dg.asset
    def order_log():
        shop.write_log(13)

    @dg.asset
    def unrelated():
        raise AssertionError

    theirs = dg.Definitions(assets=[order_log, unrelated], executor=dg.multiprocess_executor)
    ours = pipelines.definitions(empty.path / "benchmark.toml", upstream={"shop": order_log})
    defs = dg.Definitions.merge(theirs, ours)
    selection = dg.AssetSelection.assets(order_log).downstream().resolve(defs.resolve_asset_graph())
    job = defs.resolve_implicit_global_asset_job_def()
    assert job.execute_in_process(asset_selection=list(selection)).success
    assert recs_core.load(shop.served).retrieve("5", 5).item_ids
    assert unrelated.key not in defs.resolve_job_def("benchmark").asset_layer.executable_asset_keys


@pytest.mark.slow
@pytest.mark.long
def test_a_server_under_load_follows_two_nights_and_a_broken_third_alerts(shop, empty, webhook):
    url, posts = webhook
    shop.configure({"keep": 5}, nightly={"cron": "* * * * *", "webhook": url, "max_drift": 1})
    assert shop.night(12) == []
    server, client = empty.start_server("served", "--workers", 2)
    versions, stop = [client.health()["version"]], threading.Event()

    def load(first):
        answers = set()
        while not stop.wait(0.005):
            with Client(client.port) as own:
                for user in map(str, range(first, 120, 4)):
                    answer = own.retrieve(user_id=user, n=5)
                    assert answer.status_code == 200
                    answers.add((user, answer.text))
            stop.wait(0.2)
        return answers

    with ThreadPoolExecutor(4) as pool:
        loads = [pool.submit(load, first) for first in range(4)]
        try:
            empty.environment["no_proxy"] = "127.0.0.1"
            for day in (13, 21):
                shop.write_log(day)
                if day == 13:
                    empty.start_ui()
                empty.wait_for(lambda: client.health()["version"] not in versions)
                versions.append(shop.version())
            empty.wait_for(lambda: len(empty.query("FROM history.releases")) == 3)
            before = shop.files()
            shop.write_log(22, pl.col("time") > datetime(2024, 2, 20))
            alert = empty.wait_for(
                lambda: next((p for p in posts if p["event"] == "failure"), None)
            )
        finally:
            stop.set()
    assert "fails fresh_data" in alert["text"]
    assert shop.files() == before and client.health()["version"] == versions[2]

    retrievers, seen = {v: recs_core.load(shop.served / "versions" / v) for v in versions}, set()
    for user, text in set().union(*(each.result() for each in loads)):
        seen.add(version := (answer := json.loads(text))["version"])
        expected = retrievers[version].retrieve(user, 5)
        assert (answer["item_ids"], answer["scores"]) == (
            expected.item_ids,
            expected.scores.tolist(),
        )
    assert seen == set(versions)
    maps = (
        [m.path for m in child.memory_maps()] for child in psutil.Process(server.pid).children()
    )
    assert sum(any("served/train." in path for path in paths) for paths in maps) == 2


@pytest.mark.slow
def test_the_server_finishes_a_request_on_sigterm_and_imports_no_dagster_or_duckdb(shop, empty):
    assert shop.night(13) == []
    empty.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    server, client = empty.start_server("served")
    assert [
        c.laddr.ip for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"
    ] == ["127.0.0.1"]
    with socket.create_connection(("127.0.0.1", client.port)) as connection:
        connection.sendall(b"POST /retrieve HTTP/1.1\r\nHost: x\r\nContent-Length: 8\r\n\r\n{")
        client.health()
        server.send_signal(signal.SIGTERM)
        empty.wait_for(lambda: "Shutting down" in server.output(), every=0.05)
        connection.sendall(b'"n": 2}')
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 200")
    empty.finish(server)
    imported = {line.rpartition("|")[2].strip() for line in server.output().splitlines()}
    assert "starlette" in imported and not imported & {"dagster", "duckdb"}
