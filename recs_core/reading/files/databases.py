"""A table or view in a DuckDB file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from recs_core.errors import InputError
from recs_core.limits import thread_count
from recs_core.reading.files.paths import File, choose

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def is_duckdb(head: bytes) -> bool:
    return head[8:12] == b"DUCK" and b"\0" in head[:64]


def open_table(
    file: File, wanted: str | None
) -> tuple[list[str], Callable[[list[str], int], Iterator[pl.DataFrame]]]:
    """Its columns, and a function that reads some of them in batches of so many rows."""
    with _connected(file, wanted) as (database, table):
        described = database.execute(f"DESCRIBE {table}").fetchall()
    # Polars has no type for an interval.
    casts = {name: "::VARCHAR" if "INTERVAL" in kind else "" for name, kind, *_ in described}

    def read(names: list[str], rows: int) -> Iterator[pl.DataFrame]:
        columns = ", ".join(f"{_quoted(name)}{casts[name]} AS {_quoted(name)}" for name in names)
        with _connected(file, wanted) as (database, table):
            reader = database.sql(f"SELECT {columns} FROM {table}").to_arrow_reader(rows)
            yield from map(pl.DataFrame, reader)
            yield pl.DataFrame(reader.schema.empty_table())

    return list(casts), read


def rows_checksum(file: File, wanted: str | None) -> str:
    """The file's own bytes say nothing of the rows behind a view, or in its write-ahead log."""
    with _connected(file, wanted) as (database, table):
        rows = f"SELECT hash(t, row_number() OVER ()) AS hashed FROM {table} AS t"
        total = database.execute(f"SELECT count(*), sum(hashed) FROM ({rows})").fetchall()
        return repr([total, [row[:2] for row in database.execute(f"DESCRIBE {table}").fetchall()]])


@contextmanager
def _connected(file: File, wanted: str | None) -> Iterator[tuple["DuckDBPyConnection", str]]:
    import duckdb  # only a log in such a file needs it

    if not isinstance(file, Path):
        raise InputError("a DuckDB file must be on a local disk. Copy it, or give Parquet.")
    try:
        with duckdb.connect(file, read_only=True) as database:
            database.execute(f"SET threads = {thread_count()}")
            listed = database.sql("SELECT table_schema, table_name FROM information_schema.tables")
            tables = {f"{s}.{t}".removeprefix("main."): (s, t) for s, t in listed.fetchall()}
            yield database, ".".join(map(_quoted, tables[choose("table", wanted, sorted(tables))]))
    except duckdb.Error as error:
        raise OSError(str(error)) from None


def _quoted(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'
