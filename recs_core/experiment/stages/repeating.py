"""The first stage again, under other seeds and orders of equal times."""

from dataclasses import dataclass, replace

import polars as pl

from recs_core.comparison.views import CELL
from recs_core.data.interactions import Interactions
from recs_core.data.rules import Rules
from recs_core.experiment.first_stage import FirstStage
from recs_core.experiment.in_memory import InMemory
from recs_core.experiment.stage import Inputs, Lazy, Output, Stage
from recs_core.experiment.stages.loading import Loaded
from recs_core.experiment.stages.splitting import Divide
from recs_core.experiment.suite import Suite
from recs_core.numerics.parallel import distribute
from recs_core.progress import with_progress


@dataclass(frozen=True, eq=False)
class Repeat(Stage[pl.DataFrame]):
    """The benchmark again under other seeds and tie orders, for each cell's spread."""

    GROUP = "results"

    rows: Stage[Loaded]
    split: Divide
    suite: Suite
    rules: Rules | None
    count: int

    def run(self, inputs: Inputs) -> Output[pl.DataFrame]:
        loaded = inputs[self.rows]
        splitter = replace(self.split.splitter, eligible=inputs[self.split].splitter.eligible)

        def repeat(rows: Interactions, number: int) -> pl.DataFrame:
            own = splitter.reseeded(number)
            if own.ties != "row":
                rows = rows.shuffle_ties(own.rule.seed)
            split = replace(self.split, splitter=own, eligible=None)
            runner = InMemory(split, {self.rows.name: replace(loaded, rows=Lazy.of(rows))})
            recall = runner[FirstStage(self.suite, split, self.rules).metrics].tables.recall
            return recall.select(pl.lit(number).alias("repeat"), *CELL, "recall")

        tables = distribute(repeat, loaded.rows.load, range(1, self.count + 1))
        return Output(pl.concat(list(with_progress("repeats", tables, self.count))))
