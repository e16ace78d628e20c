"""What the report reads from the warehouse."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from duckdb import DuckDBPyConnection

from recs_core.notes import listed
from warehouse.prose.advice import Advice
from warehouse.prose.glossary import SEGMENT_NAMES, TERMS, explain
from warehouse.prose.grids import Row
from warehouse.prose.live import in_short
from warehouse.prose.ranker import RankerFindings
from warehouse.storage.database import named_query, rows


@dataclass(frozen=True)
class ReportData:
    """One dataset's rows. `cells` runs through the budgets, and from best to worst in each."""

    about: Row
    advice: Advice
    ranker: RankerFindings | None
    cells: Sequence[Row]
    recall: Sequence[Row]
    folds: Sequence[Row]
    auto: Sequence[Row]
    findings: Sequence[Row]
    target: Sequence[Row]
    overlap: Sequence[Row]
    segments: Sequence[Row]
    metrics: Sequence[Row]
    selection: Sequence[Row]
    spread: Sequence[Row]
    example: Sequence[Row]
    most_recommended: Sequence[Row]
    worked: str

    @property
    def budgets(self) -> list[int]:
        return sorted({cell["budget"] for cell in self.cells})

    @property
    def budget(self) -> int:
        """The one that the report opens on."""
        advised = [cell["budget"] for cell in self.advice.cells]
        return self.advice.main_budget(advised or self.budgets)

    @property
    def link(self) -> dict[str, object]:
        return {"dataset": self.about["dataset"], "budget": self.budget}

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
    # The page is made to be shared, so it leaves out what a user gives their own generator.
    hidden = ["kind", "params"] + ([] if params.get("conceal_top") else ["conceal_top"])
    settings = ", ".join(f"{key} {value}" for key, value in params.items() if key not in hidden)
    return explain(params["kind"]) + (f" Its settings are {settings}." if settings else "")


def read_results(db: DuckDBPyConnection) -> list[ReportData]:
    return [_read(db, about) for about in _query(db, "datasets")]


def _read(db: DuckDBPyConnection, about: Row) -> ReportData:
    dataset = about["dataset"]

    def table(name: str) -> Sequence[Row]:
        return _query(db, "table", table=name, dataset=dataset)

    return ReportData(
        about=about,
        advice=Advice.read(db, dataset),
        ranker=RankerFindings.read(db, about),
        cells=_query(db, "cells", dataset=dataset),
        recall=named_query(db, "recall_cells", dataset),
        folds=named_query(db, "fold_cells", dataset),
        auto=named_query(db, "auto_cells", dataset),
        findings=table("machine.findings"),
        target=table("target_budget"),
        overlap=table("overlap"),
        segments=table("segments"),
        metrics=_query(db, "metrics", dataset=dataset),
        selection=_query(db, "selection", dataset=dataset),
        spread=table("spread"),
        example=table("example"),
        most_recommended=table("most_recommended"),
        worked=in_short(db, dataset),
    )


def _query(db: DuckDBPyConnection, name: str, **parameters: str) -> Sequence[Row]:
    query = (Path(__file__).parent / "sql" / f"{name}.sql").read_text("utf-8")
    return rows(db, query, **parameters)
