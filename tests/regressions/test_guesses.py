"""Files that were misread by a guess. Each holds 2,400 rows, 200 users and 120 items."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import fsspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from assets.recommendations import write_recommendations
from recs_core import InputError, benchmark
from recs_core.data.settings import LogSettings
from recs_core.reading.addresses import checksums
from recs_core.reading.files import read_log

ROWS = [(f"u{n % 200}", f"k{n * 7 % 120}", 1_704_067_200 + 60 * n) for n in range(2400)]
POPULAR = {"suite": "none", "budgets": [5], "generators": {"MostPopular": {}}, "split": "random"}


def counts(path, **settings):
    rows = read_log(str(path), LogSettings(**settings)).rows
    return len(rows), rows["user"].n_unique(), rows["item"].n_unique()


@pytest.fixture(scope="module")
def log():
    return pl.DataFrame(ROWS, ["user", "item", "time"], orient="row")


@pytest.mark.parametrize("separator", ["\t", ","])
def test_two_stray_quotes_swallow_no_rows(tmp_path, separator):
    titles = {100: '"Tune', 900: 'Tune 12"'}
    lines = [separator.join([*map(str, row), titles.get(n, "Tune")]) for n, row in enumerate(ROWS)]
    (path := tmp_path / "plays.txt").write_text("\n".join(lines))
    roles = {"user": 1, "item": 2, "time": 3}
    with pytest.raises(InputError, match=r"line 101 opens .* line 901\. .* quoting = false"):
        counts(path, **roles)
    assert counts(path, quoting=False, **roles) == (2400, 200, 120)
    assert counts(path, quoting=True, **roles)[0] == 1600


def test_a_review_of_several_lines_is_one_field(tmp_path, log):
    log.with_columns(text=pl.lit("Red, soft\nwarm, cheap, light, good\n")).write_csv(tmp_path / "a")
    assert counts(tmp_path / "a") == (2400, 200, 120)


def test_a_first_line_that_names_the_item_is_no_title(tmp_path):
    for item in range(12):
        lines = [f"{5000 + user},{1 + user % 5},2024-01-11" for user in range(200)]
        (tmp_path / f"mv_{item:02}.txt").write_text("\n".join([f"{item}:", *lines]))
    with pytest.raises(InputError, match=r"starts with '1:', and mv_00.txt with '0:'"):
        counts(tmp_path)


def test_a_shops_export_has_its_sku_as_the_item_and_not_its_store(tmp_path, log):
    names = {"user": "Email", "item": "Lineitem sku", "time": "Created at"}
    log.rename(names).with_columns(Location=pl.lit("Store 1")).write_csv(tmp_path / "lines.csv")
    assert counts(tmp_path / "lines.csv", user="Email") == (2400, 200, 120)


def test_an_item_table_with_a_row_for_each_property_is_refused(log):
    items = log.select("item").unique()
    long = items.join(pl.DataFrame({"property": ["colour", "size"], "value": [*"ab"]}), how="cross")
    with pytest.raises(InputError, match="240 rows have only 120 ids"):
        benchmark(log, items=long, **POPULAR)
    twice = pl.concat([items, items]).with_columns(colour=pl.lit("a"))
    assert "The item table has 120 items" in " ".join(benchmark(log, items=twice, **POPULAR).notes)


def analytics(path, without_items=0):
    def record(n, user, item, time):
        bought = {"quantity": 2} if n % 10 == 0 else {}
        return {"pseudo": user, "event_timestamp": time, "items": [{"item_id": item} | bought]}

    empty = [{"pseudo": "u0", "event_timestamp": ROWS[0][2], "items": []}] * without_items
    records = [*empty, *(record(n, *row) for n, row in enumerate(ROWS))]
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def test_a_mostly_empty_column_is_not_guessed_to_be_the_value(tmp_path, log):
    assert counts(analytics(tmp_path / "a.jsonl"), user="pseudo") == (2400, 200, 120)
    log.with_columns(quantity=pl.when(pl.row_index() < 200).then(1)).write_csv(tmp_path / "a.csv")
    with pytest.raises(InputError, match=r"is empty in most rows\. Pass --value none"):
        counts(tmp_path / "a.csv")
    assert counts(tmp_path / "a.csv", value="quantity")[0] == 200


def test_a_named_key_is_found_wherever_it_starts(tmp_path):
    path = analytics(tmp_path / "a.jsonl", without_items=5200)
    assert counts(path, user="pseudo", item="items.item_id") == (2400, 200, 120)
    with pytest.raises(InputError, match="unknown column"):
        counts(path, user="pseudo", item="items.sku")


def test_a_time_in_the_wrong_unit_or_at_infinity_is_named_with_its_row(tmp_path, log):
    times = pa.array([time * 10**9 for *_, time in ROWS], pa.timestamp("ms"))
    pq.write_table(log.drop("time").to_arrow().append_column("time", times), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"a\.parquet: row 1: '1704067200000000000' in column"):
        counts(tmp_path / "a.parquet")
    for kind in ("TIMESTAMP", "DATE"):
        with duckdb.connect(path := tmp_path / f"{kind}.duckdb") as db:
            time = f"if(range = 4, 'infinity', '2024-01-01')::{kind}"
            db.execute(
                f"CREATE TABLE t AS SELECT 1 AS user, range AS item, {time} AS time FROM range(9)"
            )
        with pytest.raises(InputError, match=r"\.duckdb: row 5: .* is outside the years"):
            counts(path)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_large_log_is_read_from_a_server_without_ranges(tmp_path, log, kind, monkeypatch):
    padded = log.with_columns(note=pl.row_index().cast(pl.String) + "x" * 3000)
    options = {"compression": "uncompressed"} if kind == "parquet" else {}
    getattr(padded, f"write_{kind}")(path := tmp_path / f"log.{kind}", **options)
    assert path.stat().st_size > 7e6
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/{path.name}"
        assert counts(address) == (2400, 200, 120)
        assert checksums(address) == checksums(str(path))
        server.shutdown()


def test_lists_are_written_to_a_folder_whose_name_looks_like_a_pattern(log):
    retriever = benchmark(log, **POPULAR).retriever("MostPopular")
    write_recommendations(retriever, 5, "memory://b/l[3]")
    store = fsspec.filesystem("memory")
    (file,) = store.ls("b/l[3]", detail=False)
    assert len(pl.read_parquet(store.cat_file(file))) == 5 * len(retriever.user_ids)


def test_a_tiny_number_in_a_workbook_is_kept(tmp_path):
    values = [1e-10, 2.5e-9, 0.5, 0.0]
    rows = pl.DataFrame({"user": ["0", "0.0001", "a", "b"], "item": [*"wxyz"], "rating": values})
    rows.write_excel(tmp_path / "a.xlsx")
    read = read_log(str(tmp_path / "a.xlsx"), LogSettings()).rows
    assert (
        read.select(pl.col("user").cast(pl.String), "value").rows()
        == rows["user", "rating"].rows()[:3]
    )


def test_an_item_table_from_a_spreadsheet_has_its_items_and_their_prices(tmp_path, log):
    lines = ["item,price,", ",EUR,", "k0,1.5 €,", "k1,$2,", "k2,\uff13,", "Total,6.5,"]
    (tmp_path / "items.csv").write_text("\n".join(lines), "utf-8")
    train = benchmark(log, items=tmp_path / "items.csv", **POPULAR).retriever("MostPopular").train
    assert train.attributes.items.rows() == [("k0", 1.5), ("k1", 2), ("k2", 3)]
