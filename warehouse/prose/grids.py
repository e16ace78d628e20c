"""The published tables as rows of text, one column a budget, for the terminal and for Markdown."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeAlias

from warehouse.prose.plain_text import escape_markdown, printable

Row: TypeAlias = Mapping[str, Any]
Grid: TypeAlias = list[list[str]]

BEST, MISSING = "*", "–"
VERDICT_MARKS = {"pays": "▲", "loses": "▼"}
RECALL_LEGEND = (
    f"{BEST} is the best at that budget. In brackets is a merge's delta over its own best member."
)
MARKS_LEGEND = "▲ marks one that is clearly above that member, and ▼ one that is clearly below."


_NUMBER = re.compile(r"[-+]?[\d,.]+(e[-+]?\d+)?")


def number(value: float | None, form: str = ".3f") -> str:
    return MISSING if value is None else format(value, form)


def percent(share: float) -> str:
    """Small shares keep a decimal, so that a weak result does not read as none."""
    return format(share, ".1%" if 0 < share < 0.1 else ".0%")


def share(value: float) -> str:
    """Exact enough to set beside a difference in points."""
    return f"{value:.1%}"


def duration(microseconds: float) -> str:
    return f"{microseconds / 1000:,.{2 if microseconds < 1000 else 1}f} milliseconds"


def at(cells: Iterable[Row], budget: int) -> list[Row]:
    return [cell for cell in cells if cell["budget"] == budget]


def from_records(records: Iterable[Row]) -> Grid:
    """A header and rows, without the columns that have nothing to show."""
    body = list(records)
    header = [name for name in next(iter(body), ()) if any(row[name] != MISSING for row in body)]
    return [header, *([row[name] for name in header] for row in body)]


def grid(cells: Iterable[Row], show: Callable[[Row], str]) -> Grid:
    """A header, then a row for each retriever in the order of `cells`."""
    by_retriever: dict[str, dict[int, str]] = {}
    for cell in cells:
        by_retriever.setdefault(cell["retriever"], {})[cell["budget"]] = show(cell)
    budgets = sorted({n for row in by_retriever.values() for n in row})
    body = ([name, *(row.get(n, "") for n in budgets)] for name, row in by_retriever.items())
    return [["retriever", *(f"N={n}" for n in budgets)], *body]


def recall_grid(cells: Sequence[Row], marked: bool = False) -> Grid:
    """From rows of `recall`, each with its `delta` and `verdict` or None."""
    best: dict[int, float] = {}
    for cell in cells:
        best[cell["budget"]] = max(best.get(cell["budget"], 0), cell["recall"])

    def show(cell: Row) -> str:
        delta = "" if cell["delta"] is None else f" ({round(cell['delta'], 3) + 0:+.3f})"
        mark = VERDICT_MARKS.get(cell["verdict"], "") * marked
        return f"{cell['recall']:.3f}{delta}{mark}{BEST * (cell['recall'] == best[cell['budget']])}"

    return grid(cells, show)


def usual_budget(budgets: Iterable[int]) -> int:
    """The one to show where there is room for only one."""
    return min(sorted(budgets), key=lambda n: abs(math.log(n / 100)))


def fold_grid(cells: Iterable[Row], budget: int) -> Grid:
    """From rows of `fold_recall` with their `cut`."""
    records: dict[str, dict[str, str]] = {}
    for cell in at(cells, budget):
        record = records.setdefault(cell["retriever"], {"retriever": cell["retriever"]})
        record[moment(cell["cut"])] = number(cell["recall"])
    return from_records(records.values())


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def latency_grid(cells: Sequence[Row]) -> Grid:
    """From rows of `machine.latency`: the median and, in brackets, the 95th percentile."""
    return grid(cells, lambda cell: f"{cell['median_us']:,.0f} ({cell['p95_us']:,.0f})")


def padded(column: Sequence[str]) -> list[str]:
    """A header and its cells, all of one width. Numbers are aligned to the right."""
    cells = list(map(printable, column))
    width = max(map(len, cells))
    is_numeric = all(_NUMBER.fullmatch(cell) for cell in cells[1:] if cell not in ("", MISSING))
    return [cell.rjust(width) if is_numeric else cell.ljust(width) for cell in cells]


def markdown(table: Grid) -> str:
    header, *body = ([escape_markdown(text) for text in row] for row in table)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])
