"""JSON lines, or one JSON array, of objects."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import polars as pl

from recs_core.errors import InputError
from recs_core.reading.cleaning.nesting import flatten
from recs_core.reading.cleaning.roles import HEAD_ROWS
from recs_core.reading.files.table import Table, is_needed

_SAMPLE_RECORDS = 5000
_GAP = r"(?:[\s,\[\]]++|(?:#|//).*+)*"  # What may lie between records, comment lines included.


def is_json(head: bytes) -> bool:
    """Whether the text starts with an object, or with an array of them."""
    return re.match(_GAP.encode() + rb"""\{\s*["'}]|\s*\[\s*\]""", head) is not None


def open_json(head: bytes, read: Callable[[], Iterator[bytes]], named: Sequence[str] = ()) -> Table:
    """The table whose columns are the keys of the first records, nested ones included.

    A `named` column is found wherever it starts.
    """
    sample: list[dict[str, Any]] = []
    try:
        sample.extend(record for _, record in islice(_records(head.decode()), _SAMPLE_RECORDS))
    except InputError:
        # The head may end inside a record. A real fault is met again on loading.
        if not sample:
            raise
    keys = (json.dumps(name.rpartition(".")[2]).lower() for name in named if not name.isdigit())
    sampled = json.dumps(sample).lower() if named else ""
    later = [_first_with(key, head, read) for key in keys if key not in sampled]
    schema = _as_text_schema([*sample, *later])

    def frames(needed: dict[str, Any]) -> Iterator[pl.DataFrame]:
        rows = 0
        try:
            if head.lstrip().startswith(b"["):
                yield pl.read_json(b"".join(read()), schema=needed)
                return
            for block in read():
                yield (frame := pl.read_ndjson(block, schema=needed))
                rows += len(frame)
        except pl.exceptions.PolarsError:
            # Python's parser is slower, but names the line, and takes NaN and indented objects.
            lines = (json.dumps(record) for _, record in _records(b"".join(read()).decode()))
            yield pl.read_ndjson("\n".join(lines).encode(), schema=needed)[rows:]

    def batches(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        needed = {key: kind for key, kind in schema.items() if is_needed(key, columns)}
        return (flatten(frame.lazy()).select(columns).collect() for frame in frames(needed))

    def locate(row: int) -> str:
        text = b"".join(read()).decode()
        start, _ = next(islice(_records(text), row, None))
        return _line(text, start)

    first = "\n".join(map(json.dumps, sample[:HEAD_ROWS])).encode()
    rows = pl.read_ndjson(first, schema=schema, ignore_errors=True) if schema else pl.DataFrame()
    return Table(flatten(rows.lazy()).collect(), batches, locate)


def _first_with(key: str, head: bytes, read: Callable[[], Iterator[bytes]]) -> dict[str, Any]:
    """The first record that has this key at any depth, or an empty one."""
    blocks = [b"".join(read())] if head.lstrip().startswith(b"[") else read()
    with suppress(InputError):
        for block in (each for each in blocks if key.encode() in each.lower()):
            for _, record in _records(block.decode()):
                if key in json.dumps(record).lower():
                    return record
    return {}


def _records(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    decoder = json.JSONDecoder(parse_constant=str)
    gap = re.compile(_GAP)
    end = 0
    while (skipped := gap.match(text, end)) and (start := skipped.end()) < len(text):
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "too large or too deep")
            raise InputError(f"{_line(text, start)} is not valid JSON: {reason}.") from None
        if not isinstance(record, dict):
            raise InputError(f"{_line(text, start)} is not a JSON object with named keys.")
        yield start, record


def _line(text: str, offset: int) -> str:
    line = text.count("\n", 0, offset) + 1
    return f"line {line}"


def _as_text_schema(records: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Every leaf as text: inferring numbers would round long ids and make 007 into 7."""
    values = defaultdict(list)
    for record in records:
        for key, value in record.items():
            values[key].append(value)

    def kind(seen: list[Any]) -> pl.DataType:
        if objects := [value for value in seen if value and isinstance(value, dict)]:
            return pl.Struct(_as_text_schema(objects))
        elements = [element for value in seen if isinstance(value, list) for element in value]
        if elements and all(isinstance(element, dict) for element in elements):
            return pl.List(kind(elements))
        return pl.List(pl.String) if any(isinstance(v, list) for v in seen) else pl.String()

    return {key: kind(seen) for key, seen in values.items()}
