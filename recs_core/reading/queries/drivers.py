"""Running one statement that only reads, and taking its rows as Arrow batches."""

import json
import re
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from recs_core.data.settings import IN_SETTINGS
from recs_core.errors import InputError
from recs_core.extras import require
from recs_core.reading.files.databases import query_files
from recs_core.reading.queries.address import Address, url_of

if TYPE_CHECKING:
    from sqlalchemy import URL

Batches: TypeAlias = Generator[pa.RecordBatch, None, None]

_READS = re.compile(r"(?is)(\s|\(|--[^\n]*\n|/\*.*?\*/)*(select|with|from|table|values)\b")
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    **dict.fromkeys(["postgresql", "mysql", "mariadb", "oracle"], "SET TRANSACTION READ ONLY"),
}
_ROW_BYTES = 64


def run_query(address: Address, rows: int) -> Batches:
    """At least one batch, of about so many rows."""
    query = (address.query or "").strip().rstrip(";")
    if query and not _READS.match(query):
        raise InputError("a query may only read, so it must start with SELECT or WITH.")
    if not (database := address.database):
        yield from _plain(query_files(address.path, query, rows))
        return
    if not (query or address.table):
        raise InputError(f"give a `table` or a `query` {IN_SETTINGS}, or --table or --query.")
    url = url_of(database)
    driver = _by_adbc if url.drivername in ("postgres", "postgresql") else _by_sqlalchemy
    try:
        yield from _plain(driver(url, query, address.table or "", rows))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each driver has errors of its own
        said = " ".join(str(getattr(error, "orig", None) or error).split())
        said = said.partition(" Query was:")[0][:400]
        for secret in filter(None, [url.password, *url.query.values()]):
            said = said.replace(str(secret), "***") if str(secret) not in database else said
        raise InputError(f"the database could not be read: {said}") from None


def _plain(batches: Iterable[pa.RecordBatch]) -> Batches:
    """With only such types as both Polars and Parquet have."""
    for batch in batches:
        if len(set(names := batch.schema.names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"the query gives two columns named {twice!r}. Rename one with AS.")
        columns = (getattr(column, "storage", column) for column in batch.columns)
        kept = {
            n: c for n, c in zip(names, columns, strict=True) if not pa.types.is_interval(c.type)
        }
        yield pa.record_batch(kept)


def _by_adbc(url: "URL", query: str, table: str, rows: int) -> Batches:
    require("adbc-driver-postgresql", "postgres", "reading from PostgreSQL")
    from adbc_driver_postgresql import StatementOptions, dbapi

    given = {"connect_timeout": 20} | url.translate_connect_args(username="user", database="dbname")
    quoted = {
        key: re.sub(r"['\\]", r"\\\g<0>", str(v)) for key, v in {**given, **url.query}.items()
    }
    name = ".".join('"' + part.replace('"', '""') + '"' for part in table.split("."))
    with (
        dbapi.connect(" ".join(f"{key}='{value}'" for key, value in quoted.items())) as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute(_READ_ONLY["postgresql"])
        size = {StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(rows * _ROW_BYTES)}
        cursor.adbc_statement.set_options(**size)
        cursor.execute(query or f"SELECT * FROM {name}")
        reader = cursor.fetch_record_batch()
        yield from reader
        yield pa.RecordBatch.from_pylist([], reader.schema)


def _by_sqlalchemy(url: "URL", query: str, table: str, rows: int) -> Batches:
    """Every cell is text, as in a CSV file, since a column's type may vary from row to row."""
    from sqlalchemy import NullPool, create_engine

    if url.get_backend_name() == "sqlite" and not Path(url.database or "").is_file():
        raise InputError("there is no such file.")
    with create_engine(url, poolclass=NullPool).connect() as connection:  # it is never committed
        if read_only := _READ_ONLY.get(connection.dialect.name):
            connection.exec_driver_sql(read_only)
        quote = connection.dialect.identifier_preparer.quote
        name = ".".join(quote(part) for part in table.split(".") if part)
        streaming = connection.execution_options(stream_results=True, no_parameters=True)
        result = streaming.exec_driver_sql(query or f"SELECT * FROM {name}")
        names = list(result.keys())
        for part in result.partitions(rows):
            cells = (list(map(_as_text, column)) for column in zip(*part, strict=True))
            yield pa.record_batch([pa.array(column, pa.string()) for column in cells], names)
        yield pa.record_batch([pa.array([], pa.string())] * len(names), names)


def _as_text(cell: Any) -> str | None:
    if cell is None or type(cell) is str:
        return cell
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, list | dict):
        return json.dumps(cell, default=str)
    return cell.hex() if isinstance(cell, bytes | memoryview) else str(cell)
