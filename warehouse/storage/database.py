"""Reading the warehouse, without ever standing in the way of the next one."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from recs_core.errors import InputError, check_format
from recs_core.limits import thread_count
from warehouse.storage.folder import Folder

SCHEMA_VERSION = 6


def in_memory() -> DuckDBPyConnection:
    """A database to attach files to."""
    return duckdb.connect(config={"threads": thread_count()})


def write_ahead_log(database: Path) -> Path:
    return database.with_name(f"{database.name}.wal")


def attach(db: DuckDBPyConnection, path: Path, name: str, options: str = "READ_ONLY") -> None:
    # `connect(path)` would return a file that this process has open, even after it was replaced.
    quoted = str(path).replace("'", "''")
    db.execute(f"ATTACH '{quoted}' AS {name} ({options})")


def reach_stores(db: DuckDBPyConnection, protocols: list[str]) -> None:
    """Let views read artifacts in object stores, with the same credentials that wrote them."""
    for protocol in protocols:
        import fsspec

        db.register_filesystem(fsspec.filesystem(protocol))


def schema_version(db: DuckDBPyConnection, database: str) -> int:
    return int(db.execute(f"SELECT version FROM {database}.schema_version").fetchall()[0][0])


def tables_of(db: DuckDBPyConnection, database: str) -> list[str]:
    """Those of an attached database, each as `schema.table`."""
    names = "SELECT schema_name || '.' || table_name FROM duckdb_tables() WHERE database_name = ?"
    return [name for (name,) in db.execute(names, [database]).fetchall()]


@contextmanager
def attached(db: DuckDBPyConnection, folder: Folder, name: str) -> Iterator[None]:
    """Attach the warehouse; or a copy, if a shell holds it for writing or left a log beside it."""
    with ExitStack() as stack:
        try:
            if write_ahead_log(folder.database).exists():
                raise duckdb.IOException
            attach(db, folder.database, name)
        except duckdb.IOException:
            copy = shutil.copy(folder.database, stack.enter_context(TemporaryDirectory()))
            attach(db, Path(copy), name)
        check_format(schema_version(db, name), SCHEMA_VERSION, folder.database)
        yield


@contextmanager
def connect(folder: Folder) -> Iterator[DuckDBPyConnection]:
    """A read-only connection."""
    with in_memory() as db, ExitStack() as stack:
        try:
            stack.enter_context(attached(db, folder, "warehouse"))
        except FileNotFoundError:
            raise InputError(
                f"there is no warehouse in {folder.root}. Make one with `recs-bench run`, or name "
                "another folder with --out."
            ) from None
        except duckdb.Error as error:
            raise InputError(
                f"{folder.database} cannot be read ({error}). `recs-bench run` rebuilds it."
            ) from None
        db.execute("USE warehouse; SET enable_progress_bar = false")
        with suppress(OSError, ValueError, KeyError):
            reach_stores(db, json.loads(folder.receipt.read_bytes())["protocols"])
        yield db


def rows(db: DuckDBPyConnection, query: str, **parameters: object) -> list[dict[str, Any]]:
    """NaN becomes None, as for the interval of a single user."""
    result = db.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [
        {name: None if value != value else value for name, value in zip(names, row, strict=True)}
        for row in result.fetchall()
    ]


def named_query(
    db: DuckDBPyConnection, name: str, dataset: str, **others: object
) -> list[dict[str, Any]]:
    """The rows of queries/`name`.sql for one dataset."""
    query = (Path(__file__).parents[1] / "queries" / f"{name}.sql").read_text("utf-8")
    return rows(db, query, dataset=dataset, **others)
