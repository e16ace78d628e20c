"""What releases have stored, made from generated logs. Every later release must open it whole."""

import asyncio
import json
import lzma
import shutil
from datetime import datetime
from pathlib import Path
from zipfile import ZipFile

import duckdb
import polars as pl
import pytest

import recs_core
from assets.artifacts.base import Artifact
from pipelines.project import Project
from recs_core.serving.releases.trials import Trials
from recs_core.serving.releases.versions import Versions
from recs_core.serving.state import open_store
from warehouse.storage import publications
from warehouse.storage.erased import read_erased
from warehouse.storage.folder import Folder
from warehouse.storage.rebuild import rebuild

STORED = Path(__file__).parent / "formats" / "v1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def old(shell):
    shutil.copytree(STORED, shell.folder, dirs_exist_ok=True)
    with ZipFile(shell.folder / "results" / "warehouse.zip") as packed:
        packed.extractall(shell.folder / "results")
    return shell


def test_the_warehouse_opens(old):
    assert old.sql("FROM recall_by_budget") == EXPECTED["recall"]
    assert "Auto" in Path(old.folder, old("report", "--format", "markdown").out.strip()).read_text()


def test_the_publication_and_the_history_rebuild_the_warehouse(old):
    (old.folder / "results" / "warehouse.duckdb").unlink()
    rebuild(Folder(old.folder / "results"))
    assert old.sql("FROM recall_by_budget") == EXPECTED["recall"]
    timed = old.sql("FROM history.recall JOIN machine.latency USING (run_id, retriever, budget)")
    assert len(timed) == 2 * len(EXPECTED["recall"])


def test_the_settings_and_the_remembered_datasets_open(old):
    project = Project.open(old.folder / "benchmark.toml", old.folder / "results")
    ((name, flags),) = project.scheduled().items()
    suite = project.dataset(name, flags).experiment.suite
    assert [*suite.generators, *suite.merges] == [row["retriever"] for row in EXPECTED["recall"]]
    assert suite.budgets == (3, 8)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_earlier_artifact_counts_as_missing_and_so_is_computed_again(version):
    assert Artifact.find(str(STORED.with_name(version) / "artifact")) is None


@pytest.mark.slow
def test_a_whole_results_folder_runs_on_with_its_history_and_exports_the_same_lists(shell):
    with ZipFile(STORED / "whole_project.zip") as packed:
        packed.extractall(shell.folder)
    rebuild(Folder(shell.folder / "results"))  # the database itself would hold absolute paths
    recall, history = shell.sql("FROM recall"), shell.sql("FROM history.recall")
    assert "Run `recs-bench run --dataset demo` first" in shell("gate", status=2).err
    shell("run", "--no-timing")
    lists = json.loads((shell.folder / "lists.json").read_text())
    for name, flags in [("benchmarked", ["--benchmarked"]), ("refitted", [])]:
        shell("export", "--retriever", "Auto", "--to", name, *flags)
        retriever = recs_core.load(shell.folder / name)
        assert {user: retriever.retrieve(user, 8).item_ids for user in lists[name]} == lists[name]
    assert shell.sql("FROM recall") == [pytest.approx(row, abs=1e-15) for row in recall]
    assert shell.sql("FROM history.recall")[: len(history)] == history != []
    assert shell.sql("FROM machine.latency")
    assert "Paired by user" in shell("compare").out


@pytest.mark.parametrize("name", EXPECTED["lists"])
def test_an_exported_retriever_gives_the_same_lists(name):
    retriever = recs_core.load(STORED / "exports" / name)
    for user_id, items in EXPECTED["lists"][name].items():
        assert retriever.retrieve(user_id, 8).item_ids == items


def test_an_export_of_version_2_gives_the_same_lists():
    retriever = recs_core.load(STORED.with_name("v2") / "export")
    for user_id, items in EXPECTED["lists"]["Auto"].items():
        assert retriever.retrieve(user_id, 8).item_ids == items


def test_an_export_of_version_1_is_replaced_whole(old):
    recs_core.save(
        recs_core.load(old.folder / "exports/Sum"), folder := old.folder / "exports/Auto"
    )
    assert recs_core.load(folder).name == "Sum"
    assert not (folder / "train.npz").exists()


def test_a_publication_of_version_2_rebuilds_the_warehouse(shell):
    shutil.copytree(STORED.with_name("v2") / "results", folder := shell.folder / "results")
    rebuild(Folder(folder))
    assert [row["retriever"] for row in shell.sql("FROM retrievers")] == ["ItemKNN", "MostPopular"]
    assert publications.find(Folder(folder), "demo").settings


def test_a_newer_warehouse_is_refused(old):
    with duckdb.connect(old.folder / "results" / "warehouse.duckdb") as db:
        db.execute("UPDATE schema_version SET version = 99")
    assert "Upgrade recs-bench" in old("sql", "FROM recall", status=2).err


def test_newer_remembered_datasets_are_refused(old):
    old.write("results/datasets.json", '{"format": 99}')
    assert "Upgrade recs-bench" in old("run", status=2).err


def test_a_backtest_of_version_2_opens_rebuilds_and_serves(shell):
    with ZipFile(STORED.with_name("v2") / "backtest.zip") as packed:
        packed.extractall(shell.folder)
    expected = json.loads((shell.folder / "expected.json").read_text())
    for _ in ("as stored", "rebuilt from the publication"):
        assert shell.sql("FROM fold_recall ORDER BY ALL") == expected["fold_recall"]
        versus = shell.sql("SELECT retriever, segment, delta FROM versus_baseline ORDER BY ALL")
        assert versus == expected["versus_baseline"]
        assert (
            "Each period, for every retriever"
            in Path(shell.folder, shell("report").out.strip()).read_text()
        )
        rebuild(Folder(shell.folder / "results"))
    retriever = recs_core.load(shell.folder / "export")
    assert {user: retriever.retrieve(user, 4).item_ids for user in expected["lists"]} == expected[
        "lists"
    ]


def test_a_release_with_attributes_and_a_ranker_opens_serves_and_goes_back(shell):
    with ZipFile(STORED.with_name("v3") / "release.zip") as packed:
        packed.extractall(shell.folder)
    expected = json.loads((shell.folder / "expected.json").read_text())
    for step, (version, lists) in enumerate(reversed(expected["lists"].items())):
        if step:
            shell("rollback")  # which also rebuilds the warehouse
        retriever = recs_core.load(shell.folder / "served")
        assert retriever.version == version
        assert {user: retriever.retrieve(user, 8).item_ids for user in lists} == lists
        assert shell.sql("FROM ranked WHERE segment = 'all' ORDER BY ALL") == expected["ranked"]
        assert len(shell.sql("FROM history.releases")) == 2 + step


@pytest.mark.slow
def test_the_next_night_of_an_earlier_release_keeps_its_versions_and_its_history(
    shell, orders, products, customers
):
    with ZipFile(STORED.with_name("v3") / "release.zip") as packed:
        packed.extractall(shell.folder)
    before = recs_core.load(shell.folder / "served").version
    orders.filter(pl.col("time") < datetime(2024, 3, 15)).write_csv(shell.folder / "log.csv")
    products.write_csv(shell.folder / "products.csv")
    customers.write_csv(shell.folder / "customers.csv")

    shell("run", "--no-timing")
    assert recs_core.load(shell.folder / "served").data_until.day == 14
    assert len(shell.sql("FROM history.releases")) == 3
    shell("rollback")
    assert recs_core.load(shell.folder / "served").version == before


def test_a_dataset_that_an_earlier_release_published_keeps_its_defaults(shell, orders):
    with ZipFile(STORED.with_name("v3") / "release.zip") as packed:
        packed.extractall(shell.folder)
    orders.rename({"units": "quantity"}).write_csv(shell.folder / "log.csv")
    project = Project.open(None, shell.folder / "results", start=shell.folder / "elsewhere")
    for name, is_inferred in [("shop", False), ("new", True)]:
        experiment = project.dataset(name, {"path": str(shell.folder / "log.csv")}).experiment
        splitter = experiment.splitter
        own = {splitter.allow_repeats, splitter.rule.is_backtest, experiment.reading.binarize}
        assert own == {is_inferred}


def test_a_release_with_modules_of_its_own_serves_and_keeps_its_rollback(shell):
    with ZipFile(STORED.with_name("v4") / "release.zip") as packed:
        packed.extractall(shell.folder)
    expected = json.loads((shell.folder / "expected.json").read_text())
    retriever = recs_core.load(shell.folder / "served")
    assert {user: retriever.retrieve(user, 4).item_ids for user in expected} == expected
    versions = Versions(shell.folder / "served")
    assert versions.ledger().barred == ["MostPopular"]
    assert versions.current().origin.files


def test_results_of_version_4_open_and_rebuild(shell):
    with ZipFile(STORED.with_name("v4") / "backtest.zip") as packed:
        packed.extractall(shell.folder)
    expected = json.loads((shell.folder / "expected.json").read_text())
    for _ in ("as stored", "rebuilt from the publication"):
        assert {query: shell.sql(query) for query in expected} == expected
        assert "Ship" in Path(shell.folder, shell("report").out.strip()).read_text()
        rebuild(Folder(shell.folder / "results"))
    (about,) = shell.sql("FROM datasets")
    assert about["placement"] == "user"
    assert about["requests"] == about["judged_users"] + about["cold_users"]
    assert Artifact.find(str(shell.folder / "artifact")) is None  # it is computed again


@pytest.mark.slow
def test_an_export_with_a_network_and_an_index_gives_the_same_lists(tmp_path):
    with ZipFile(STORED.with_name("v2") / "vectors.zip") as packed:
        packed.extractall(tmp_path)
    retriever = recs_core.load(tmp_path / "export")
    for user_id, expected in json.loads((tmp_path / "expected.json").read_text()).items():
        assert retriever.retrieve(user_id, 5).item_ids == expected["known"]
        assert retriever.retrieve(None, 5, history=expected["history"]).item_ids == expected["new"]


@pytest.fixture
def on_trial(shell):
    """A cart under rules, with a challenger, records, a fresh event and an erased user."""
    with lzma.open(STORED.with_name("v5") / "trial.zip.xz") as file, ZipFile(file) as packed:
        packed.extractall(shell.folder)
    return json.loads((shell.folder / "expected.json").read_text())


def test_results_of_version_5_open_and_rebuild(shell, on_trial):
    folder = Folder(shell.folder / "results")
    for _ in ("as stored", "rebuilt from the publication"):
        assert {query: shell.sql(query) for query in on_trial["sql"]} == on_trial["sql"]
        rebuild(folder)
    assert read_erased(folder).among(pl.Series(["7", "8"])).to_list() == [True, False]


def test_a_release_on_trial_serves_its_lists_and_keeps_its_events(shell, on_trial):
    retriever = recs_core.load(shell.folder / "served")
    for item, items in on_trial["lists"].items():
        assert retriever.retrieve(None, 10, context=[item]).item_ids == items
    assert len(asyncio.run(open_store(shell.folder / "served.events.sqlite").of_user("5"))) == 1
    assert Trials(shell.folder / "served").open().challenger == "Twin"
    shell("rollback")
    assert not Trials(shell.folder / "served").open()


@pytest.mark.slow
def test_the_next_night_judges_the_records_of_version_1_again(shell, on_trial, orders):
    orders.filter(pl.col("time") < datetime(2024, 3, 23)).write_csv(shell.folder / "log.csv")
    settings = (shell.folder / "benchmark.toml").read_text()
    shell.write("benchmark.toml", settings.replace('"reference"', '"none"'))
    shell("run", "--no-timing", "--out", "again")
    (before,) = on_trial["sql"]["FROM live_trials ORDER BY ALL"]
    (now,) = json.loads(shell("sql", "FROM live_trials", "--out", "again", "--format", "json").out)
    assert (now["users"], now["estimate"]) == (before["users"], pytest.approx(before["estimate"]))


@pytest.mark.parametrize("mmap", [False, True])
def test_an_export_of_version_5_gives_the_same_lists(mmap):
    retriever = recs_core.load(STORED.with_name("v6") / "export", mmap=mmap)
    for user_id, items in EXPECTED["lists"]["Auto"].items():
        assert retriever.retrieve(user_id, 8).item_ids == items


def test_results_of_version_6_open_and_rebuild(shell):
    with lzma.open(STORED.with_name("v6") / "results.zip.xz") as file, ZipFile(file) as packed:
        packed.extractall(shell.folder)
    expected = json.loads((shell.folder / "expected.json").read_text())
    for _ in ("as stored", "rebuilt from the publication"):
        assert {query: shell.sql(query) for query in expected} == expected
        rebuild(Folder(shell.folder / "results"))
