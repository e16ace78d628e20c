"""Files that were misread, or refused for no good reason."""

import bz2
import json
import uuid
from contextlib import nullcontext
from datetime import datetime

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recs_core import InputError, benchmark
from recs_core.data.settings import LogSettings
from recs_core.reading.files import read_log
from recs_core.reading.files.paths import list_files

ALONE = {"suite": "none", "budgets": [10], "generators": {"EASE": {}}}


def read(path, **settings):
    return read_log(str(path), LogSettings(**settings))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def sizes(log):
    return len(log.rows), log.rows["user"].n_unique(), log.rows["item"].n_unique()


def test_no_value_is_taken_by_position_once_the_usual_order_is_wrong(cases):
    with pytest.raises(InputError, match=r"'look' in column 'column 4'.*--time"):
        read(cases / "headerless_category_event.csv")
    log = read(cases / "headerless_category_event.csv", time=5)
    assert log.roles == {"user": "column 1", "item": "column 2", "time": "column 5"}


def test_unix_times_in_the_third_column_are_the_time(cases, saved):
    expected = {"user": "column 1", "item": "column 2", "time": "column 3"}
    assert read(cases / "headerless_user_item_time.tsv").roles == expected
    assert read(saved("1,2,20240131\n1,3,20240201\n")).roles == expected
    assert (
        read(saved("1,2,0\n" + "".join(f"1,3,170000000{n}\n" for n in range(10)))).roles == expected
    )
    assert read(saved("1,2,2024-01-31,5\n1,3,2024-02-01,4\n")).roles == expected


def test_each_role_is_shown_with_a_sample_and_a_count(command, cases):
    ended = command.run("--data", cases / "headerless_item_first.csv")
    found = "Found 65 users, such as 'P0001'; 80 items, such as 'C00001'; 5 distinct values"
    assert found in ended.out
    assert ended.err.index(found) < ended.err.index("models/EASE")


@pytest.mark.parametrize(
    "rows",
    [
        [("alice", "chess"), ("bob", "go"), ("member", "game"), ("cy", "go")],
        [("u1", "i1"), ("customer", "product"), ("u2", "i1")],
        [("alice", "std::vector"), ("bob", "std::map")],
        [("alice", "a|b|c"), ("bob", "d|e|f")],
        [("auth0|a7", "1"), ("auth0|b8", "2")],
    ],
)
def test_no_row_of_a_headerless_file_is_lost(saved, rows):
    log = read(saved("".join(f"{user},{item}\n" for user, item in rows)))
    assert log.rows["user", "item"].rows() == rows


def test_the_only_column_of_dates_is_the_time(cases, events):
    assert read(cases / "date_header.csv").roles["time"] == "t_dat"
    frame = events.to_pandas()
    indexed = frame.drop(columns="time").set_index(pd.to_datetime(frame["time"]).rename(None))
    assert benchmark(indexed, **ALONE).recall.equals(benchmark(events, **ALONE).recall)


@pytest.mark.parametrize(("name", "cell"), [("release_date", "2024-01-31"), ("app", "1.4.13")])
def test_a_column_that_only_resembles_the_time_is_passed_over(saved, name, cell):
    assert "time" not in read(saved(f"user,item,{name}\n1,a,{cell}\n")).roles


def test_a_date_that_belongs_to_the_item_is_refused_as_the_time(saved):
    rows = (f"{user},{item},2024-01-1{item}\n" for user in range(9) for item in range(3))
    with pytest.raises(InputError, match=r"each item has one date in 'out'.*--time none"):
        read(saved("user,item,out\n" + "".join(rows)))


def test_a_title_with_the_shape_of_a_row_does_not_hide_a_plain_header(saved):
    assert read(saved("Period,2020\nuser,item\nann,11\n")).rows.rows() == [("ann", "11", 1.0)]


def test_the_order_of_the_rows_can_be_the_clock(command, cases):
    run = ("--data", cases / "ordered_pairs.txt", "--split", "leave-one-out")
    assert "--ties row" in command.run(*run, status=2).err
    assert "640 rows kept" in command.run(*run, "--ties", "row").out
    command("export", "--what", "split", "--to", "split")
    lines = (cases / "ordered_pairs.txt").read_text().splitlines()
    last = dict(line.split() for line in lines)
    held_out = pl.read_parquet(command.folder / "split/held_out.parquet")
    assert dict(held_out["user_id", "item_id"].rows()) == last
    assert len(last) == 80


def test_nested_events_become_rows(cases, saved):
    roles = {"item": "events.aid", "time": "events.ts"}
    log = read(cases / "nested_sessions.jsonl", **roles)
    assert sizes(log) == (800, 80, 65)
    pl.read_ndjson(cases / "nested_sessions.jsonl").write_parquet(parquet := saved(b"", "log.pq"))
    assert read(parquet, **roles).rows.rows() == log.rows.rows()
    with pytest.raises(InputError, match=r"no item column among: session, events\.aid"):
        read(cases / "nested_sessions.jsonl")


def test_a_fault_in_a_nested_event_names_its_line(saved):
    orders = [{"user": 1, "lines": [{"sku": "a", "qty": 1}] * 3}] * 2
    orders.append({"user": 2, "lines": [{"sku": "b", "qty": "many"}]})
    with pytest.raises(InputError, match="line 3: 'many'"):
        read(saved("\n".join(map(json.dumps, orders))))


def test_a_list_that_holds_neither_user_nor_item_multiplies_no_rows(saved):
    event = {"user": 1, "item": 2, "comments": [{"rating": 1, "date": "2024-01-01"}] * 2}
    assert read(saved(json.dumps(event))).rows.rows() == [("1", "2", 1.0)]


def test_only_the_lists_beside_the_items_describe_them(saved):
    order = {"user": 1, "tags": ["a", "b", "c"], "payments": [{"value": 9, "*": 1}]}
    order["lines"] = [{"sku": "x", "kind": "gift"}, {"sku": "y", "kind": "own"}]
    condition = "array_contains(tags, 'a') AND \"lines.kind\" = 'own'"
    assert read(saved(json.dumps(order)), filter=condition).rows.rows() == [("1", "y", 1.0)]


@pytest.mark.parametrize(
    ("cell", "is_list"),
    [
        (lambda n: " ".join(str(n * 9 + k) for k in range(5)), True),
        (lambda n: ",".join(["bread", "milk", f"jam{n}"][: 1 + n % 3]), True),
        (lambda n: f"Shirt, blue, L, {n}", False),
        (lambda n: " ".join(["Toy", "Story", str(n)][: 1 + n % 3]), False),
        (lambda n: f"{n}|{n % 7}|{n % 3}", False),
    ],
    ids=["numbers", "baskets", "variants", "titles", "compound ids"],
)
def test_lists_are_told_from_ids_that_have_separators(saved, cell, is_list):
    path = saved("user;item\n" + "".join(f"{n};{cell(n)}\n" for n in range(60)))
    with pytest.raises(InputError, match="lists of items") if is_list else nullcontext():
        assert len(read(path).rows) == 60


def test_cells_that_are_lists_are_refused_until_their_separator_is_set(cases):
    roles = {"user": 2, "item": 4, "time": 3, "value": "none"}
    with pytest.raises(InputError, match=r'are lists of items.*item_separator = " "'):
        read(cases / "history_lists.tsv", **roles)
    assert sizes(read(cases / "history_lists.tsv", item_separator=" ", **roles)) == (800, 80, 65)
    assert sizes(read(cases / "history_lists.tsv", item_separator="none", **roles))[0] == 80


def test_a_number_finds_an_id_that_was_written_as_a_float(events):
    results = benchmark(events.with_columns(pl.col("user", "item") + ".0"), **ALONE)
    assert any("The user ids end in '.0'" in note for note in results.notes)
    retrieve = results.retriever("EASE").retrieve
    assert retrieve(7, 5).item_ids == retrieve("7.0", 5).item_ids != []
    assert retrieve(None, 5, history=[3], eligible=[4]).item_ids == ["4.0"]


def test_an_encoding_that_shows_only_late_is_named(saved):
    text = "user,item\n" + f"1,{'a' * 999}\n" * 4300 + "2,Привет\n"
    assert any("read as cp1252" in note for note in read(saved(text.encode("cp1251"))).notes)


@pytest.mark.parametrize("gap", [";", ",", "\t"])
def test_quotes_may_be_escaped_with_a_backslash(saved, gap):
    text = '"7";"12\\" record";"5"\n"8";"a;\\"b\\"";"4"\n"9";"c:\\\\";"3"\n'
    items = read(saved(text.replace(";", gap))).rows["item"].to_list()
    assert items == ['12" record', f'a{gap}"b"', "c:\\"]


def test_a_delta_lake_folder_is_refused(tmp_path, events):
    (tmp_path / "_delta_log").mkdir()
    events.write_parquet(tmp_path / "part-0.parquet")
    for path in (tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(InputError, match="is a Delta Lake table"):
            read(path)


@pytest.mark.parametrize("name", ["log.parquet", "log.duckdb"])
def test_uuid_ids_are_text_and_an_unused_interval_is_no_obstacle(tmp_path, name):
    user = str(uuid.UUID(int=2**127 + 1))
    with duckdb.connect(tmp_path / "log.duckdb") as db:
        db.execute(f"CREATE TABLE t AS SELECT UUID '{user}' AS user, 5 item, INTERVAL 1 DAY wait")
        db.execute(f"COPY t TO '{tmp_path}/log.parquet'")
    assert read(tmp_path / name).rows.rows() == [(user, "5", 1.0)]


def test_a_spark_timestamp_out_of_range_does_not_wrap_around(tmp_path):
    columns = {"user": [1], "item": [2], "time": [datetime(9999, 1, 1)]}
    table = pa.table(columns | {"wide": pa.array([1], pa.decimal256(50, 0))})
    pq.write_table(
        table, tmp_path / "log", use_deprecated_int96_timestamps=True, store_schema=False
    )
    with pytest.raises(InputError, match="outside the years"):
        read(tmp_path / "log")


def test_bzip2_is_read_at_any_level(saved):
    assert len(read(saved(bz2.compress(b"user,item\n1,2\n", 1))).rows) == 1


@pytest.mark.parametrize("write", ["write_csv", "write_parquet", "write_ndjson"])
@pytest.mark.parametrize("name", ["^r.*$", "*"])
def test_a_column_name_is_not_a_pattern(tmp_path, write, name):
    frame = pl.DataFrame({"user": ["u"], name: ["i"], "rating": [2]})
    getattr(frame, write)(tmp_path / "log")
    assert read(tmp_path / "log", item=name).rows.rows() == [("u", "i", 2.0)]


@pytest.mark.parametrize("date", ["2262-06-01", "0001-01-01 00:00:00"])
def test_a_year_out_of_range_is_named_as_the_cause(saved, date):
    with pytest.raises(InputError, match=r"line 3: .* is outside the years 1678 to 2261"):
        read(saved(f"user,item,date\n1,a,2024-01-01\n1,b,{date}\n"))


def test_a_merge_of_one_member_is_named_as_the_cause(events):
    with pytest.raises(InputError, match="second member"):
        benchmark(events, merges=[{"members": ["EASE"]}])


@pytest.mark.parametrize("names", [("a-b", "a_b"), ("Shop", "shop")])
def test_names_that_would_collide_are_named_as_the_cause(command, names):
    command.configure("".join(f"datasets.{name}.source = 'demo'\n" for name in names))
    assert f"{names[0]!r} and {names[1]!r} differ only in" in command.run(status=2).err


def test_a_glob_leaves_out_the_hidden_folders_that_it_does_not_name(tmp_path):
    for name in ("_log/day/a.csv", "_log/_temporary/a.csv"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("user,item\n1,2\n")
    assert list_files(f"{tmp_path}/_log/**/*.csv") == [tmp_path / "_log/day/a.csv"]


def test_without_headers_the_first_column_of_an_item_table_is_the_id(command, events):
    events["user", "item", "value", "time"].write_csv(
        command.folder / "log.csv", include_header=False
    )
    table = events.select(pl.col("item").unique()).with_columns(aisle=pl.int_range(pl.len()) % 3)
    table.write_csv(command.folder / "items.csv", include_header=False)
    out = command.run("--data", "log.csv", "--items", "items.csv").out
    assert f"The item table has {len(table)} items, with column 2" in out
