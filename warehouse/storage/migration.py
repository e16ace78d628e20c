"""Reading a warehouse that an earlier release built, without changing its file."""

from collections.abc import Iterator
from contextlib import contextmanager

from duckdb import DuckDBPyConnection

from warehouse.storage.database import SCHEMA_VERSION, connect
from warehouse.storage.folder import Folder
from warehouse.storage.schema import create_schema


@contextmanager
def connect_current(folder: Folder) -> Iterator[DuckDBPyConnection]:
    """With today's tables. An older file's rows are copied into those, in memory."""
    with connect(folder) as db:
        if db.execute("FROM schema_version").fetchall()[0][0] < SCHEMA_VERSION:
            db.execute("USE memory")
            create_schema(db, [])
            for table in shared_tables(db, "warehouse", "memory"):
                db.execute(f"INSERT INTO {table} BY NAME FROM warehouse.{table}")
        yield db


def shared_tables(db: DuckDBPyConnection, first: str, second: str) -> list[str]:
    """Those that two attached databases both have, each as `schema.table`."""
    names = "SELECT schema_name || '.' || table_name FROM duckdb_tables() WHERE database_name = ?"
    return [
        name for (name,) in db.execute(f"{names} INTERSECT {names}", [first, second]).fetchall()
    ]
