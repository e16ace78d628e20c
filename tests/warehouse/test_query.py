import csv
import io

import polars as pl
import pytest

IDS = ["007", "7", "NA", "Zoë", "=1+1", "'); DROP TABLE recall; --", "[red]<script>", "-3", "a|b"]


@pytest.fixture(scope="module")
def ran(new_shell):
    shell = new_shell()
    rows = [(f"u{u}", IDS[(u + at) % len(IDS)], at) for u in range(36) for at in range(4)]
    pl.DataFrame(rows, ["user", "item", "time"], orient="row").write_csv(shell.folder / "log.csv")
    out = "it's [a] folder"
    shell(
        "run",
        "--data",
        "log.csv",
        "--split",
        "leave-one-out",
        "--budgets",
        "2,9",
        "--out",
        out,
        "--suite",
        "reference",
    )
    (shell.folder / "results").symlink_to(out)
    return shell


def test_ids_come_back_as_typed(ran):
    assert {row["item_id"] for row in ran.sql("FROM candidates")} == set(IDS)
    shown = ran("sql", "SELECT item_id FROM items").out
    assert set(shown.splitlines()[2:]) == set(IDS)


@pytest.mark.parametrize("form, formula", [("csv", "'=1+1"), ("raw-csv", "=1+1")])
def test_csv_keeps_formulas_as_text_unless_it_is_raw(ran, form, formula):
    text = ran("sql", "SELECT item_id FROM items", "--format", form).out
    assert {row["item_id"] for row in csv.DictReader(io.StringIO(text))} == {*IDS, formula} - (
        {"=1+1"} - {formula}
    )


@pytest.mark.parametrize(
    "query",
    ["DELETE FROM recall", "CREATE TABLE t AS SELECT 1", "COPY recall TO 'x.csv'", "SELEC 1", ""],
)
def test_anything_but_a_query_is_refused(ran, query):
    assert ran("sql", query, status=2).out == ""
    assert len(ran.sql("FROM recall")) == 30


def test_every_table_view_and_column_has_a_comment(ran):
    described = ran.sql(
        "SELECT comment FROM duckdb_tables() UNION ALL "
        "SELECT comment FROM duckdb_views() WHERE NOT internal UNION ALL "
        "SELECT comment FROM duckdb_columns() WHERE NOT internal"
    )
    assert len(described) > 250
    assert all(row["comment"] for row in described)


def test_every_view_can_be_read(ran):
    views = ran.sql("SELECT schema_name, view_name FROM duckdb_views() WHERE NOT internal")
    sizes = {
        v["view_name"]: len(ran.sql("FROM {schema_name}.{view_name}".format(**v))) for v in views
    }
    assert {name for name, size in sizes.items() if not size} == {
        "spread",
        "selection",
        "ranked_lists",
    }


def test_the_front_is_what_nothing_faster_matches(ran):
    cells = ran.sql("FROM machine.front WHERE budget = 2")
    for cell in cells:
        faster = [c["recall"] for c in cells if c["median_us"] < cell["median_us"]]
        as_fast = [
            c["recall"] for c in cells if c["median_us"] <= cell["median_us"] and c is not cell
        ]
        assert (
            max(faster, default=-1) < cell["recall"]
            if cell["on_front"]
            else max(as_fast) >= cell["recall"]
        )


def test_a_pivot_is_a_query(ran):
    assert ran.sql("PIVOT (SELECT 'a' AS k, 2 AS v) ON k USING max(v)") == [{"a": 2}]


def test_json_keeps_both_columns_of_one_name(ran):
    assert ran.sql("SELECT 1 AS recall, 2 AS recall") == [{"recall": 1, "recall_1": 2}]


def test_names_that_a_pivot_makes_of_data_stay_text_too(ran):
    pivot = "PIVOT (SELECT '=1+1' || chr(27) AS title) ON title USING count(*)"
    assert ran("sql", pivot, "--format", "csv").out.startswith("'=1+1")
    assert ran("sql", pivot).out.startswith(r"=1+1\x1b")
