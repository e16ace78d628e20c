"""Settling what each retriever is, before any is judged: its fallback, and what `Auto` chooses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from recs_core.data.segment_names import JUDGED
from recs_core.evaluation.outcomes import Outcomes, found_by, outcome_rows
from recs_core.evaluation.segments import Segments
from recs_core.experiment.fallback import choose_fallback
from recs_core.experiment.stage import FoldStage, Inputs, Output, Stage
from recs_core.experiment.stages.fitting import Fitted
from recs_core.experiment.stages.learning import LearnedMerges, halves
from recs_core.experiment.stages.splitting import Fold
from recs_core.experiment.stages.tuning import Past, PastSplit
from recs_core.numerics.parallel import thread_map
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.merges.auto import Auto
from recs_core.retrieval.merges.base import Merge
from recs_core.retriever.recipe import Plan, Retrievers, Variant, lists_at, plan_of, with_fallback

_CHOICE = {"retriever": str, "budget": int, "choice": str, "validation_recall": float}


@dataclass(frozen=True)
class Resolved:
    retrievers: Retrievers
    fallback: str | None
    choices: pl.DataFrame
    cross_fitted: list[dict[str, Plan]]
    """With the fallback, the plans that each half of the validation requests is judged by."""
    validation: Outcomes | None
    """Of those plans, without `Auto` and imported lists."""


@dataclass(frozen=True, eq=False)
class Resolve(FoldStage[Resolved]):
    """Every retriever as it will be judged and served, with the fallback that all share."""

    GROUP = "lists"

    split: Stage[Fold]
    merges: Mapping[str, Merge]
    """Every retriever as the settings give it. A generator is a merge of one."""
    unlisted: tuple[str, ...]
    budgets: tuple[int, ...]
    fallbacks: Mapping[str, Generator]
    horizons: int
    imported: Mapping[str, Stage[Fitted]]
    past: Past | None
    learned: Stage[LearnedMerges] | None

    def run(self, inputs: Inputs) -> Output[Resolved]:
        tuned = self.past.generators(inputs) if self.past else {}
        candidates = {name: tuned.get(name, each) for name, each in self.fallbacks.items()}
        fallback = choose_fallback(candidates, inputs[self.split], self.horizons, self.budgets[-1])

        learned = inputs[self.learned] if self.learned else None
        plans = self._plans(learned.plans if learned else {}, fallback)
        cross_fitted = []
        validation = None
        choices = pl.DataFrame(schema=_CHOICE)
        if self.past and learned:
            cross_fitted = [
                self._validated(self._plans(each, fallback), fallback)
                for each in learned.cross_fitted
            ]
            validation = self._judged(cross_fitted, self.past.splits(inputs, 1)[0])
            choices = self._choices(validation)

        plain = self._with_autos(plans, choices, fallback)
        # Another system that made lists for cold users has a fallback of its own.
        have_their_own = {
            name for name, stage in self.imported.items() if inputs[stage].serves_cold_users
        }
        advised = {
            name: plan
            if have_their_own & {*self.merges[name].members}
            else with_fallback(plan, fallback)
            for name, plan in plain.items()
        }
        cross_fitted = [self._with_autos(each, choices, fallback) for each in cross_fitted]
        return Output(
            Resolved(Retrievers(plain, advised), fallback, choices, cross_fitted, validation)
        )

    def _plans(self, learned: Mapping[str, Plan], fallback: str | None) -> dict[str, Plan]:
        """A merge learns from users with a history, so the rest always get the fallback."""
        plans = {}
        for name, merge in self.merges.items():
            if name in learned:
                plans[name] = with_fallback(learned[name], merge.fallback or fallback)
            elif not merge.learns:
                plans[name] = plan_of(dict.fromkeys(self.budgets, merge))
        return plans

    def _validated(self, plans: Mapping[str, Plan], fallback: str | None) -> dict[str, Plan]:
        return {
            name: with_fallback(plan, fallback)
            for name, plan in plans.items()
            if not any(self.imported.keys() & recipe.sources for recipe in plan.values())
        }

    def _judged(self, cross_fitted: Sequence[Mapping[str, Plan]], latest: PastSplit) -> Outcomes:
        segments = Segments.of(latest.split)
        parts = []
        for plans, half in zip(cross_fitted, halves(latest.split), strict=True):
            rankings, held_out, *_ = latest.lists.where(half)
            lists = thread_map(partial(lists_at, rankings=rankings), plans.values())
            found = {Variant.WITH_FALLBACK: [found_by(each, held_out) for each in lists]}
            parts.append(outcome_rows(held_out, segments, found))
        return Outcomes(pl.concat(parts).with_columns(fold=1), tuple(cross_fitted[0]), self.budgets)

    def _choices(self, validation: Outcomes) -> pl.DataFrame:
        """Generators come first, so a merge must be strictly better to be chosen."""
        judged = validation.segment(JUDGED)
        names = validation.retrievers
        is_listed = [name not in self.unlisted for name in names]
        winners = []
        for n in self.budgets:
            recalls = judged.sample(Variant.WITH_FALLBACK, n).means()
            best = int(np.argmax(np.where(is_listed, recalls, -1)))
            winners.append((n, names[best], float(recalls[best])))
        autos = (name for name, merge in self.merges.items() if isinstance(merge, Auto))
        return pl.DataFrame(
            [(name, *each) for name in autos for each in winners], _CHOICE, orient="row"
        )

    def _with_autos(
        self, plans: Mapping[str, Plan], choices: pl.DataFrame, fallback: str | None
    ) -> dict[str, Plan]:
        """In the order of the settings."""
        plans = dict(plans)
        for name, n, choice, _ in choices.iter_rows():
            chosen = replace(plans[choice][n], fallback=None)
            plans.setdefault(name, {})[n] = chosen.with_fallback(
                self.merges[name].fallback or fallback
            )
        return {name: plans[name] for name in self.merges if name in plans}
