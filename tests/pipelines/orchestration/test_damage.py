"""Whatever happens to the output folder, the next run puts it right."""

import json
import shutil
import subprocess
import sys
from zipfile import ZipFile

import duckdb
import pytest

from recs_core.errors import InputError
from warehouse.storage.database import write_ahead_log

SHELL = """
import duckdb, sys
db = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "read-only")
if sys.argv[2] == "writing":
    db.execute("CREATE TABLE mine AS SELECT 1; DELETE FROM deltas")
while True:
    assert db.execute("FROM candidates").fetchall()
    print(len(db.execute("FROM recall").fetchall()), flush=True)
    if not sys.stdin.readline():
        break
"""


def open_shell(workplace, mode):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    shell = workplace.start(sys.executable, "-c", SHELL, workplace.folder.database, mode, **pipes)
    assert shell.stdout.readline() == "6\n"
    return shell


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("artifacts/demo/models/EASE/*/*.npy", truncate),
        ("artifacts/demo/split/*/manifest.json", truncate),
        ("artifacts/demo/rankings/EASE/*/*.parquet", lambda path: path.unlink()),
        ("artifacts", shutil.rmtree),
        ("published/demo.zip", truncate),
        ("warehouse.duckdb", truncate),
    ],
)
@pytest.mark.slow
@pytest.mark.in_memory
def test_a_damaged_file_is_made_again(published, pattern, damage):
    before = published.tables()
    damage(next(published.folder.root.glob(pattern)))
    assert published.run().problems == []
    assert published.built
    assert published.tables() == before


@pytest.mark.slow
def test_a_deleted_warehouse_is_rebuilt_with_its_history(published):
    published.run(timed=True)
    tables, latency = published.tables(), published.query("FROM machine.latency")
    runs = published.query("FROM history.runs")
    published.folder.database.unlink()
    published.run()
    assert sorted(published.built) == ["advice", "published", "report"]
    assert published.tables() == tables
    assert published.query("FROM machine.latency") == latency != []
    assert published.query("FROM history.runs")[:2] == runs


@pytest.mark.slow
def test_a_log_left_by_a_killed_shell_is_ignored_and_removed(published):
    before, shell = published.tables(), open_shell(published, "writing")
    shell.kill()
    shell.communicate()
    assert write_ahead_log(published.folder.database).exists()
    assert published.tables() == before

    published.run()
    assert not write_ahead_log(published.folder.database).exists()
    assert published.tables() == before


@pytest.mark.parametrize("mode", ["read-only", "read-write", "writing"])
@pytest.mark.slow
def test_an_open_shell_blocks_nothing_and_keeps_its_data(published, mode):
    shell = open_shell(published, mode)
    published.configure(budgets=[5, 7, 10])
    assert published.run().problems == []
    after = published.tables()
    assert after["recall"][0] == 9

    assert shell.communicate("again\n")[0] == "6\n"
    assert published.tables() == after


def newer_warehouse(folder):
    with duckdb.connect(folder.database) as db:
        db.execute("UPDATE schema_version SET version = 99")
    return folder.database


def newer_publication(folder):
    with ZipFile(path := folder.published / "demo.zip", "w") as bundle:
        bundle.writestr("manifest.json", json.dumps({"format": 99}))
    return path


def newer_json(pattern):
    def write(folder):
        (path := next(folder.root.glob(pattern))).write_text(json.dumps({"format": 99}))
        return path

    return write


@pytest.mark.parametrize(
    "make_newer",
    [
        newer_warehouse,
        newer_publication,
        newer_json("history/demo/*.json"),
        newer_json("datasets.json"),
        newer_json("artifacts/demo/split/*/manifest.json"),
    ],
)
@pytest.mark.slow
def test_a_newer_format_is_refused_and_left_alone(published, make_newer):
    published.project.remember({"other": {"path": "other.csv"}})
    path = make_newer(published.folder)
    stored = path.read_bytes()
    published.set_l2(7)
    try:
        (problem,) = published.run().problems
    except InputError as error:
        problem = str(error)
    assert "format version 99" in problem
    assert path.read_bytes() == stored
