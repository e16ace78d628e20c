import json
import os
import subprocess
import sys
import tomllib

import polars as pl
import pytest

SMALL = """
suite = "none"
budgets = [3, 10]
generators = { ItemKNN = {}, MostPopular = {} }
merges = [{ members = ["ItemKNN", "MostPopular"] }]
"""


@pytest.fixture
def small(shell, events):
    shell.write("benchmark.toml", SMALL)
    events.write_csv(shell.folder / "events.csv")
    return shell


@pytest.mark.parametrize(
    "arguments, says",
    [
        ("run --dataset ml-100", "Did you mean 'ml-100k'"),
        ("run --data missing.csv", "missing.csv"),
        ("run --data events.csv --name ../x", "cannot be a name"),
        ("run --data events.csv --user nobody", "nobody"),
        ("run --data events.csv --split leave-1-out", "Did you mean 'leave-one-out'"),
        ("run --data events.csv --time none --split time-cut", "needs a time column"),
        ("run --data events.csv --split random --test events.csv", "Give only one"),
        ("run --dataset demo --budgets 10,x", "whole numbers"),
        ("run --dataset demo --budgets 0", "budgets"),
        ("run --dataset demo --budgets 1000000", "10000"),
        ("run --dataset demo --suite ful", "Did you mean 'full'"),
        ("run --dataset demo --config missing.toml", "missing.toml"),
        ("run --dataset demo --out events.csv", "not a folder"),
        ("sql FROM", "no warehouse"),
        ("export --to x", "no results"),
        ("init", "exists"),
    ],
)
def test_bad_input_exits_2_with_one_plain_message(small, arguments, says):
    ended = small(*arguments.split(), status=2)
    assert says in ended.err.splitlines()[-1]
    assert (ended.out, ended.err.count("error:")) == ("", 1)
    assert not (small.folder / "results" / "datasets.json").exists()


@pytest.mark.parametrize(
    "settings, says",
    [
        ("budget = [10]", "Did you mean 'budgets'"),
        ("[generators.EASE]\nl3 = 1", "generators.EASE: unknown key 'l3'"),
        ("[generators.EASE]\nl2 = -1", "generators.EASE.l2"),
        ("[generators.'../x']\nkind = 'EASE'", "cannot be a name"),
        ("[datasets.demo]\nalow_repeats = true", "Did you mean 'allow_repeats'"),
        ("[[merges]]\nmembers = ['EASE', 'ItemKN']", "Did you mean 'ItemKNN'"),
        ("[nightly]\ntimezone = 'Mars'", "not a time zone"),
        ("version = 99", "Upgrade recs-bench"),
        ("budgets = [", "not valid TOML"),
    ],
)
def test_bad_settings_are_refused_with_their_key(shell, settings, says):
    shell.write("benchmark.toml", settings)
    assert says in shell("run", "--dataset", "demo", status=2).err


def test_a_log_that_no_split_can_judge_says_what_is_needed(small):
    small.write("thin.csv", "user,item,time\nu1,a,1\nu2,b,2\n")
    ended = small("run", "--data", "thin.csv", "--split", "leave-one-out", status=2)
    assert "needs a user with at least two rows" in ended.err


@pytest.mark.slow
def test_a_model_too_large_for_memory_is_refused_before_any_fit(shell):
    items = pl.int_range(400_000, eager=True)
    pl.DataFrame({"user": items // 100, "item": items}).write_parquet(shell.folder / "wide.parquet")
    shell.write("benchmark.toml", "[generators.EASE]\nmax_items = 400_000")
    ended = shell("run", "--data", "wide.parquet", status=2)
    assert "GB" in ended.err
    assert "max_items" in ended.err
    assert not list(shell.folder.glob("results/artifacts/wide/models"))


@pytest.mark.slow
def test_the_default_split_is_by_time_if_there_is_one(small):
    small("run", "--data", "events.csv", "--no-timing")
    ended = small("run", "--data", "events.csv", "--time", "none", "--name", "bare", "--no-timing")
    assert "user = user, item = item, value = value." in ended.out
    assert small.sql("SELECT split, future_share FROM datasets ORDER BY dataset") == [
        {"split": "random", "future_share": None},
        {"split": "time-cut", "future_share": 0},
    ]


@pytest.mark.slow
def test_data_from_the_command_line_is_remembered_until_forgotten(small):
    small("run", "--data", "events.csv", "--split", "leave-one-out", "--no-timing")
    again = small("run", "--dataset", "events", "--no-timing")
    assert "Nothing has changed" in again.err
    assert "max_history 200" in again.out
    small("forget", "events")
    assert (small.sql("FROM recall"), len(small.sql("FROM history.recall"))) == ([], 6)
    small("run", "--dataset", "events", status=2)


@pytest.mark.slow
def test_a_held_out_file_with_eligibility_and_dropped_rows(small):
    small.write("train.csv", "user,item\nu1,a\nu1,b\nu2,a\nu2,b\nu2,c\nu2,d\n,a\n")
    small.write("test.csv", "user,item\nu1,c\nu1,d\nu1,a\nu9,a\n")
    small.write("stock.txt", "a\nb\nd\n")
    own = "[datasets.shop]\npath = 'train.csv'\ntest = 'test.csv'\neligible = 'stock.txt'"
    small.write("benchmark.toml", SMALL + own)
    small("run", "--no-timing")
    (about,) = small.sql("FROM datasets")
    assert json.loads(about["dropped"]) == {"empty user": 1}
    assert [about[key] for key in ("split", "repeat_rows", "cold_users")] == ["given", 1, 1]
    assert small.sql("SELECT DISTINCT user_id, item_id FROM candidates") == [
        {"user_id": "u1", "item_id": "d"}
    ]
    assert small.sql("SELECT DISTINCT recall FROM recall") == [{"recall": 0.5}]


@pytest.mark.slow
def test_a_generator_that_needs_time_is_left_out_with_a_note(small):
    small.write("benchmark.toml", SMALL.replace("ItemKNN = {}", "ItemKNN = {}, Trending = {}"))
    ended = small("run", "--data", "events.csv", "--time", "none", "--no-timing")
    assert "Trending is left out: it needs a time column." in ended.out


@pytest.mark.slow
def test_repeats_publish_a_spread_around_the_main_split(small):
    small.write("benchmark.toml", "repeats = 2" + SMALL)
    small("run", "--data", "events.csv", "--split", "cold-start", "--no-timing")
    cells = small.sql("FROM spread JOIN recall USING (dataset, retriever, budget)")
    assert len(cells) == 6
    assert all(c["splits"] == 3 and c["lowest"] <= c["recall"] <= c["highest"] for c in cells)
    assert all(cell["std"] > 0 for cell in cells)


@pytest.mark.slow
def test_init_writes_settings_that_run(shell, events):
    rows = events.rename({"user": "Customer\nID", "item": "sku"})
    rows.write_parquet(shell.folder / "my shop.parquet")
    shell("init", "my shop.parquet", "--user", "1")
    settings = tomllib.loads((shell.folder / "benchmark.toml").read_text())
    assert settings["datasets"]["my-shop"]["item"] == "sku"
    assert "2,400 rows kept" in shell("run", "--budgets", "5", "--no-timing", "--folds", "1").out


@pytest.mark.slow
def test_compare_pairs_runs_only_if_they_share_a_split(small):
    run = ("run", "--data", "events.csv", "--no-timing")
    small(*run)
    assert "needs two runs" in small("compare", status=2).err
    small.write("benchmark.toml", SMALL.replace("ItemKNN = {}", "ItemKNN = { k = 1 }"))
    small(*run)
    rows = [line.split() for line in small("compare").out.splitlines()]
    by_cell = {tuple(row[:2]): row[2:] for row in rows}
    before, after, change, low, high, _ = map(float, by_cell["ItemKNN", "10"])
    assert low < change == pytest.approx(after - before, abs=2e-4) != 0
    assert change < high
    assert by_cell["MostPopular", "10"][2:] == ["+0.0000", "+0.0000", "+0.0000", "1"]
    small(*run, "--split", "random")
    assert "different splits" in small("compare").out


@pytest.mark.parametrize("arguments", [["--help"], ["sql", "SELECT 1"]])
def test_help_and_sql_import_neither_dagster_nor_numba(tmp_path, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "pipelines", *arguments]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in loaded
    assert not loaded & {"dagster", "numba", "polars"}


@pytest.mark.slow
def test_a_moved_folder_recomputes_nothing_and_keeps_its_views(small):
    small("run", "--data", "events.csv", "--budgets", "4", "--no-timing")
    (small.folder / "results").rename(small.folder / "moved")
    ended = small("run", "--dataset", "events", "--no-timing", "--out", "moved")
    assert "models/" not in ended.err
    assert small.sql("SELECT DISTINCT budget FROM candidates", "--out", "moved") == [{"budget": 4}]
    assert "Paired by user" in small("compare", "--out", "moved").out


@pytest.mark.slow
def test_edited_data_is_noticed_by_its_content_alone(small):
    log, run = small.folder / "events.csv", ("run", "--data", "events.csv", "--no-timing")
    small(*run)
    before, stamp = small.sql("SELECT fingerprint FROM datasets"), log.stat().st_mtime_ns
    log.write_text(log.read_text().replace(",5.0,", ",1.0,"))
    os.utime(log, ns=(stamp, stamp))
    small(*run)
    assert small.sql("SELECT fingerprint FROM datasets") != before
    log.touch()
    assert "Nothing has changed" in small(*run).err
