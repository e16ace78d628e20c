"""Building the warehouse from all publications and records. The caller holds the folder's lock."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from recs_core.atomic import remove_leftovers, replacing, write_whole
from warehouse.storage import history, publications
from warehouse.storage.database import (
    SCHEMA_VERSION,
    attach,
    attached,
    in_memory,
    reach_stores,
    schema_version,
    tables_of,
    write_ahead_log,
)
from warehouse.storage.folder import Folder
from warehouse.storage.migration import Migration
from warehouse.storage.publications import Publication
from warehouse.storage.schema import create_schema


def rebuild(folder: Folder) -> None:
    """Build a new file and swap it in. Readers that have the old one open keep it."""
    names = publications.published_names(folder)
    whole = [found for name in names if (found := publications.find(folder, name))]
    protocols = sorted({p.hit_files[0].split("://")[0] for p in whole if "://" in p.hit_files[0]})
    remove_leftovers(folder.database)

    with replacing(folder.database) as scratch, in_memory() as db, ExitStack() as stack:
        has_old = False
        with suppress(OSError, duckdb.Error):
            stack.enter_context(attached(db, folder, "old"))
            has_old = True
        # The oldest storage version, so that DuckDB 1.x clients can open the file.
        attach(db, scratch, "warehouse", "STORAGE_VERSION 'v1.0.0'")
        reach_stores(db, protocols)
        db.execute("USE warehouse; BEGIN")
        create_schema(db, whole)
        db.execute("INSERT INTO schema_version VALUES (?)", [SCHEMA_VERSION])
        migration = Migration(db)
        _insert_history(db, history.records(folder), {p.dataset: p.key for p in whole})
        if has_old:
            _salvage_history(db)
        db.execute("COMMIT")
        for publication in whole:
            _insert_results(db, folder, publication, migration)
        for damaged in sorted(set(names) - {each.dataset for each in whole}) if has_old else ():
            _salvage_results(db, damaged, migration)
        migration.finish()
        db.execute("CHECKPOINT warehouse; USE memory; DETACH warehouse")
        write_ahead_log(folder.database).unlink(missing_ok=True)
    write_whole(folder.receipt, json.dumps(_receipt(folder) | {"protocols": protocols}).encode())


def is_current(folder: Folder) -> bool:
    """Whether the database is whole, and was built from what the folder now holds."""
    with suppress(OSError, ValueError):
        written = json.loads(folder.receipt.read_bytes())
        clean = not write_ahead_log(folder.database).exists()
        return clean and _receipt(folder).items() <= written.items()
    return False


def _receipt(folder: Folder) -> dict[str, Any]:
    def digest(path: Path) -> str:
        return hashlib.sha256(path.read_bytes()).hexdigest()

    names = publications.published_names(folder)
    return {
        "root": str(folder.root),  # the views name their files in full
        "code": [digest(path) for path in _code_files()],
        "database": digest(folder.database),
        "published": {name: digest(publications.path_of(folder, name)) for name in names},
        "records": len(history.record_files(folder)),
    }


def _code_files() -> list[Path]:
    files = Path(__file__).parents[1].rglob("*.*")
    return sorted(path for path in files if "__pycache__" not in path.parts)


def _insert(db: DuckDBPyConnection, table: str, frame: pl.DataFrame) -> None:
    db.register("incoming", frame.to_arrow())
    db.execute(f"INSERT INTO {table} BY NAME FROM incoming")
    db.unregister("incoming")


def _insert_results(
    db: DuckDBPyConnection, folder: Folder, publication: Publication, migration: Migration
) -> None:
    for name, table in publications.read_tables(folder, publication.dataset).items():
        rows = table.with_columns(dataset=pl.lit(publication.dataset))
        if publication.is_outdated:
            db.register("incoming", rows.to_arrow())
            migration.add(f"main.{name}", "FROM incoming")
        else:
            _insert(db, name, rows)


def _insert_history(
    db: DuckDBPyConnection, records: Sequence[history.Record], keys: dict[str, str]
) -> None:
    tables: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    runs: dict[str, dict[str, Any]] = {}
    for record in records:
        fields = vars(record) | {"is_current": keys.get(record.dataset) == record.results_key}
        run = runs.setdefault(record.run_id, fields | {"datasets": []})
        run["datasets"] = sorted({*run["datasets"], record.dataset})
        for name, rows in record.tables.items():
            tables[name] += [fields | row for row in rows]
    tables["history.runs"] = list(runs.values())
    tables["machine.hosts"] = list(
        {row["host_id"]: row for row in tables["machine.hosts"]}.values()
    )
    for name, rows in tables.items():
        if rows:
            columns = db.table(name).columns
            _insert(db, name, pl.DataFrame({c: [row.get(c) for row in rows] for c in columns}))


def _salvage_history(db: DuckDBPyConnection) -> None:
    """Keep from the old database what was in records that have since been damaged or lost."""
    for table in tables_of(db, "old"):
        schema, name = table.split(".")
        if schema != "main":
            key = {"hosts": "host_id", "runs": "run_id"}.get(name, "run_id, dataset")
            lost = f"SELECT kept.* FROM old.{table} AS kept ANTI JOIN {table} USING ({key})"
            db.execute(f"INSERT INTO {table} BY NAME {lost}")


def _salvage_results(db: DuckDBPyConnection, dataset: str, migration: Migration) -> None:
    """Keep from the old database what was in a publication that has since been damaged."""
    is_outdated = schema_version(db, "old") < SCHEMA_VERSION
    for table in tables_of(db, "old"):
        if table.startswith("main.") and table != "main.schema_version":
            kept = f"FROM old.{table} WHERE dataset = ?"
            if is_outdated:
                migration.add(table, kept, dataset)
            else:
                db.execute(f"INSERT INTO {table} BY NAME {kept}", [dataset])
