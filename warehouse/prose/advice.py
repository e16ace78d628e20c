"""The table `advice` in words. The terminal, UI, report, exports and gate all read this."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from duckdb import DuckDBPyConnection

from recs_core.decision.record import NOTHING_PASSES
from recs_core.decision.settings import DecisionSettings
from recs_core.decision.sufficiency import NO_ADVICE
from recs_core.notes import Note, at_budgets, with_interval
from warehouse.prose.glossary import PLACEMENTS, cold, has_context, judged
from warehouse.prose.grids import MISSING, Grid, Row, at, from_records, number, usual_budget
from warehouse.prose.live import did_it_work
from warehouse.prose.verdicts import verdict_grid
from warehouse.storage.database import named_query, rows
from warehouse.storage.folder import Folder
from warehouse.storage.migration import connect_current
from warehouse.storage.notes import note_of

_FIGURES = {"recall": "recall", "recall_weighted": "weighted recall"}


@dataclass(frozen=True)
class Advice:
    about: Row
    cells: Sequence[Row]
    """One for each budget that has advice."""
    segments: Sequence[Row]
    """What is advised against the baseline, in each segment."""
    notes: Sequence[Note]
    rule_costs: Sequence[Row] = ()
    """For what is advised."""
    live: Sequence[str] = ()
    """Whether what is in service has worked."""
    options: Sequence[Row] = ()
    """What the decision made of every retriever."""
    in_service: Row | None = None
    """The retriever and the budget of the latest release, which may follow the advice."""

    @classmethod
    def read(cls, db: DuckDBPyConnection, dataset: str) -> Self:
        (about,) = rows(db, "FROM datasets WHERE dataset = $dataset", dataset=dataset)
        in_service = next(iter(named_query(db, "in_service", dataset)), None)
        cells = _with_release(named_query(db, "advice_cells", dataset), in_service)
        options = _with_release(named_query(db, "verdict_cells", dataset), in_service)
        segments = named_query(db, "advice_segments", dataset)
        notes = rows(db, "FROM notes WHERE dataset = $dataset ORDER BY position", dataset=dataset)
        rule_costs = named_query(db, "advice_rule_costs", dataset)
        live = did_it_work(db, dataset)
        return cls(
            about, cells, segments, list(map(note_of, notes)), rule_costs, live, options, in_service
        )

    def only(self, budget: int) -> Self:
        return replace(
            self,
            cells=at(self.cells, budget),
            segments=at(self.segments, budget),
            notes=[note for note in self.notes if note.applies_at(budget)],
        )

    def main_budget(self, budgets: Collection[int]) -> int:
        """The one to explain first: that in service, if it is among these."""
        served = self.in_service["budget"] if self.in_service else None
        return int(served) if served and served in budgets else usual_budget(budgets)

    @property
    def settings(self) -> DecisionSettings:
        return DecisionSettings(**{key: self.about[key] for key in DecisionSettings.model_fields})

    @property
    def figure(self) -> str:
        """What the advice goes by."""
        return _FIGURES[self.about["metric"]]

    @property
    def whole_figure(self) -> str:
        """The same, told apart from the recall of known users."""
        return self.figure if self.has_context else f"{self.figure} for everyone"

    def verdicts(self, budget: int) -> Grid:
        return verdict_grid(at(self.options, budget), self.whole_figure)

    @property
    def has_context(self) -> bool:
        return has_context(self.about)

    @property
    def judged(self) -> str:
        return judged(self.about)

    def placement(self) -> str:
        """What was judged, unless that is the usual list for a user."""
        about = self.about
        if not self.has_context:
            return ""
        anonymous = about["anonymous_requests"]
        return (
            f"The placement is {about['placement']}: {PLACEMENTS[about['placement']]['where']}. "
            f"There are {about['requests']:,} requests"
            + (f", {anonymous:,} of them with no user id." if anonymous else ".")
        )

    def summary(self) -> str:
        if not self.cells:
            return "Nothing is advised."
        steps = defaultdict[str, list[int]](list)
        fallbacks = defaultdict[str, list[int]](list)
        for cell in self.cells:
            steps[_step(cell)].append(cell["budget"])
            if cell["fallback"]:
                fallbacks[cell["fallback"]].append(cell["budget"])
        what = "; ".join(f"{step} at {at_budgets(budgets)}" for step, budgets in steps.items())
        sentences = [f"Against the baseline, {self.about['baseline']}: {what}."]
        for fallback, budgets in fallbacks.items():
            where = f" at {at_budgets(budgets)}" if len(budgets) < len(self.cells) else ""
            sentences.append(f"Give {cold(self.about)} {fallback}{where}.")
        if (serving := self.in_service) and not any(cell["is_released"] for cell in self.cells):
            sentences.append(f"{serving['retriever']} is in service at N = {serving['budget']}.")
        return " ".join(sentences)

    def method(self) -> str:
        caps = self.settings.describe_caps()
        limits = f" The caps are {caps}." if caps else ""
        whom = "everyone, so they count users without a history by their share"
        return (
            "What is in service, or else the baseline, gives way only to a retriever that passes "
            "the gate and clearly beats it, or is shown to be within "
            f"{100 * self.about['margin']:g}% of it at under half the cost.{limits} Of "
            f"several such retrievers, the best on {self.about['advice_basis']} rows is advised. "
            f"The figures are on held-out rows and for {self.judged if self.has_context else whom}."
            f"{self.basis()}"
        )

    def split(self) -> str:
        """Its kind and its settings."""
        params = json.loads(self.about["split_params"])
        given = (f"{k} {v}" for k, v in params.items() if k != "kind" and v is not None)
        return ", ".join([self.about["split"], *given])

    def basis(self) -> str:
        top = self.about["ranker_top"]
        return f" Recall is of the top {top} after the ranker, and costs include it." if top else ""

    def grid(self) -> Grid:
        folds = self.about["folds"]

        def record(cell: Row) -> Row:
            is_baseline = cell["keep_baseline"]
            won = MISSING if is_baseline or folds == 1 else f"{cell['folds_won']} of {folds}"
            return {
                "ship": "(the baseline)" if is_baseline else cell["retriever"],
                "N": str(cell["budget"]),
                self.figure: number(cell["value"]),
                "baseline": number(cell["other_value"]),
                "gain (95%)": MISSING if is_baseline else difference(cell),
                "folds won": won,
                "µs": number(cell["median_us"], ",.0f"),
                "MB": number(cell["megabytes"], ",.1f"),
            }

        return from_records(map(record, self.cells))

    def warnings(self) -> list[Note]:
        """All that should make a reader think twice before acting on it."""
        return [note for note in self.notes if note.warns]

    def gaps(self) -> list[Note]:
        """Why some budgets have no advice."""
        return [note for note in self.notes if note.code in (NO_ADVICE, NOTHING_PASSES)]


def read_advice(folder: Folder, dataset: str) -> Advice:
    with connect_current(folder) as db:
        return Advice.read(db, dataset)


def _with_release(cells: Sequence[Row], in_service: Row | None) -> list[Row]:
    """Each gains `is_released`: whether its retriever is in service at its budget."""
    released = in_service and (in_service["retriever"], in_service["budget"])
    return [
        {**cell, "is_released": (cell["retriever"], cell["budget"]) == released} for cell in cells
    ]


def _step(cell: Row) -> str:
    name, stays = cell["retriever"], cell["retriever"] == cell["incumbent"]
    if cell["is_released"] and not stays:
        return f"{name} is now in service"
    if cell["keep_baseline"]:
        return "keep the baseline" if stays else "go back to the baseline"
    return f"keep {name} in service" if stays else f"ship {name}"


def difference(row: Row) -> str:
    return with_interval(row["delta"], row["ci_low"], row["ci_high"])
