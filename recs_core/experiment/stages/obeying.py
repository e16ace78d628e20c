"""Every retriever's lists under the dataset's rules, and what each rule costs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.comparison.statistics import half_width
from recs_core.data.rules import BLOCK, MAX_PER, NEW_ITEMS, Rules
from recs_core.data.segment_names import EVERYONE
from recs_core.evaluation.integrity import faulty_lists, over_caps
from recs_core.evaluation.outcomes import Outcomes, found_by, outcome_rows
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tables import as_rows
from recs_core.experiment.stage import Block, Blocks, BlockStage, FoldStage, Inputs, Output, Stage
from recs_core.experiment.stages.fitting import Fitted
from recs_core.experiment.stages.resolving import Resolved
from recs_core.experiment.stages.splitting import Fold
from recs_core.notes import Note, counted
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators.base import ReadyGenerator
from recs_core.retriever.recipe import Retrievers, Variant, cut_to_budgets, longest_budgets
from recs_core.retriever.rules.batch import DeepRankings, in_parts
from recs_core.retriever.rules.fitting import FittedRules, fit_rules
from recs_core.retriever.rules.walk import Ruler
from recs_core.splits.splitter import Split

OUTCOMES = "outcomes"


@dataclass(frozen=True)
class PreparedRules:
    settings: Rules
    fitted: FittedRules

    def ruler(self, split: Split, without: str | None = None) -> Ruler:
        rules = {name: arrays for name, arrays in self.fitted.items() if name != without}
        return Ruler(rules, split.item_filter, split.train.n_items)


@dataclass(frozen=True, eq=False)
class PrepareRules(FoldStage[PreparedRules]):
    """Which items the rules block, which count towards each cap, and which are new."""

    GROUP = "lists"

    split: Stage[Fold]
    rules: Rules

    def run(self, inputs: Inputs) -> Output[PreparedRules]:
        fold = inputs[self.split]
        split = fold.load()
        fitted = fit_rules(self.rules, split.train, split.item_filter, fold.splitter.blocked)
        return Output(PreparedRules(self.rules, fitted), list(describe_rules(self.rules, fitted)))


def lists_name(retrievers: Retrievers, retriever: str, variant: Variant, n: int) -> str:
    """In a block of `Obey`, at one of the retriever's `longest_budgets`."""
    differs = retrievers.plain[retriever] != retrievers.with_fallback[retriever]
    return f"{retriever} at {n}, {variant if differs else Variant.WITH_FALLBACK}"


class _Lists(NamedTuple):
    retriever: str
    budget: int
    variant: str
    """Or else the one rule that they are made without."""


@dataclass(frozen=True, eq=False)
class Obey(BlockStage):
    """Every retriever's candidates at each budget, as the rules leave them."""

    GROUP = "lists"

    rules: Stage[PreparedRules]
    resolved: Stage[Resolved]
    models: Mapping[str, Stage[Fitted]]

    @property
    def checks(self) -> Mapping[str, str]:
        return {"valid_lists": "Lists are distinct, unseen, and within the budget and the rules."}

    def load(self, fold: Inputs) -> dict[str, ReadyGenerator]:
        split = fold[self.split].load()
        models = {name: fold[stage].model.load() for name, stage in self.models.items()}
        return {name: model.ready(split.train, split.item_filter) for name, model in models.items()}

    def run_block(
        self, fold: Inputs, split: Split, loaded: dict[str, ReadyGenerator], number: int
    ) -> Output[Block]:
        retrievers, rules = fold[self.resolved].retrievers, fold[self.rules]
        requests, held_out = split.batch(split.blocks[number])
        rulers = {str(Variant.WITH_FALLBACK): rules.ruler(split)}
        rulers |= {rule: rules.ruler(split, without=rule) for rule in rules.fitted}
        made = in_parts(
            lambda deep: _every_list(deep, retrievers, rulers), loaded, split.train, requests
        )

        def hits_of(variant: str, name: str) -> np.ndarray:
            plan = retrievers.plain[name]
            longest = {n: made[_Lists(name, n, variant)] for n in longest_budgets(plan)}
            return found_by(cut_to_budgets(plan, longest), held_out)

        hits = {
            variant: [hits_of(variant, name) for name in retrievers.plain] for variant in rulers
        }
        kept = {key: lists for key, lists in made.items() if key.variant not in rules.fitted}
        item_filter = split.item_filter.blocking(rulers[Variant.WITH_FALLBACK].ruled_out)
        faults = pl.concat(
            found.with_columns(retriever=pl.lit(name))
            for (name, n, _), lists in kept.items()
            for found in (
                faulty_lists(lists, requests, item_filter, n),
                over_caps(lists, requests, rules.fitted),
            )
        )
        block: dict[str, CandidateLists | pl.DataFrame] = {
            lists_name(retrievers, name, Variant(variant), n): lists
            for (name, n, variant), lists in kept.items()
        }
        block[OUTCOMES] = outcome_rows(held_out, Segments.of(split), hits)
        return Output(block, offenders={"valid_lists": faults})


def _every_list(
    deep: DeepRankings, retrievers: Retrievers, rulers: Mapping[str, Ruler]
) -> dict[_Lists, CandidateLists]:
    made: dict[_Lists, CandidateLists] = {}
    every_rule = rulers[Variant.WITH_FALLBACK]
    for name, plain in retrievers.plain.items():
        advised = retrievers.with_fallback[name]
        for n in reversed(longest_budgets(plain)):
            by_ruler = zip(rulers, deep.obeying([*rulers.values()], advised[n], n), strict=True)
            made |= {_Lists(name, n, variant): lists for variant, lists in by_ruler}
            if plain != advised:
                (made[_Lists(name, n, Variant.PLAIN)],) = deep.obeying([every_rule], plain[n], n)
    return made


@dataclass(frozen=True, eq=False)
class CostRules(Stage[pl.DataFrame]):
    """Each retriever's recall under all the rules, minus that under all but one."""

    GROUP = "results"

    split: Stage[Fold]
    rules: Stage[PreparedRules]
    resolved: Stage[Resolved]
    lists: Stage[Blocks]

    def run(self, inputs: Inputs) -> Output[pl.DataFrame]:
        retrievers = inputs[self.resolved].retrievers
        names, budgets = tuple(retrievers.plain), retrievers.budgets
        folds = (
            pl.concat(fold[self.lists].block(n)[OUTCOMES] for n in range(fold[self.split].blocks))
            for fold in inputs.folds
        )
        everyone = Outcomes.pooled([Outcomes(rows, names, budgets) for rows in folds]).segment(
            EVERYONE
        )
        tables = []
        for rule in inputs[self.rules].fitted:
            for n in budgets:
                obeying, free = everyone.sample(Variant.WITH_FALLBACK, n), everyone.sample(rule, n)
                change = replace(obeying, totals=obeying.totals - free.totals)
                delta, reach = change.means(), half_width(change.errors(), change.n_users)
                bounds = {"ci_low": delta - reach, "ci_high": delta + reach}
                tables.append(
                    as_rows(
                        {"rule": [rule], "budget": [n], "retriever": names}, delta=delta, **bounds
                    )
                )
        return Output(pl.concat(tables))


def describe_rules(rules: Rules, fitted: FittedRules) -> Iterator[Note]:
    """So that a rule which matches nothing is plain to see."""
    if BLOCK in fitted:
        yield Note(
            "rules", f"The rule `block` leaves out {counted(len(fitted[BLOCK]['items']), 'item')}."
        )
    if MAX_PER in fitted:
        capped = np.count_nonzero(np.diff(fitted[MAX_PER]["indptr"]))
        values = len(fitted[MAX_PER]["limits"])
        yield Note("rules", f"The rule `max_per` caps {values:,} values, of {capped:,} items.")
    if rules.new_items:
        count, days = len(fitted[NEW_ITEMS]["items"]), rules.new_items.days
        yield Note(
            "rules", f"{count:,} items became available in the last {days:g} days of train rows."
        )
