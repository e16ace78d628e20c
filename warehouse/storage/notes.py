"""Notes as rows of the table `notes`, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from recs_core.notes import WARNING_LABEL, Note, Severity

_COLUMNS = {"note": str, "code": str, "severity": str, "budgets": list[int]}


def notes_table(notes: Sequence[Note]) -> pl.DataFrame:
    rows = [(str(note), note.code, note.severity.value, list(note.budgets)) for note in notes]
    return pl.DataFrame(rows, _COLUMNS, orient="row").with_row_index("position", 1)


def note_of(row: Mapping[str, Any]) -> Note:
    text = row["note"].removeprefix(WARNING_LABEL)
    return Note(row["code"], text, Severity(row["severity"]), tuple(row["budgets"]))
