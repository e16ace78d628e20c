"""A table about items or users, with all its columns."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath

import polars as pl

from recs_core.data.columns import normalize_header
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.roles import is_known
from recs_core.reading.files.file_set import FileSet
from recs_core.reading.files.json_records import open_json
from recs_core.reading.files.paths import File, list_files, read_bytes
from recs_core.reading.files.table import naming
from recs_core.reading.files.text import decode
from recs_core.reading.movielens.attributes import LAYOUTS
from recs_core.reading.queries.address import is_plain_path

_NEEDS = "A table of attributes needs a column of ids, and at least one more."


def read_attributes(path: str, id_name: object = None) -> pl.DataFrame:
    """`id_name` is what the settings call the log's column of these ids."""
    first, *others = list_files(path) if is_plain_path(path) else [None]
    with naming(first or path):
        if first and not others and (keyed := _keyed_by_id(first)) is not None:
            return keyed
    files = FileSet(path, LogSettings(layout="rows"), _NEEDS)
    if layout := None if files.first.has_header else LAYOUTS.get(PurePath(path).name):
        with naming(path):
            return layout(files.load(files.first.columns))
    # Over a table of words alone, only the name of the id column shows that there is a header.
    top = () if files.first.has_header else files.first.head.row(0)
    if any(_names_ids(cell) or (cell and cell == id_name) for cell in top):
        files = FileSet(path, LogSettings(layout="rows", header=True), _NEEDS)
    return files.load(files.first.columns)


def _names_ids(cell: object) -> bool:
    name = normalize_header(str(cell))
    return name in ("id", "item", "user", "sku") or (name.endswith("id") and is_known(name))


def _keyed_by_id(file: File) -> pl.DataFrame | None:
    """From one JSON object. Each id has an object of attributes, a list, or one value."""
    content = None
    with suppress(ValueError, RecursionError, InputError):
        if read_bytes(file, None, 64).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
            content = json.loads(decode(read_bytes(file, None))[0], parse_constant=str)
    if not content:
        return None
    first = next(iter(content.values()))
    if len(content) == 1 and isinstance(first, list):  # {"items": [...]}
        return _table(first)
    if any(map(_names_ids, content)):  # one record, or each column by row as pandas writes it
        if not all(isinstance(column, dict) for column in content.values()):
            return None
        return _table({name: cells.get(row) for name, cells in content.items()} for row in first)
    return _table(
        {"id": key} | (own if isinstance(own, dict) else {"attributes": own}) | {"id": key}
        for key, own in content.items()
    )


def _table(records: Iterable[object]) -> pl.DataFrame:
    lines = "\n".join(map(json.dumps, records)).encode()
    table = open_json(lines, lambda: iter([lines]))
    return pl.concat(table.batches(table.columns))
