"""Looking for a text in every file of a folder, whatever its format."""

import sqlite3
from contextlib import closing
from io import BytesIO
from zipfile import ZipFile

import duckdb
import pyarrow.parquet as pq


def files_with(text, folder, but=()):
    """Each file is searched as bytes, and again as its own library reads it."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name not in but)
    spellings = [text.encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-32-le")]
    return sorted(
        str(path.relative_to(folder))
        for path in paths
        if any(each in content for content in _contents(path) for each in spellings)
    )


def _contents(path):
    yield from _unpacked(content := path.read_bytes())
    if content.startswith(b"SQLite format 3"):
        with closing(sqlite3.connect(path)) as db:
            yield "\n".join(db.iterdump()).encode()
    elif content[8:12] == b"DUCK":
        with duckdb.connect() as db:
            db.execute(f"ATTACH '{path}' AS own (READ_ONLY)")
            tables = "SELECT schema_name || '.' || table_name FROM duckdb_tables()"
            for (table,) in db.sql(tables).fetchall():
                yield repr(db.sql(f"FROM own.{table}").fetchall()).encode()


def _unpacked(content):
    yield content
    if content.startswith(b"PK\x03\x04"):
        with ZipFile(BytesIO(content)) as bundle:
            for name in bundle.namelist():
                yield from _unpacked(bundle.read(name))
    elif content.startswith(b"PAR1"):
        for column in pq.read_table(BytesIO(content)).columns:
            for chunk in column.chunks:
                yield from (buffer.to_pybytes() for buffer in chunk.buffers() if buffer)
                yield repr(getattr(chunk, "dictionary", chunk[:0]).to_pylist()).encode()
