"""What the report reads from the warehouse."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection

from warehouse.advice import Advice
from warehouse.database import named_query, rows
from warehouse.grids import Row, usual_budget
from warehouse.top_lists import TopLists


@dataclass(frozen=True)
class Results:
    """One dataset's rows. `cells` runs through the budgets, and from best to worst in each."""

    about: Row
    cells: list[Row]
    recall: list[Row]
    latency: list[Row]
    advice: Advice
    top_lists: TopLists | None
    versus_baseline: list[Row]
    folds: list[Row]
    auto: list[Row]
    findings: list[Row]
    notes: list[Row]
    target: list[Row]
    overlap: list[Row]
    segments: list[Row]
    segment_recall: list[Row]
    metrics: list[Row]
    selection: list[Row]
    spread: list[Row]
    example: list[Row]

    @property
    def budgets(self) -> list[int]:
        return sorted({cell["budget"] for cell in self.cells})

    @property
    def budget(self) -> int:
        """The budget that the report opens on."""
        return usual_budget(self.budgets)

    @property
    def merges(self) -> list[Row]:
        return [cell for cell in self.cells if cell["delta"] is not None]

    @property
    def leader(self) -> Row:
        """The cell that the report opens with: what to ship, else the best."""
        ranked = at(self.cells, self.budget)
        advised = [cell["retriever"] for cell in at(self.advice.cells, self.budget)]
        return max(ranked, key=lambda cell: cell["retriever"] in advised)

    @property
    def highlights(self) -> dict[str, str]:
        """The few retrievers that get a colour, each with its role."""
        ranked = at(self.cells, self.budget)
        contenders = {
            "leader": [self.leader],
            "single": [cell for cell in ranked if cell["kind"] == "single"],
            "untuned": [cell for cell in ranked if self.auto and not cell["tuned"]],
        }
        roles: dict[str, str] = {}
        for role, cells in contenders.items():
            if cells:
                roles.setdefault(cells[0]["retriever"], role)
        return roles


def at(cells: Iterable[Row], budget: int) -> list[Row]:
    return [cell for cell in cells if cell["budget"] == budget]


def read_results(db: DuckDBPyConnection) -> list[Results]:
    return [_read(db, about) for about in _query(db, "datasets")]


def _read(db: DuckDBPyConnection, about: Row) -> Results:
    dataset = about["dataset"]

    def own(name: str) -> list[Row]:
        return _query(db, name, dataset=dataset)

    def shared(name: str) -> list[Row]:
        return [_without_nan(row) for row in named_query(db, name, dataset)]

    def table(name: str) -> list[Row]:
        return _query(db, "table", table=name, dataset=dataset)

    return Results(
        about=about,
        cells=own("cells"),
        recall=shared("recall_cells"),
        latency=shared("latency_cells"),
        advice=Advice.read(db, dataset),
        top_lists=TopLists.read(db, about),
        versus_baseline=own("versus_baseline"),
        folds=shared("fold_cells"),
        auto=shared("auto_cells"),
        findings=table("machine.findings"),
        notes=table("notes"),
        target=table("target_budget"),
        overlap=table("overlap"),
        segments=own("segments"),
        segment_recall=own("segment_recall"),
        metrics=own("metrics"),
        selection=own("selection"),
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
