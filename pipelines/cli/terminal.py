"""What the commands print."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
from duckdb import DuckDBPyConnection
from rich.console import Console
from rich.text import Text

from warehouse.advice import Advice
from warehouse.database import named_query, rows
from warehouse.grids import (
    BEST,
    RECALL_LEGEND,
    Grid,
    fold_grid,
    grid,
    latency_grid,
    number,
    recall_grid,
    usual_budget,
)
from warehouse.history import Record
from warehouse.top_lists import TopLists


def console(stderr: bool = False) -> Console:
    """Users' text is never markup, and no line is folded."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress() -> Iterator[None]:
    """Show the log on stderr. In a terminal, finished steps share one line with a spinner."""
    out = console(stderr=True)
    status = out.status("Starting")

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if out.is_terminal and hasattr(record, "built"):
                status.update(Text(f"Done: {record.getMessage()}"))
            else:
                out.print(
                    record.getMessage(), style="yellow" if record.levelno > logging.INFO else "dim"
                )

    log, handler = logging.getLogger("recs_bench"), Handler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with status:
            yield
    finally:
        log.removeHandler(handler)


def print_grid(out: Console, title: str, table: Grid, legend: str = "") -> None:
    """In a narrow terminal, the columns that do not fit follow in another table."""
    out.print(f"\n{title}".rstrip(), style="bold")
    names, *columns = [
        [cell.ljust(max(map(len, c))) for cell in c] for c in zip(*table, strict=True)
    ]
    room = out.width - len(names[0]) if out.is_terminal else 10**6
    per_table = max(1, room // (2 + max(len(column[0]) for column in columns)))
    for first in range(0, len(columns), per_table):
        for at, row in enumerate(zip(names, *columns[first : first + per_table], strict=True)):
            cells = (Text(cell, "bold green" if BEST in cell else "") for cell in row)
            line = Text("  ", "" if at else "underline").join(cells)
            line.rstrip()
            out.print(line)
    if legend:
        out.print(legend, style="dim")


def print_results(
    db: DuckDBPyConnection, dataset: str, reading: Sequence[str], timed: bool
) -> None:
    out = console()

    def select(table: str, order: str = "1") -> list[dict[str, Any]]:
        return rows(db, f"FROM {table} WHERE dataset = $dataset ORDER BY {order}", dataset=dataset)

    (about,) = select("datasets")
    params = json.loads(about["split_params"])
    split = ", ".join([about["split"], *(f"{k} {v}" for k, v in params.items() if k != "kind")])
    out.print(
        f"\n{dataset}{' (synthetic data)' if about['synthetic'] else ''}", style="bold underline"
    )
    out.print(
        f"{about['rows_read'] - about['rows_dropped']:,} rows kept of {about['rows_read']:,}. "
        f"Split {split}: {about['train_rows']:,} train rows, {about['held_out_rows']:,} held out, "
        f"{about['judged_users']:,} judged users{' over all folds' * (about['folds'] > 1)}, "
        f"{about['items']:,} items."
    )
    notes = [*reading, *(row["note"] for row in select("notes", "position"))]
    warnings = [note for note in notes if note.startswith("Warning")]
    for note in notes:
        if note not in warnings:
            out.print(note, style="dim")

    recall = recall_grid(named_query(db, "recall_cells", dataset))
    print_grid(out, "Candidate recall", recall, RECALL_LEGEND)
    if cells := named_query(db, "weighted_cells", dataset):
        shares = grid(cells, lambda cell: number(cell["value"]))
        print_grid(out, "Weighted recall: the share of all held-out weight that is reached", shares)
    if about["folds"] > 1:
        cells = named_query(db, "fold_cells", dataset)
        n = usual_budget(cell["budget"] for cell in cells)
        print_grid(out, f"Recall at N = {n} after each fold's cut", fold_grid(cells, n))
    if timed and (cells := named_query(db, "latency_cells", dataset)):
        title = f"Latency of one request in µs, median (p95), on this {cells[0]['cpu']}"
        print_grid(out, title, latency_grid(cells))

    if ranked := TopLists.read(db, about):
        print_grid(out, ranked.title, ranked.grid(), ranked.legend)

    out.print("\nFindings", style="bold")
    if auto := named_query(db, "auto_cells", dataset):
        gains = ", ".join(f"{cell['gain']:+.3f} at N = {cell['budget']}" for cell in auto)
        out.print(
            f"- {auto[0]['retriever']} against the best retriever that was not tuned: {gains}."
        )
    for finding in select("findings", "number"):
        if finding["topic"] in ("when_merges_gain", "best_single"):
            out.print(f"- {finding['answer']}")
    for answer in ranked.findings() if ranked else ():
        out.print(f"- {answer}")
    advice = Advice.read(db, dataset)
    if advice.cells:
        out.print("\nAdvice", style="bold")
        out.print(advice.summary())
        print_grid(out, "", advice.grid(), advice.method())
    warnings += advice.warnings()
    for warning in warnings:
        out.print(f"\n{warning}", style="yellow")


def print_comparison(before: Record, after: Record, cells: pl.DataFrame, caption: str) -> None:
    def shown(column: str, value: object) -> str:
        forms = {"before": ".4f", "after": ".4f", "p_holm": ".3g", "retriever": "", "budget": ""}
        return "" if value is None else format(value, forms.get(column, "+.4f"))

    body = [[shown(*cell) for cell in row.items()] for row in cells.iter_rows(named=True)]
    runs = " and ".join(f"{run.run_id[:8]} ({run.recorded_at[:16]} UTC)" for run in (before, after))
    print_grid(
        console(), f"Recall on {after.dataset} in runs {runs}", [cells.columns, *body], caption
    )
