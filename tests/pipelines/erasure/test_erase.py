"""After `erase`, no stored file has the id."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import polars as pl
import pytest

import recs_core
from pipelines.erasure import erase
from pipelines.erasure.mentions import Mentions
from pipelines.orchestration import running
from recs_core.serving.exports.format import erase_from
from recs_core.serving.releases.trials import Trials
from recs_core.serving.state import open_store
from tests.stored import files_with
from tests.workplace import serving

GONE, STAYS = "000_ann@example.invalid", "5"
INPUTS = ("log.csv", "customers.csv", "lists.csv")
SETTINGS = {
    "budgets": [5],
    "decision": {"margin": 0.9},
    "generators": {
        "ALS": {"factors": 8},
        "SegmentPopular": {},
        "Theirs": {"kind": "Imported", "path": "lists.csv"},
    },
    "merges": [{"members": ["ALS", "SegmentPopular"], "name": name} for name in ("Both", "Twin")],
    "datasets": {
        "shop": {
            "path": "log.csv",
            "users": "customers.csv",
            "served": "records",
            "split": {"kind": "time-cut", "horizon": "7d", "folds": 2},
        }
    },
}
RELEASE = {"to": "served", "recommendations": True, "retriever": "Both"}


@pytest.mark.slow
def test_the_id_is_nowhere_after_a_kill_a_rollback_and_another_night(
    empty, shell, orders, customers, monkeypatch
):
    """This user comes first among the ids, and has so many rows that a warning names them."""
    monkeypatch.setattr(erase, "LONGEST_PAUSE_SECONDS", 0.5)
    shell.folder, here = empty.path, empty.path
    renamed = pl.col("user").cast(str).replace(dict.fromkeys(map(str, range(6, 30)), GONE))
    log = orders.with_columns(renamed)
    customers.with_columns(renamed).write_csv(here / "customers.csv")
    log.select("user", "item", served_at=pl.col("time") - timedelta(1)).write_csv(
        here / "lists.csv"
    )

    def night(day, **release):
        log.filter(pl.col("time") < datetime(2024, 3, day)).write_csv(here / "log.csv")
        empty.configure(**SETTINGS, release=RELEASE | release)
        assert empty.run().problems == []

    night(20)
    night(21)
    night(22, retriever="Twin", trial="split")
    trials = Trials(here / "served")
    assert trials.open()
    history = shell.sql("FROM history.recall")
    others = f"FROM user_recall WHERE user_id != '{GONE}' ORDER BY ALL"
    hits = shell.sql(others)
    now = datetime(2024, 3, 20, tzinfo=UTC).timestamp()

    with serving(recs_core.http_app(here / "served", wait=True, log=here / "records")) as client:
        for user in (GONE, STAYS):
            client.post_events({"user_id": user, "item_id": 3})
            before = client.retrieve(user_id=user, n=5, now=now).json()
        empty.wait_for(lambda: files_with(GONE, here / "records"), every=0.05)
        places = {"/".join(name.split("/")[:2]) for name in files_with(GONE, here, INPUTS)}
        expected = "artifacts dagster published report.html warehouse.duckdb"
        assert {f"results/{name}" for name in expected.split()} <= places
        assert {"served/versions", "served/challenger", "served/recommendations.parquet"} <= places

        statuses, is_done = [], threading.Event()

        def ask():
            while not is_done.wait(0.02):
                statuses.append(client.retrieve(user_id=STAYS, n=5).status_code)

        (asking := threading.Thread(target=ask)).start()
        with monkeypatch.context() as killed:
            killed.setattr(erase, "erase_publications", Mock(side_effect=OSError))
            shell("erase", "--user", GONE, status=1)
        shell.write("ids.txt", f"user_id\n{GONE}\n")
        printed = shell("erase", "--file", "ids.txt").out
        (here / "ids.txt").unlink()
        is_done.set()
        asking.join()
        assert set(statuses) == {200} and "- 1 records of answers" in printed
        assert files_with(GONE, here, INPUTS) == []
        assert client.retrieve(user_id=STAYS, n=5, now=now).json()["version"] == before["version"]

    assert len(asyncio.run(open_store(here / "served.events.sqlite").of_user(STAYS))) == 1
    assert (shell.sql("FROM history.recall"), shell.sql(others)) == (history, hits)
    assert "Paired by user" in shell("compare").out
    with running.open_instance(empty.folder) as instance:
        assert all(instance.all_logs(run.run_id) for run in instance.get_runs()[:3])

    shell("rollback")
    assert files_with(GONE, here, INPUTS) == []
    night(23)
    assert files_with(GONE, here, INPUTS) == []
    assert recs_core.load(here / "served").data_until.day == 22


def test_a_short_id_goes_from_prose_only_where_it_is_an_id():
    text = "Found 17 users, such as '17' and '170', in 2024-01-17 and a17.\n| 17 | 17 |"
    assert Mentions(["17"]).erased(text) == text.replace("'17'", "'(erased)'").replace(
        "\n| 17", "\n| (erased)"
    )
    assert Mentions(["12346"]).erased("12346, 0.12346 or 123467.") == "(erased), 0.12346 or 123467."


@pytest.mark.parametrize("name", ["SegmentPopular", "ALS", "ItemKNN"])
def test_the_others_keep_their_lists_whatever_lies_in_the_folder(orders, customers, name, tmp_path):
    settings = {"suite": "none", "budgets": [10], "generators": {name: {}}, "split": "random"}
    before = recs_core.benchmark(orders, users=customers, **settings).retriever(name)
    recs_core.save(before, tmp_path)
    (tmp_path / ".DS_Store").touch()
    assert erase_from(tmp_path, ["7"])
    others = [user for user in before.user_ids if user != "7"]
    assert (
        recs_core.load(tmp_path).retrieve_many(others, 10).equals(before.retrieve_many(others, 10))
    )


def test_the_users_own_files_and_movielens_stay(shell):
    shell.write("benchmark.toml", 'artifacts = "data"\n[datasets.shop]\npath = "data/shop/log.csv"')
    cached = f"split/{'0' * 20}/rows.npy"
    kept = ["data/shop/log.csv", f"data/ml-100k/{cached}", f"results/artifacts/ml-100k/{cached}"]
    for name in [*kept, f"data/shop/{cached}"]:
        (shell.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shell.write(name, "7")
    assert "--out" in shell("erase", "--user", "7", "--out", "reslts", status=2).err
    assert "no such file" in shell("erase", "--user", "7", "--state", "absent.sqlite").out
    assert files_with("7", shell.folder, but=["erased.json", "id"]) == sorted(kept)
