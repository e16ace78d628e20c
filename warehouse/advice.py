"""The view `advice` in words. The terminal, UI, report, exports and gate all read this."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Self

from duckdb import DuckDBPyConnection

from warehouse.database import named_query, rows
from warehouse.folder import Folder
from warehouse.grids import MISSING, Grid, Row, escape_markdown, from_records, markdown, number
from warehouse.upgrade import connect_current


@dataclass(frozen=True)
class Advice:
    about: Row
    cells: Sequence[Row]
    """One for each budget that has advice."""
    budgets: Sequence[Row]
    failures: Sequence[Row]
    """The segments in which what is advised is clearly worse than the baseline."""
    challengers: Sequence[Row]

    @classmethod
    def read(cls, db: DuckDBPyConnection, dataset: str) -> Self:
        (about,) = rows(db, "FROM datasets WHERE dataset = $dataset", dataset=dataset)
        parts = ("advice_cells", "advice_budgets", "advice_failures", "advice_challengers")
        return cls(about, *(named_query(db, name, dataset) for name in parts))

    @property
    def is_timed(self) -> bool:
        return any(each["is_timed"] for each in self.budgets)

    def summary(self) -> str:
        steps = defaultdict[str, list[Row]](list)
        for cell in self.cells:
            steps[
                "keep the baseline" if cell["keep_baseline"] else f"ship {cell['retriever']}"
            ] += [cell]
        if not steps:
            return "Nothing is advised."
        text = "; ".join(f"{step} at {at_budgets(cells)}" for step, cells in steps.items())
        baseline, fallbacks = self.about["baseline"], [c for c in self.cells if c["fallback"]]
        text = f"Against the baseline, {baseline}: {text}." if baseline else f"S{text[1:]}."
        if fallbacks:
            where = f" at {at_budgets(fallbacks)}" if len(fallbacks) < len(self.cells) else ""
            text += f" Give cold users {fallbacks[0]['fallback']}{where}."
        return text

    def method(self) -> str:
        about, caps = self.about, self.caps()
        within = f", within {' and '.join(caps)}," if caps else ""
        return (
            f"Of the retrievers{within} that clearly beat the baseline, each is the "
            f"{'fastest' if self.is_timed else 'simplest'} that is shown to be within "
            f"{100 * about['margin']:g}% of the best on {about['advice_basis']} rows. A merge "
            "must also clearly beat every cheaper generator. The figures are on held-out rows, "
            f"and count cold users by their share.{self.basis()}"
        ) + "".join(map(_challenge, self.challengers))

    def basis(self) -> str:
        top = self.about["ranker_top"]
        return f" Recall is of the top {top} after the ranker, and costs include it." if top else ""

    def caps(self) -> list[str]:
        units = {"max_latency_us": "µs", "max_megabytes": "MB"}
        return [f"{self.about[cap]:,g} {unit}" for cap, unit in units.items() if self.about[cap]]

    def grid(self) -> Grid:
        def record(cell: Row) -> Row:
            changes = cell["delta"] is not None and not cell["keep_baseline"]
            folds = self.about["folds"]
            recall = cell["baseline_recall"] if cell["keep_baseline"] else cell["everyone_recall"]
            return {
                "ship": "(the baseline)" if cell["keep_baseline"] else shipped_name(cell),
                "N": str(cell["budget"]),
                "recall": number(cell["recall"] if recall is None else recall),
                "baseline": number(cell["baseline_recall"]),
                "gain (95%)": difference(cell) if changes else MISSING,
                "folds won": f"{cell['folds_won']} of {folds}"
                if changes and folds > 1
                else MISSING,
                "µs": number(cell["median_us"], ",.0f"),
                "MB": number(cell["megabytes"], ",.1f"),
            }

        return from_records(map(record, self.cells))

    def harms(self) -> list[str]:
        warnings = []
        for (name, segment), found in groupby(self.failures, itemgetter("retriever", "segment")):
            cells = list(found)
            size = f"by up to {-min(cell['delta'] for cell in cells):.3f}"
            size = "by over half in the latest fold" if cells[0]["collapsed"] else size
            warnings.append(
                f"Warning: {name} is clearly worse than the baseline for the segment {segment} at "
                f"{at_budgets(cells)}, {size}."
            )
        return warnings

    def over_caps(self) -> list[Row]:
        """The budgets that lack advice only because of the caps."""
        advised = {cell["budget"] for cell in self.cells}
        return [
            each for each in self.budgets if each["is_usable"] and each["budget"] not in advised
        ]

    def gaps(self) -> list[str]:
        """Why the caps leave budgets without advice. The dataset's notes have any other reasons."""
        if not (budgets := self.over_caps()):
            return []
        why = f"no retriever is within {' and '.join(self.caps())}"
        if self.about["max_latency_us"] and not self.is_timed:
            why = "`max_latency_us` needs timings. Run without --no-timing"
        return [f"Warning: there is no advice at {at_budgets(budgets)}: {why}."]

    def warnings(self) -> list[str]:
        return [*self.harms(), *self.gaps()]

    def markdown(self) -> str:
        table = [markdown(self.grid()), escape_markdown(self.method())] if self.cells else []
        parts = [escape_markdown(self.summary()), *table, *map(escape_markdown, self.warnings())]
        return "\n\n".join(parts)


def read_advice(folder: Folder, dataset: str) -> Advice:
    with connect_current(folder) as db:
        return Advice.read(db, dataset)


def shipped_name(cell: Row) -> str:
    fallback = f" (cold users: {cell['fallback']})" if cell["fallback"] else ""
    return f"{cell['retriever']}{fallback}"


def difference(row: Row) -> str:
    low, high = (number(row[end], "+z.3f") for end in ("ci_low", "ci_high"))
    return f"{row['delta']:+z.3f} ({low} to {high})"


def at_budgets(cells: Iterable[Row]) -> str:
    return f"N = {', '.join(str(cell['budget']) for cell in cells)}"


def _challenge(row: Row) -> str:
    why = "a limit or the margin rules it out" if row["verdict"] == "pays" else "not clearly"
    lead = f"{row['retriever']} leads the baseline by {difference(row)}"
    return f" At N = {row['budget']}, {lead}, but {why}."
