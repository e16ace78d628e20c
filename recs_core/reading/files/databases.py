"""A table or view in a DuckDB file, and DuckDB's SQL over any files."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa

from recs_core.errors import InputError
from recs_core.limits import thread_count
from recs_core.reading.cleaning.roles import candidates
from recs_core.reading.files.paths import File, choose, first_bytes, list_files

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_CSV_OPTIONS = ", sample_size = -1, auto_type_candidates = ['BIGINT', 'DOUBLE', 'VARCHAR']"
"""Dates stay text, since DuckDB would guess whether the day or the month comes first."""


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


def query_files(path: str, query: str, rows: int) -> Iterator[pa.RecordBatch]:
    """Each file is a table under its name without the ending, and `data` is all of them."""
    import duckdb

    files = list_files(path)
    config: dict[str, Any] = {"threads": thread_count(), "autoinstall_known_extensions": False}
    try:
        with duckdb.connect(config=config) as database:
            if [each.type for each in database.extract_statements(query)] != [
                duckdb.StatementType.SELECT
            ]:
                raise InputError("a query may only read, so it must be one SELECT.")
            _show_files(database, files, query)
            reader = database.sql(query).to_arrow_reader(rows)
            yield from reader
            yield pa.RecordBatch.from_pylist([], reader.schema)
    except (duckdb.Error, OSError) as error:
        said = " ".join(str(error).partition("\nLINE")[0].split())[:400]
        raise InputError(f"the query failed: {said}") from None


def _show_files(database: "DuckDBPyConnection", files: list[File], query: str) -> None:
    if is_duckdb(first_bytes(files[0], 64)):
        database.execute(f"ATTACH {_text(files[0])} AS given (READ_ONLY); USE given")
        return
    if not isinstance(files[0], Path):
        database.register_filesystem(files[0].fs)
    by_name = defaultdict[str, list[File]](list)
    for file in files:
        by_name[file.name.partition(".")[0]].append(file)
    for name, own in ({"data": files} | by_name).items():
        if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", query):
            database.execute(f"CREATE VIEW {_quoted(name)} AS FROM {_reader(database, own)}")


def _reader(database: "DuckDBPyConnection", files: list[File]) -> str:
    kind = next((k for k in ("parquet", "json") if f".{k}" in files[0].name.lower()), "csv")
    listed = ", ".join(_text(glob.escape(str(file))) for file in files)
    call = f"read_{kind}([{listed}], union_by_name = true"
    if kind != "csv":
        return f"{call})"
    types = dict(row[:2] for row in database.sql(f"DESCRIBE FROM {call}{_CSV_OPTIONS})").fetchall())
    ids = {c for role in ("user", "item") for own in candidates(role, list(types)) for c in own}
    # As numbers, the ids 1.1 and 1.10 would be one.
    types |= {name: "VARCHAR" for name in ids | {"id"} if types.get(name) == "DOUBLE"}
    found = ", ".join(f"{_text(name)}: {_text(own)}" for name, own in types.items())
    return f"{call}, types = {{{found}}})"


def _text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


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
