"""The view `advice` in words. The terminal, UI, report, exports and gate all read this."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from duckdb import DuckDBPyConnection

from warehouse.prose.grids import MISSING, Grid, Row, at, from_records, number
from warehouse.storage.database import named_query, rows
from warehouse.storage.folder import Folder
from warehouse.storage.migration import connect_current

WARNING = "Warning: "
_MANY_DROPPED = 0.1
_MANY_REPEATS = _MUCH_FILLER = 0.2
_FEW_USERS = 10


@dataclass(frozen=True)
class Advice:
    about: Row
    cells: Sequence[Row]
    """One for each budget that has advice."""
    budgets: Sequence[Row]
    segments: Sequence[Row]
    """What is advised against the baseline, in each segment."""
    challengers: Sequence[Row]
    notes: Sequence[str]

    @classmethod
    def read(cls, db: DuckDBPyConnection, dataset: str) -> Self:
        (about,) = rows(db, "FROM datasets WHERE dataset = $dataset", dataset=dataset)
        cells, budgets, segments, challengers = (
            named_query(db, f"advice_{part}", dataset)
            for part in ("cells", "budgets", "segments", "challengers")
        )
        notes = rows(db, "FROM notes WHERE dataset = $dataset ORDER BY position", dataset=dataset)
        return cls(about, cells, budgets, segments, challengers, [row["note"] for row in notes])

    def only(self, budget: int) -> Self:
        return replace(
            self,
            cells=at(self.cells, budget),
            budgets=at(self.budgets, budget),
            segments=at(self.segments, budget),
            challengers=at(self.challengers, budget),
        )

    @property
    def is_timed(self) -> bool:
        return any(each["is_timed"] for each in self.budgets)

    def summary(self) -> str:
        steps, baseline = defaultdict[str, list[Row]](list), self.about["baseline"]
        for cell in self.cells:
            name = cell["retriever"]
            step = "keep the baseline" if name == baseline else f"ship {name}"
            steps[step].append(cell)
        if not steps:
            return "Nothing is advised."
        text = "; ".join(f"{step} at {at_budgets(cells)}" for step, cells in steps.items())
        fallbacks = [cell for cell in self.cells if cell["fallback"]]
        text = f"Against the baseline, {baseline}: {text}." if baseline else f"S{text[1:]}."
        if fallbacks:
            where = f" at {at_budgets(fallbacks)}" if len(fallbacks) < len(self.cells) else ""
            text += f" Give cold users {fallbacks[0]['fallback']}{where}."
        return text

    def method(self) -> str:
        about, caps = self.about, self.caps()
        within = f" within {' and '.join(caps)}" if caps else ""
        is_beaten = all(cell["keep_baseline"] or cell["verdict"] == "pays" for cell in self.cells)
        ahead = " that clearly beat the baseline" if is_beaten else ""
        return (
            f"Of the retrievers{within}{ahead}, the advice is the "
            f"{'fastest' if self.is_timed else 'simplest'} that is shown to be within "
            f"{100 * about['margin']:g}% of the best on {about['advice_basis']} rows. A merge "
            "must also clearly beat every cheaper generator. The figures are on held-out rows, "
            f"and count cold users by their share.{self.basis()}"
        ) + "".join(f" {challenge(row)}" for row in self.challengers)

    def split(self) -> str:
        """Its kind and its settings."""
        params = json.loads(self.about["split_params"])
        given = (f"{k} {v}" for k, v in params.items() if k != "kind" and v is not None)
        return ", ".join([self.about["split"], *given])

    def basis(self) -> str:
        top = self.about["ranker_top"]
        return f" Recall is of the top {top} after the ranker, and costs include it." if top else ""

    def caps(self) -> list[str]:
        units = {"max_latency_us": "µs", "max_megabytes": "MB"}
        return [f"{self.about[cap]:,.10g} {unit}" for cap, unit in units.items() if self.about[cap]]

    def grid(self) -> Grid:
        def record(cell: Row) -> Row:
            changes = is_compared(cell)
            folds = self.about["folds"]
            return {
                "ship": "(the baseline)" if cell["keep_baseline"] else cell["retriever"],
                "N": str(cell["budget"]),
                "recall": number(cell["recall"]),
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
        failures, warnings = defaultdict[tuple[str, str], list[Row]](list), []
        for row in self.segments:
            if row["fails_gate"] and not row["keep_baseline"]:
                failures[row["retriever"], row["segment"]].append(row)
        for (name, segment), cells in sorted(failures.items()):
            loss = -min(cell["delta"] for cell in cells)
            size = f"by as much as {loss:.3f}" if cells[1:] else f"by {loss:.3f}"
            size = "by over half in the latest fold" if cells[0]["collapsed"] else size
            warnings.append(
                f"{WARNING}{name} fails the gate for the segment {segment} at {at_budgets(cells)}: "
                f"it is worse than the baseline {size}."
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
        return [f"{WARNING}there is no advice at {at_budgets(budgets)}: {why}."]

    def warnings(self) -> list[str]:
        """All that should make a reader think twice before acting on it."""
        synthetic = f"{WARNING}this data is synthetic, and says nothing about real users."
        return [
            *[synthetic] * self.about["synthetic"],
            *self.harms(),
            *self.gaps(),
            *self._cold_users(),
            *self._filler(),
            *self._repeats(),
            *self._dropped(),
            *(note for note in self.notes if note.startswith(WARNING)),
        ]

    def _cold_users(self) -> list[str]:
        cold = [row for row in self.segments if row["segment"] == "cold" and not row["recall"]]
        counts = self.about["cold_users"], self.about["judged_users"]
        if not cold or counts[0] < _FEW_USERS:
            return []
        return [
            f"{WARNING}at {at_budgets(cold)}, what is advised finds nothing for the cold users, "
            f"who have no history and are {counts[0] / sum(counts):.0%} of all."
        ]

    def _filler(self) -> list[str]:
        padded = [cell for cell in self.cells if (cell["filler_share"] or 0) >= _MUCH_FILLER]
        if not padded:
            return []
        return [
            f"{WARNING}at {at_budgets(padded)}, up to {max(c['filler_share'] for c in padded):.0%} "
            "of the advised candidates are filler, which scores 0 and is in the order of item ids. "
            "A merge with MostPopular would put those places to use."
        ]

    def _repeats(self) -> list[str]:
        repeats = self.about["repeat_rows"]
        if repeats < _MANY_REPEATS * (repeats + self.about["held_out_rows"]):
            return []
        return [
            f"{WARNING}{repeats:,} held-out rows were left out, because the user already had the "
            "item. So this advice is only about first choices. If choosing again counts, add "
            "--allow-repeats, and the generator BuyAgain, which the full suite has."
        ]

    def _dropped(self) -> list[str]:
        if (share := self.about["rows_dropped"] / self.about["rows_read"]) < _MANY_DROPPED:
            return []
        reason, count = max(json.loads(self.about["dropped"]).items(), key=lambda each: each[1])
        return [
            f"{WARNING}{share:.0%} of the log's rows were dropped, and no figure covers them. The "
            f"commonest reason, for {count:,} rows, is: {reason}."
        ]


def read_advice(folder: Folder, dataset: str) -> Advice:
    with connect_current(folder) as db:
        return Advice.read(db, dataset)


def is_compared(cell: Row) -> bool:
    """Not if the baseline is kept, or in results of the first release, which have none."""
    return cell["delta"] is not None and not cell["keep_baseline"]


def shipped_name(cell: Row) -> str:
    fallback = f" (cold users: {cell['fallback']})" if cell["fallback"] else ""
    return f"{cell['retriever']}{fallback}"


def difference(row: Row) -> str:
    low, high = (number(row[end], "+z.3f") for end in ("ci_low", "ci_high"))
    return f"{row['delta']:+z.3f} ({low} to {high})"


def at_budgets(cells: Iterable[Row]) -> str:
    return f"N = {', '.join(str(cell['budget']) for cell in cells)}"


def challenge(row: Row) -> str:
    why = "a limit or the margin rules it out" if row["verdict"] == "pays" else "not clearly"
    lead = f"{row['retriever']} leads the baseline by {difference(row)}"
    return f"At N = {row['budget']}, {lead}, but {why}."
