"""From the generators' rankings to each retriever's candidates at one budget."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from recs_core.evaluation.integrity import faulty_lists
from recs_core.experiment.stage import Block, Blocks, BlockStage, Inputs, Output, Stage
from recs_core.experiment.stages.fitting import ranked_block
from recs_core.experiment.stages.resolving import Resolved
from recs_core.numerics.parallel import thread_map
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retriever.recipe import Recipe, longest_budgets
from recs_core.splits.splitter import Split


@dataclass(frozen=True, eq=False)
class Combine(BlockStage):
    """Every retriever's {budget} candidates for each request. A list that is the start of a longer
    one is made and checked there."""

    GROUP = "lists"

    rankings: Mapping[str, Stage[Blocks]]
    budget: int
    fixed: Mapping[str, Recipe]
    """Of the retrievers that learn nothing, those whose lists are made at this budget."""
    learning: tuple[str, ...]
    resolved: Stage[Resolved] | None

    @property
    def checks(self) -> Mapping[str, str]:
        return {"valid_lists": "Lists are distinct, unseen and within budget."}

    def run_block(self, fold: Inputs, split: Split, loaded: None, number: int) -> Output[Block]:
        recipes = self._recipes(fold)
        if not recipes:
            return Output({}, offenders={"valid_lists": pl.DataFrame()})
        batch, rankings = ranked_block(fold, self.rankings, split, number)

        def merged(name: str) -> tuple[CandidateLists, pl.DataFrame]:
            lists = recipes[name].merged(rankings, self.budget)
            faults = faulty_lists(lists, batch.requests, split.item_filter, self.budget)
            return lists, faults.select(pl.lit(name).alias("retriever"), pl.all())

        lists, faults = zip(*thread_map(merged, recipes), strict=True)
        # A generator's lists are its ranking, which is kept already.
        kept = {
            name: own for name, own in zip(recipes, lists, strict=True) if name not in self.rankings
        }
        return Output(kept, offenders={"valid_lists": pl.concat(faults)})

    def _recipes(self, fold: Inputs) -> dict[str, Recipe]:
        plans = fold[self.resolved].retrievers.plain if self.resolved else {}
        due = (name for name in self.learning if self.budget in longest_budgets(plans[name]))
        return {**self.fixed, **{name: plans[name][self.budget] for name in due}}
