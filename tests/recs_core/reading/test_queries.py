"""A log, a table of attributes and the stock, from SQL."""

import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

import recs_core
from pipelines.settings import anchor
from recs_core import InputError
from recs_core.data.settings import LogSettings
from recs_core.reading.addresses import checksums
from recs_core.reading.files import read_attributes, read_log
from recs_core.reading.files.items import read_stock_list
from recs_core.reading.queries.address import url_of, without_password
from recs_core.reading.queries.snapshot import one_snapshot
from tests.postgres import PASSWORD, postgres
from tests.stored import files_with
from tests.workplace import Workplace, serving


class Sqlite:
    def __init__(self, path):
        self.path, self.address = path, f"sqlite:///{path}"

    def execute(self, statement):
        with closing(sqlite3.connect(self.path)) as db, db:
            return db.execute(statement).fetchall()

    def write(self, table, frame):
        with closing(sqlite3.connect(self.path)) as db:
            frame.to_pandas().to_sql(table, db, index=False, if_exists="replace")


@pytest.fixture(scope="module")
def server():
    with postgres(Workplace.free_port()) as running:
        yield running


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def database(request, tmp_path, orders, products):
    own = (
        Sqlite(tmp_path / "shop.db")
        if request.param == "sqlite"
        else request.getfixturevalue("server")
    )
    own.write("orders", orders)
    own.write("Our products", products)
    return own


def rows_at(address):
    rows = read_log(address, LogSettings()).rows
    return rows.with_columns(pl.col("user", "item").cast(str))


def test_a_database_gives_the_tables_of_its_files(database, orders, products):
    settings = {"suite": "none", "generators": {"EASE": {}, "Content": {}}, "budgets": [5]}
    settings |= {"weight": "price * units", "segments": ["country"], "folds": 1, "horizon": "7d"}
    stock = {"query": 'SELECT item FROM "Our products" WHERE item < 2 ORDER BY 1;'}
    expected = recs_core.benchmark(orders, items=products, **settings)
    found = recs_core.benchmark(
        database.address,
        table="orders",
        items={"table": "Our products"},
        rules={"unavailable": stock},
        **settings,
    )
    assert found.metrics.equals(expected.metrics)
    assert found.retriever("EASE").unavailable == ["0", "1"]


def test_a_run_sees_one_snapshot_and_the_next_sees_a_new_row(database, orders):
    address = f"{database.address}#table=orders"
    with one_snapshot():
        before = checksums(address)
        database.execute("INSERT INTO orders SELECT * FROM orders LIMIT 1")
        assert len(rows_at(address)) == len(orders) and checksums(address) == before
    assert len(rows_at(address)) == len(orders) + 1 and checksums(address) != before


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM orders", "may only read"),
        ("WITH x AS (SELECT 1) DELETE FROM orders RETURNING *", "read.?only"),
        ("SELECT 1; COMMIT; DELETE FROM orders", "one statement|multiple commands"),
        ("SELECT * FROM odrers", "odrers"),
        ("SELECT item, item FROM orders", "two columns named 'item'"),
    ],
)
def test_a_query_that_writes_or_is_wrong_is_refused(database, orders, query, message):
    with pytest.raises(InputError, match=message):
        rows_at(f"{database.address}#query={query}")
    assert database.execute("SELECT count(*) FROM orders") == [(len(orders),)]


def test_a_service_follows_a_query_for_the_stock(database, full, tmp_path, monkeypatch):
    monkeypatch.setattr("recs_core.serving.service.stock._QUERY_SECONDS", 0.05)
    monkeypatch.setattr("recs_core.serving.service.watching._POLL_SECONDS", 0.01)
    recs_core.save(retriever := full.retriever("MostPopular"), tmp_path / "served")
    first, second = retriever.retrieve(None, 2).item_ids
    database.write("gone", pl.DataFrame(schema={"sku": str}))
    address = f"{database.address}#table=gone"
    assert read_stock_list(address) == []
    with serving(recs_core.http_app(tmp_path / "served", wait=True, unavailable=address)) as client:
        database.execute(f"INSERT INTO gone VALUES ('{first}')")
        Workplace.wait_for(lambda: client.health()["unavailable"], every=0.01)
        database.execute("DROP TABLE gone")
        Workplace.wait_for(lambda: client.health()["problem"], every=0.01)
        assert client.retrieve(n=1).json()["item_ids"] == [second]


@pytest.mark.slow
def test_the_types_of_postgresql_are_read_as_a_file_would_have_them(server):
    query = """SELECT '0b0e4c7e-5f1a-4c2b-9d3e-7a8b9c0d1e2f'::uuid AS user_id, 7::numeric AS sku,
        2.50::numeric(5, 2) AS rating, '2024-01-05 10:00+01'::timestamptz AS time,
        '1 day'::interval AS wait, '{"a": 1}'::jsonb AS more, ARRAY['x', 'y'] AS tags"""
    time = pl.Series([datetime(2024, 1, 5, 9)]).dt.epoch("ns").item()
    address = f"{server.address}#query={query}"
    assert rows_at(address).rows() == [("0b0e4c7e-5f1a-4c2b-9d3e-7a8b9c0d1e2f", "7", 2.5, time)]
    assert read_attributes(address)["tags"].to_list() == [["x", "y"]]


@pytest.mark.slow
def test_a_failure_leaves_the_last_results_and_no_password_is_kept(
    server, orders, shell, monkeypatch
):
    server.write("orders", orders)
    flags = ["--name", "shop", "--suite", "reference", "--budgets", "5", "--no-timing"]
    flags += ["--split", "time-cut"]
    printed = [shell("run", "--data", server.address, "--table", "orders", *flags)]
    recall = shell.sql("FROM recall")

    dropped = "SELECT *, CASE WHEN row_number() OVER () = 5000 THEN pg_terminate_backend("
    dropped += "pg_backend_pid()) END AS ended FROM orders"
    for address, query, message in [
        (server.address.replace("s3same", "s3samy"), "TABLE orders", "password authentication"),
        (server.address, dropped, "terminating connection|closed the connection"),
        (server.address, "UPDATE orders SET item = 1", "may only read"),
    ]:
        printed.append(shell("run", "--data", address, "--query", query, *flags, status=2))
        assert pl.Series([printed[-1].err]).str.contains(message).all(), printed[-1].err
        assert shell.sql("FROM recall") == recall

    monkeypatch.setattr("recs_core.reading.queries.address._in_full", {})  # as in a new process
    monkeypatch.setenv("RECS_BENCH_DB_PASSWORD", PASSWORD)
    server.execute("INSERT INTO orders SELECT * FROM orders LIMIT 1")
    printed.append(shell("export", "--retriever", "EASE", "--to", "retriever"))
    printed.append(shell("run", "--dataset", "shop", "--no-timing"))
    assert shell.sql("FROM datasets")[0]["rows_read"] == len(orders) + 1
    printed.append(shell("init", server.address, "--table", "orders"))
    logs = [shell.instance.all_logs(run.run_id) for run in shell.instance.get_runs()]
    assert "s3sam" not in repr([printed, logs]) and files_with("s3sam", shell.folder) == []


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (
            "mysql+pymysql://me:s%40me@db:3306/shop#query=SELECT '://'",
            "mysql+pymysql://me@db:3306/shop#query=SELECT '://'",
        ),
        (
            "postgresql://db/shop?password=s%40me&sslmode=require",
            "postgresql://db/shop?sslmode=require",
        ),
    ],
)
def test_an_address_is_known_without_its_password(given, shown):
    assert without_password(given) == anchor(given, Path("/shop")) == shown
    url = url_of(shown.partition("#")[0])
    assert "s@me" in (url.password, url.query.get("password"))


def test_a_malformed_address_is_refused_without_being_shown():
    with pytest.raises(InputError, match="write @ as %40") as error:
        without_password("postgresql://me:ses@ame@db/shop")
    assert "ame@" not in str(error.value)


def test_a_sqlite_file_is_known_by_its_content_and_is_never_made(orders, tmp_path):
    Sqlite(path := tmp_path / "export.bin").write("orders", orders)
    assert len(rows_at(f"{path}#table=orders")) == len(orders)
    assert anchor("sqlite:///a.db#table=t", Path("/shop")) == "sqlite:////shop/a.db#table=t"
    with pytest.raises(InputError, match="no such file"):
        rows_at(f"sqlite:///{tmp_path}/other.db#table=orders")
    assert list(tmp_path.iterdir()) == [path]


def test_a_query_joins_files_and_the_message_names_it(tmp_path):
    (tmp_path / "orders.csv").write_text("order_id,user_id,day\n1,007,03/01/2024\n2,8,13/01/2024\n")
    (tmp_path / "lines.csv").write_text("order_id,product_id\n1,a\n1,b\n2,a\n")
    with pytest.raises(InputError, match="`query`"):
        rows_at(str(tmp_path))
    joined = "SELECT * FROM orders JOIN lines USING (order_id) ORDER BY ALL"
    rows = rows_at(f"{tmp_path}#query={joined}")
    assert rows["user", "item"].rows() == [("007", "a"), ("007", "b"), ("8", "a")]
    assert rows["time"].cast(pl.Datetime("ns"))[0] == datetime(2024, 1, 3)
    with pytest.raises(InputError, match="may only read"):
        rows_at(f"{tmp_path}#query=SELECT 1; COPY (SELECT 1) TO '{tmp_path}/orders.csv'")


@pytest.mark.parametrize("scheme", ["redshift", "Postgresql", "jdbc:postgresql"])
@pytest.mark.parametrize("rest", ["u:hidden@127.0.0.1:1/shop", "127.0.0.1:1/shop?password=hidden"])
def test_an_address_of_an_unknown_kind_shows_no_password(scheme, rest):
    with pytest.raises(InputError) as refusal:
        rows_at(without_password(f"{scheme}://{rest}#table=orders"))
    assert "hidden" not in str(refusal.value)


def test_a_query_reads_every_file_of_a_name_and_keeps_ids_apart(tmp_path):
    (tmp_path / "orders.2023.csv").write_text("user,sku,price\na,1.1,2.5\na,1.10,0\nb,1.10,3\n")
    (tmp_path / "orders.2024.csv").write_text("user,sku,price\nb,12E3,1\nb,12000,1\n")
    rows = read_log(f"{tmp_path}#query=FROM orders WHERE price > 0.5", LogSettings()).rows
    assert sorted(rows["item"].cast(str)) == ["1.1", "1.10", "12000", "12E3"]
