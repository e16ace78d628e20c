"""An experiment's tables and notes, as the warehouse and `benchmark()` both give them."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import polars as pl

from recs_core.comparison.views import CELL
from recs_core.data.durations import nanoseconds
from recs_core.decision.evidence import Circumstances
from recs_core.evaluation.outcomes import numbered
from recs_core.evaluation.tables import without
from recs_core.experiment.defaults import describe_inferred
from recs_core.experiment.method import Method
from recs_core.experiment.stage import Inputs
from recs_core.notes import Note, dropped_notes

_ADDED_UP = (
    *("held_out_rows", "repeat_rows", "unjudged_rows"),
    *("requests", "anonymous_requests", "judged_users", "cold_users", "unjudged_users"),
)
_MANY_DROPPED = 0.1
_MANY_REPEATS = 0.2


@dataclass(frozen=True)
class Summary:
    method: Method
    inputs: Inputs

    @cached_property
    def counts(self) -> dict[str, Any]:
        """The latest fold's, except that the held-out rows and users of all folds are added up."""
        folds = [asdict(fold[self.method.split].counts) for fold in self.inputs.folds]
        return folds[0] | {name: sum(fold[name] for fold in folds) for name in _ADDED_UP}

    @cached_property
    def dropped(self) -> dict[str, int]:
        dropped = Counter(self.inputs[self.method.rows].dropped) + Counter(self._dropped_guests)
        return dict(dropped) | self.inputs[self.method.split].dropped

    @property
    def _dropped_guests(self) -> dict[str, int]:
        rows = self.inputs[self.method.rows].guest_rows
        return (
            {"empty user": rows}
            if rows and not self.method.experiment.placement.has_context
            else {}
        )

    def tables(self) -> dict[str, pl.DataFrame]:
        """All but those of `advised`."""
        method, inputs = self.method, self.inputs
        measured = inputs[method.first.metrics]
        own = measured.tables._asdict() | {"fold_recall": measured.fold_recall} | self._learned()
        own["costs"] = inputs[method.options][*CELL, "members", "fallback", "cost", "megabytes"]
        del own["trades"]
        if method.first.rule_costs:
            own["rule_costs"] = inputs[method.first.rule_costs]
        if method.repeats:
            others = inputs[method.repeats]
            own["repeats"] = pl.concat(
                [own["recall"].with_columns(repeat=0)[others.columns], others]
            )
        tables = {
            name: without(table, method.experiment.suite.unlisted) for name, table in own.items()
        }
        ranked = inputs[method.top_tables] if method.top_tables else {}
        return tables | inputs[method.compared].tables | ranked | {"folds": self._folds()}

    def advised(self, circumstances: Circumstances) -> tuple[dict[str, pl.DataFrame], list[Note]]:
        """The tables `advice` and `options`, and every note."""
        case = self.method.case(self.inputs)
        advice, reasons, notes = case.decided(circumstances)
        experiment = self.method.experiment
        hidden = set(experiment.suite.unlisted) - {experiment.decision.baseline}
        options = without(case.options, hidden).join(reasons, CELL, "left", maintain_order="left")
        return {"advice": advice, "options": options}, [*notes, *self._cautions(), *self._notes()]

    def _notes(self) -> list[Note]:
        method = self.method
        stages = [
            method.rows,
            method.split,
            *method.first.models.values(),
            method.first.rules,
            method.compared,
            method.top_tables,
        ]
        of_stages = [note for stage in stages if stage for note in self.inputs.notes(stage)]
        left_out = (Note("left_out", text) for text in method.experiment.suite.notes)
        inferred = describe_inferred(method.experiment.inferred)
        return [*inferred, *dropped_notes(self._dropped_guests), *of_stages, *left_out]

    def _cautions(self) -> list[Note]:
        cautions = []
        if self.method.experiment.is_synthetic:
            cautions.append(
                Note.caution(
                    "synthetic", "this data is synthetic, and says nothing about real users."
                )
            )
        repeats = self.counts["repeat_rows"]
        if repeats >= _MANY_REPEATS * (repeats + self.counts["held_out_rows"]):
            text = (
                f"{repeats:,} held-out rows were left out, because the user already had the item. "
                "So this advice is only about first choices. If choosing again counts, add "
                "--allow-repeats."
            )
            cautions.append(Note.caution("many_repeats", text))
        share = sum(self.dropped.values()) / self.inputs[self.method.rows].rows_read
        if share >= _MANY_DROPPED:
            ((reason, count),) = Counter(self.dropped).most_common(1)
            text = (
                f"{share:.0%} of the log's rows were dropped, and no figure covers them. The "
                f"commonest reason, for {count:,} rows, is: {reason}."
            )
            cautions.append(Note.caution("many_dropped", text))
        return cautions

    def _learned(self) -> dict[str, pl.DataFrame]:
        first, folds = self.method.first, self.inputs.folds
        if not (first.past and first.learned):
            return {}
        tables = {
            "selection": numbered([fold[first.learned].selection for fold in folds]),
            "choices": numbered([fold[first.resolved].choices for fold in folds]),
        }
        trials = [
            numbered([fold[stage].trials for fold in folds]).with_columns(generator=pl.lit(name))
            for name, stage in first.past.tunings.items()
            if first.suite.generators[name].tune
        ]
        return tables | {"trials": pl.concat(trials)} if trials else tables

    def _folds(self) -> pl.DataFrame:
        """Only a time cut has a `cut`, and only a backtest an `until`."""
        folds = [fold[self.method.split] for fold in self.inputs.folds]
        splitter = self.method.split.splitter
        cut = pl.Series([None if splitter.is_given else fold.cut for fold in folds], dtype=pl.Int64)
        until = cut + nanoseconds(splitter.rule.period) if splitter.rule.period else None
        times = (
            pl.DataFrame({"cut": cut, "until": until})
            .cast(pl.Datetime("ns"))
            .cast(pl.Datetime("us"))
        )
        counts = pl.DataFrame([fold.counts for fold in folds])
        sizes = counts["train_rows", "held_out_rows", "requests", "judged_users", "cold_users"]
        return times.hstack(sizes).with_row_index("fold", 1)
