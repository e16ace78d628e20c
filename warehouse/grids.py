"""The published tables as rows of text, one column a budget, for the terminal and for Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

Row: TypeAlias = Mapping[str, Any]
Grid: TypeAlias = list[list[str]]

BEST = "*"
VERDICT_MARKS = {"pays": "▲", "loses": "▼"}
RECALL_LEGEND = (
    f"{BEST} best at that budget. In brackets, a merge's delta over its best member. "
    "▲ clearly above, ▼ clearly below the best single generator."
)


def grid(cells: Iterable[Row], show: Callable[[Row], str]) -> Grid:
    """A header, then a row for each retriever in the order of `cells`."""
    by_retriever: dict[str, dict[int, str]] = {}
    for cell in cells:
        by_retriever.setdefault(cell["retriever"], {})[cell["budget"]] = show(cell)
    budgets = sorted({n for row in by_retriever.values() for n in row})
    body = ([name, *(row.get(n, "") for n in budgets)] for name, row in by_retriever.items())
    return [["retriever", *(f"N={n}" for n in budgets)], *body]


def recall_grid(cells: Sequence[Row]) -> Grid:
    """From rows of `recall`, each with its `delta` and `verdict_vs_best_single` or None."""
    best: dict[int, float] = {}
    for cell in cells:
        best[cell["budget"]] = max(best.get(cell["budget"], 0), cell["recall"])

    def show(cell: Row) -> str:
        delta = "" if cell["delta"] is None else f" ({round(cell['delta'], 3) + 0:+.3f})"
        mark = VERDICT_MARKS.get(cell["verdict_vs_best_single"], "")
        return f"{cell['recall']:.3f}{delta}{mark}{BEST * (cell['recall'] == best[cell['budget']])}"

    return grid(cells, show)


def latency_grid(cells: Sequence[Row]) -> Grid:
    """From rows of `machine.latency`: the median and, in brackets, the 95th percentile."""
    return grid(cells, lambda cell: f"{cell['median_us']:,.0f} ({cell['p95_us']:,.0f})")


def markdown(table: Grid) -> str:
    header, *body = ([escape_markdown(text) for text in row] for row in table)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *body])


def escape_markdown(text: str) -> str:
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "\n": " ", "\r": " "}
    return "".join(entities.get(c) or (f"\\{c}" if c in "\\`*_[]|~$" else c) for c in text)
