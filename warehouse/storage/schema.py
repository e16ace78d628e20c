"""The warehouse's tables and views, created from the files in sql/ with their comments."""

import glob
import re
from collections.abc import Sequence
from importlib.resources import files

import duckdb
from duckdb import DuckDBPyConnection
from jinja2 import Environment

from recs_core.progress import log
from warehouse.storage.publications import Publication

_OBJECT = re.compile(r"^-- ([^\n]+)\nCREATE (TABLE|VIEW) ([\w.]+)(.*?);$", re.MULTILINE | re.DOTALL)
_COLUMN = re.compile(r"(?:^ +|AS )(\w+)(?: [A-Z\[\]]+)?(?: DEFAULT \S+?)?,? -- (.+)$", re.MULTILINE)


def create_schema(db: DuckDBPyConnection, publications: Sequence[Publication]) -> None:
    sql = files(__package__) / "sql"
    fixed = [
        (sql / f"{name}.sql").read_text("utf-8")
        for name in ("main", "history", "machine", "ranker", "advice", "live")
    ]
    templates = Environment(trim_blocks=True)
    templates.filters.update(text=literal, parquet=_read_parquet)
    views = templates.from_string((sql / "per_dataset.sql.jinja").read_text("utf-8")).render(
        publications=[each for each in publications if _has_its_files(db, each)],
        budgets=sorted({n for each in publications for _, n, _ in each.list_files}),
    )
    script = "\n".join([*fixed, views])
    db.execute(script)
    db.execute(_comments(db, script))


def _has_its_files(db: DuckDBPyConnection, publication: Publication) -> bool:
    """Whether the views can be created: DuckDB opens the first file of each list to do so."""
    firsts = {publication.held_out_file, *(files[0] for files in publication.top_files)}
    for lists, hit_files, items_file in publication.folds():
        firsts |= {items_file, hit_files[0], *(paths[0] for _, _, paths in lists)}
    try:
        with db.cursor() as probe:
            for first in filter(None, firsts):
                probe.execute(f"DESCRIBE FROM {_read_parquet([first])}")
    except duckdb.Error:
        log.warning(
            "%s: artifacts are lost, so the views over them lack it until it is run.",
            publication.dataset,
        )
        return False
    return True


def _comments(db: DuckDBPyConnection, script: str) -> str:
    columns = dict(
        db.execute(
            "SELECT schema_name || '.' || table_name, list(column_name) FROM duckdb_columns() "
            "WHERE database_name = current_database() AND NOT internal GROUP BY ALL"
        ).fetchall()
    )
    statements: list[str] = []
    glossary: dict[str, str] = {}
    for comment, kind, name, body in _OBJECT.findall(script):
        known = glossary | dict(_COLUMN.findall(body))
        glossary = known | glossary
        statements.append(f"COMMENT ON {kind} {name} IS {literal(comment)};")
        statements += [
            f'COMMENT ON COLUMN {name}."{column}" IS {literal(known[column])};'
            for column in columns[name if "." in name else f"main.{name}"]
        ]
    return "\n".join(statements)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _read_parquet(paths: Sequence[str], options: str = "") -> str:
    listed = ", ".join(literal(glob.escape(path)) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false{options})"
