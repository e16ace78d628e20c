"""What the ranker's tables say, in words, for the terminal, the UI and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Self

from duckdb import DuckDBPyConnection

from recs_core.comparison.verdicts import PAYS
from warehouse.prose.advice import difference
from warehouse.prose.grids import Grid, Row, at, grid
from warehouse.prose.verdicts import DIFFERENCES, against_best_single
from warehouse.storage.database import named_query


@dataclass(frozen=True)
class RankerFindings:
    top: int
    cells: Sequence[Row]
    leader: Row

    @classmethod
    def read(cls, db: DuckDBPyConnection, about: Row) -> Self | None:
        if not about["ranker_top"]:
            return None
        cells, leaders = (
            named_query(db, n, about["dataset"]) for n in ("ranked_cells", "ranked_leader")
        )
        return cls(about["ranker_top"], cells, leaders[0])

    @property
    def title(self) -> str:
        return f"Recall of the top {self.top} after the ranker"

    @property
    def legend(self) -> str:
        return "In brackets is the same without the ranker."

    def grid(self) -> Grid:
        return grid(self.cells, lambda cell: f"{cell['ranked']:.3f} ({cell['unranked']:.3f})")

    def findings(self, budget: int | None = None) -> list[str]:
        """For the retriever and the merge that raise the ceiling most."""
        largest = max(cell["budget"] for cell in self.cells)
        cells = at(self.cells, budget or largest)
        versus_baseline = [
            {**c, "rival": c["baseline"]} for c in cells if c["retriever"] != c["baseline"]
        ]
        versus_single = [
            against_best_single(c) | {"rival": c["best_single"]}
            for c in cells
            if c["best_single"] not in (None, c["baseline"])
        ]
        widest = (
            max(rows, key=itemgetter("ceiling_delta"))
            for rows in (versus_baseline, versus_single)
            if rows
        )
        return [*map(self._reach, widest), self._enough(largest)]

    def _reach(self, row: Row) -> str:
        has_share = row["verdict"] == PAYS and row["share"]
        return (
            f"At N = {row['budget']}, {row['retriever']} differs from {row['rival']} by "
            f"{row['ceiling_delta']:+.3f} in candidate recall, and by {difference(row)} in the top "
            f"{self.top}: {DIFFERENCES[row['verdict']]}"
            + (f", and {row['share']:.0%} of the gain in candidates." if has_share else ".")
        )

    def _enough(self, largest: int) -> str:
        name, n, features = itemgetter("retriever", "budget", "features")(self.leader)
        text = f"The top {self.top} of {name} still improves at N = {n}, the largest budget."
        if len({cell["budget"] for cell in self.cells}) == 1:
            text = f"Run with several budgets to see where the top {self.top} of {name} levels off."
        elif n < largest:
            text = (
                f"The top {self.top} of {name} does not clearly improve past N = {n}: going to "
                f"N = {largest} adds {difference(self.leader)}."
            )
        return text + (f" Its ranker goes mostly by {', '.join(features)}." if features else "")
