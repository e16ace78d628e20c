"""What the report reads from the warehouse."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from duckdb import DuckDBPyConnection

from warehouse.advice import Advice
from warehouse.answer import listed
from warehouse.database import named_query, rows
from warehouse.glossary import SEGMENT_NAMES, TERMS, explain
from warehouse.grids import Row, usual_budget
from warehouse.top_lists import TopLists


@dataclass(frozen=True)
class Results:
    """One dataset's rows. `cells` runs through the budgets, and from best to worst in each."""

    about: Row
    advice: Advice
    top_lists: TopLists | None
    cells: list[Row]
    recall: list[Row]
    folds: list[Row]
    auto: list[Row]
    findings: list[Row]
    target: list[Row]
    overlap: list[Row]
    segments: list[Row]
    metrics: list[Row]
    selection: list[Row]
    spread: list[Row]
    example: list[Row]

    @property
    def budgets(self) -> list[int]:
        return sorted({cell["budget"] for cell in self.cells})

    @property
    def budget(self) -> int:
        """The one that the report opens on: one with advice, if any has it."""
        return usual_budget([cell["budget"] for cell in self.advice.cells] or self.budgets)

    @cached_property
    def terms(self) -> dict[str, str]:
        """The explanation of every name that the report may use for this dataset."""
        segments = {
            SEGMENT_NAMES[row["segment"]]: f"The segment {row['segment']}: {row['definition']}."
            for row in self.segments
            if row["segment"] in SEGMENT_NAMES
        }
        retrievers = {cell["retriever"]: _explained(cell) for cell in self.cells}
        return segments | TERMS | {"MostPopular": explain("MostPopular")} | retrievers


def _explained(cell: Row) -> str:
    if cell["kind"] != "single" or "kind" not in (params := json.loads(cell["params"])):
        is_fixed = '"by_budget"' not in cell["params"]
        return explain(cell["kind"]) + f" It uses {listed(cell['members'])}." * is_fixed
    settings = ", ".join(f"{k} {v}" for k, v in params.items() if k != "kind" and v)
    return explain(params["kind"]) + f" Its settings are {settings}." * bool(settings)


def read_results(db: DuckDBPyConnection) -> list[Results]:
    return [_read(db, about) for about in _query(db, "datasets")]


def _read(db: DuckDBPyConnection, about: Row) -> Results:
    dataset = about["dataset"]

    def table(name: str) -> list[Row]:
        return _query(db, "table", table=name, dataset=dataset)

    return Results(
        about=about,
        advice=Advice.read(db, dataset),
        top_lists=TopLists.read(db, about),
        cells=_query(db, "cells", dataset=dataset),
        recall=[*named_query(db, "recall_cells", dataset)],
        folds=[*named_query(db, "fold_cells", dataset)],
        auto=[*map(_without_nan, named_query(db, "auto_cells", dataset))],
        findings=table("machine.findings"),
        target=table("target_budget"),
        overlap=table("overlap"),
        segments=table("segments"),
        metrics=_query(db, "metrics", dataset=dataset),
        selection=_query(db, "selection", dataset=dataset),
        spread=table("spread"),
        example=table("example"),
    )


def _query(db: DuckDBPyConnection, name: str, **parameters: str) -> list[Row]:
    query = (Path(__file__).parent / "sql" / f"{name}.sql").read_text("utf-8")
    return [_without_nan(row) for row in rows(db, query, **parameters)]


def _without_nan(row: Row) -> Row:
    """One judged user has no interval, and JSON has no way to write NaN."""
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in row.items()
    }
