"""One dataset at one budget, which is what the page shows at a time."""

from dataclasses import dataclass
from functools import cached_property

from recs_core.notes import Note
from warehouse.prose.answer import Answer, settings_at
from warehouse.prose.grids import Row, at
from warehouse.report.results import ReportData


@dataclass(frozen=True)
class View:
    results: ReportData
    budget: int

    @cached_property
    def answer(self) -> Answer | None:
        return Answer.by_budget(self.results.advice).get(self.budget)

    @cached_property
    def warnings(self) -> list[Note]:
        return self.results.advice.only(self.budget).warnings()

    @cached_property
    def cells(self) -> dict[str, Row]:
        """By retriever, the best first."""
        return {cell["retriever"]: cell for cell in at(self.results.cells, self.budget)}

    @cached_property
    def merges(self) -> list[Row]:
        """`Auto` is another name for its choice, so only one of the two is counted."""
        advised = self.cells.get(self.answer.name, {}) if self.answer else {}
        return [
            cell
            for name, cell in self.cells.items()
            if cell["best_member"] and name != advised.get("choice")
            if not cell["choice"] or cell is advised
        ]

    @cached_property
    def featured_merge(self) -> Row | None:
        """The one that is advised, or else the best."""
        advised = self.answer and self.answer.name
        return max(self.merges, key=lambda cell: cell["retriever"] == advised, default=None)

    @cached_property
    def holders(self) -> dict[str, str]:
        """The retriever that has each role. One may have several."""
        holders = {
            "advised": self.answer and self.answer.name,
            "baseline": self.results.about["baseline"],
            "best generator": next(n for n, cell in self.cells.items() if not cell["best_member"]),
        }
        return {role: str(name) for role, name in holders.items() if name in self.cells}

    @cached_property
    def roles(self) -> dict[str, str]:
        """The few retrievers that get a colour and a column, each with its first role."""
        roles: dict[str, str] = {}
        for role, name in self.holders.items():
            roles.setdefault(name, role)
        return roles

    @property
    def most_recommended(self) -> list[Row]:
        name = self.answer and self.answer.name
        return [r for r in at(self.results.most_recommended, self.budget) if r["retriever"] == name]

    def members(self, merge: Row) -> list[str]:
        return list(settings_at(merge).get("members") or merge["members"])

    def depth(self, merge: Row) -> int:
        return max(int(settings_at(merge).get("depth", 0)), self.budget)
