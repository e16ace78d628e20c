"""The report's tables, as rows of text that either form can lay out."""

from collections.abc import Sequence
from typing import NamedTuple

from recs_core.comparison.verdicts import LOSES
from recs_core.notes import in_points
from warehouse.prose.answer import Answer, standing
from warehouse.prose.glossary import METRICS, PLACEMENTS, SEGMENT_NAMES
from warehouse.prose.grids import MISSING, Grid, Row, at, from_records, grid, number, percent, share
from warehouse.prose.verdicts import against_best_single, against_generators
from warehouse.report.results import ReportData
from warehouse.report.view import View

DIFFERENCE = "difference and 95% interval"


class Bar(NamedTuple):
    """An interval to draw in a row. The places are percentages of the column's width."""

    zero: float
    low: float
    middle: float
    high: float
    verdict: str


def bars(rows: Sequence[Row]) -> list[Bar]:
    ends = [
        [row["delta"] if row[end] is None else row[end] for end in ("ci_low", "delta", "ci_high")]
        for row in rows
    ]
    left, right = min([0, *map(min, ends)]), max([0, *map(max, ends)])

    def place(value: float) -> float:
        return round(100 * (value - left) / (right - left or 1), 1)

    return [
        Bar(place(0), place(low), place(middle), place(high), _tone(row))
        for (low, middle, high), row in zip(ends, rows, strict=True)
    ]


def _tone(row: Row) -> str:
    return LOSES if row.get("fails_gate") else str(row["verdict"])


def overview(datasets: Sequence[ReportData]) -> Grid:
    """One row for each dataset, at the budget that it opens on."""

    def record(results: ReportData) -> Row:
        answer = View(results, results.budget).answer
        serving = results.advice.in_service and results.advice.in_service["retriever"]
        ship, gain = "Nothing is advised", MISSING
        if answer:
            ship = f"{serving}, as now" if answer.name == serving else answer.name
        if answer and answer.is_compared:
            cell = answer.cell
            gain = f"{in_points(cell['delta'])} over {cell['baseline']}"
        return {
            "dataset": results.about["dataset"],
            "where": PLACEMENTS[results.about["placement"]]["where"],
            "in service": serving or "Nothing yet",
            "what to ship": ship,
            "gain": gain,
            "live result": results.worked,
        }

    return from_records(map(record, datasets))


def versus_best_single(merges: Sequence[Row]) -> list[Row]:
    return [against_best_single(cell) | {"standing": against_generators(cell)} for cell in merges]


def merges(rows: Sequence[Row], figure: str) -> Grid:
    return from_records(
        {
            "merge": row["retriever"],
            figure: share(row["recall"]),
            DIFFERENCE: _difference(row),
            "beside the generators": row["standing"],
        }
        for row in rows
    )


def _difference(row: Row) -> str:
    return in_points(row["delta"], row["ci_low"], row["ci_high"])


def by_budget(results: ReportData) -> Grid:
    return from_records(
        {
            "candidates": str(n),
            "what to ship": answer.headline,
            answer.figure: share(answer.cell["value"]),
            "baseline": share(answer.cell["other_value"]),
            DIFFERENCE: _difference(answer.cell) if answer.is_compared else MISSING,
        }
        for n, answer in Answer.by_budget(results.advice).items()
    )


def segments(rows: Sequence[Row], figure: str) -> Grid:
    return from_records(
        {
            "group": SEGMENT_NAMES.get(row["segment"], row["segment"]),
            "distinct users": f"{row['users']:,}",
            figure: share(row["value"]),
            "baseline": share(row["other_value"]),
            DIFFERENCE: _difference(row),
            "that is": standing(row),
        }
        for row in rows
    )


def trades(view: View) -> Grid:
    return from_records(
        {
            "merge": cell["retriever"],
            "best member": cell["best_member"],
            "gained": share(cell["gained"]),
            "displaced": share(cell["displaced"]),
            "ceiling": share(cell["union_recall"]),
            "depth": str(view.depth(cell)),
        }
        for cell in view.merges
    )


def members(view: View, merge: Row) -> Grid:
    """In the order in which they were picked."""
    names = view.members(merge)
    picker = merge["choice"] or merge["retriever"]
    steps = at(view.results.selection, view.budget)
    gains = {step["member"]: step["gain"] for step in steps if step["retriever"] == picker}
    shared = {
        row["generator"]: percent(row["overlap"] or 0)
        for row in at(view.results.overlap, view.budget)
        if row["other"] == names[0] != row["generator"]
    }
    return from_records(
        {
            "generator": name,
            "recall alone": share(view.cells[name]["recall"]),
            "adds on validation": number(gains.get(name), "+z.1%"),
            "overlap": shared.get(name, MISSING),
            "µs": number(view.cells[name]["first_stage_us"], ",.0f"),
        }
        for name in names
    )


def costs(view: View) -> Grid:
    def record(cell: Row) -> Row:
        return {
            "retriever": cell["retriever"],
            view.results.advice.whole_figure: share(cell["value"]),
            "coverage": percent(cell["coverage"]),
            "µs": number(cell["median_us"], ",.0f"),
            "p95": number(cell["p95_us"], ",.0f"),
            "MB": number(cell["megabytes"], ",.1f"),
        }

    cells = (cell for cell in view.cells.values() if cell["value"] is not None)
    return from_records(map(record, sorted(cells, key=lambda cell: -cell["value"])))


def metrics(view: View) -> Grid:
    rows = at(view.results.metrics, view.budget)
    values = {(row["metric"], row["retriever"]): row["value"] for row in rows}
    return from_records(
        {"metric": metric}
        | {name: number(values.get((metric, name))) for name in view.roles}
        | {"what it is": METRICS.get(metric, "")}
        for metric in dict.fromkeys(metric for metric, _ in values)
    )


def auto(results: ReportData) -> Grid:
    return from_records(
        {
            "budget": str(cell["budget"]),
            "choice": cell["choice"],
            "recall": number(cell["recall"]),
            "best untuned": cell["best_untuned"],
            "its recall": number(cell["recall"] - cell["gain"]),
        }
        for cell in results.auto
    )


def spread(results: ReportData) -> Grid:
    return grid(results.spread, lambda cell: f"{number(cell['mean'])} ± {number(cell['std'])}")
