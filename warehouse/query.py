"""A user's own query, written as a table, CSV or JSON."""

import csv
import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from typing import Any, TextIO

import duckdb
from duckdb import DuckDBPyConnection, StatementType, token_type

from recs_core.errors import InputError
from warehouse.prose.grids import padded
from warehouse.storage.database import connect
from warehouse.storage.folder import Folder

_ALLOWED = (StatementType.SELECT, StatementType.EXPLAIN, StatementType.MULTI)  # PIVOT is MULTI
_WRITING = (b"COPY", b"EXPORT", b"IMPORT", b"ATTACH", b"INSTALL", b"CREATE", b"UPDATE", b"PREPARE")
_BEFORE_A_STATEMENT = (b"(", b")", b"EXPLAIN", b"ANALYZE", b"ANALYSE", b"VERBOSE", b"FORCE")
_AFTER_A_NAME = re.compile(rb"|FROM|AS|IS|IN|[),.=<>!+*/|:;-]")
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+$)")
_TABLE_ROWS = 1000


def write_query(folder: Folder, query: str, form: str, out: TextIO) -> None:
    with connect(folder) as db:
        try:
            statements = db.extract_statements(query)
            if not statements or any(
                s.type not in _ALLOWED or _writes(s.query) for s in statements
            ):
                raise InputError("the warehouse is read-only: give a query, such as SELECT.")
            db.execute("SET lock_configuration = true")  # logging and profiling can write files
            _write(db, query, form, out)
        except duckdb.Error as error:
            raise InputError(str(error)) from None


def _writes(statement: str) -> bool:
    """EXPLAIN ANALYZE, WITH and PIVOT can each wrap a statement of another type."""
    text = statement.encode()
    tokens = [(at, kind) for at, kind in duckdb.tokenize(statement) if kind != token_type.comment]
    words = [re.split(rb"(?<=.)\b|(?<=\W)", text[at : at + 16])[0].upper() for at, _ in tokens]
    return any(
        word in _WRITING and before in _BEFORE_A_STATEMENT and not _AFTER_A_NAME.fullmatch(after)
        for before, word, after in zip([b"(", *words], words, [*words[1:], b""], strict=False)
    )


def _write(db: DuckDBPyConnection, query: str, form: str, out: TextIO) -> None:
    result = db.execute(query)
    names = [column[0] for column in result.description]
    if form == "table":
        _write_table(names, result.fetchmany(_TABLE_ROWS + 1), out)
    elif form == "json":
        repeats = [names[:at].count(name) for at, name in enumerate(names)]
        names = [f"{name}_{n}" if n else name for name, n in zip(names, repeats, strict=True)]
        out.write("[")
        for at, row in enumerate(_stream(result)):
            fields = dict(zip(names, map(_for_json, row), strict=True))
            out.write((",\n" if at else "\n") + json.dumps(fields, ensure_ascii=False, default=str))
        out.write("\n]\n")
    else:
        writer = csv.writer(out, lineterminator="\n")
        rows = chain([tuple(names)], _stream(result))  # PIVOT makes names of data
        writer.writerows(rows if form == "raw-csv" else (map(_as_text, row) for row in rows))


def _stream(result: DuckDBPyConnection) -> Iterator[tuple[Any, ...]]:
    while batch := result.fetchmany(10_000):
        yield from batch


def _as_text(value: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _for_json(value: object) -> object:
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def _write_table(names: list[str], rows: list[tuple[Any, ...]], out: TextIO) -> None:
    def shown(value: object) -> str:
        return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)

    columns = []
    for at, name in enumerate(names):
        header, *cells = padded([name, *(shown(row[at]) for row in rows[:_TABLE_ROWS])])
        columns.append([header, "-" * len(header), *cells])
    out.writelines("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))
    if len(rows) > _TABLE_ROWS:
        out.write(f"(the first {_TABLE_ROWS:,} rows; --format csv gives them all)\n")
