"""The one migration: it turns the results of an earlier release into rows of today's tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from duckdb import DuckDBPyConnection

from warehouse.storage.database import SCHEMA_VERSION, connect, schema_version, tables_of
from warehouse.storage.folder import Folder
from warehouse.storage.schema import create_schema


class Migration:
    """Give it every table of the old results, and then `finish` it."""

    def __init__(self, db: DuckDBPyConnection) -> None:
        self._db = db
        self._is_begun = False

    def add(self, table: str, query: str, *parameters: str) -> None:
        """The `table` is named with its schema, and the query gives its old rows."""
        db = self._db
        if not self._is_begun:
            self._is_begun = True
            self._run("retired")
        given = [column[0] for column in db.execute(f"{query} LIMIT 0", parameters).description]
        for database in (db.sql("SELECT current_database()").fetchall()[0][0], "earlier"):
            if table in tables_of(db, database):
                known = db.sql(f"FROM {database}.{table}").columns
                columns = ", ".join(f'"{name}"' for name in given if name in known)
                insert = f"INSERT INTO {database}.{table} BY NAME SELECT {columns} FROM ({query})"
                db.execute(insert, parameters)

    def finish(self) -> None:
        """The history must be in place, since the old advice went by the timings."""
        if self._is_begun:
            self._run("upgrade")

    def _run(self, script: str) -> None:
        self._db.execute((files(__package__) / f"sql/migration/{script}.sql").read_text("utf-8"))


@contextmanager
def connect_current(folder: Folder) -> Iterator[DuckDBPyConnection]:
    """With today's tables. An older file stays as it is, and is migrated in memory."""
    with connect(folder) as db:
        if schema_version(db, "warehouse") < SCHEMA_VERSION:
            db.execute("USE memory")
            create_schema(db, [])
            migration = Migration(db)
            for table in tables_of(db, "warehouse"):
                migration.add(table, f"FROM warehouse.{table}")
            migration.finish()
        yield db
