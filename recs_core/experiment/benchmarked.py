"""The retrievers of a finished experiment: as they were judged, or fitted again on all rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from recs_core.errors import InputError, unknown
from recs_core.experiment.method import Method
from recs_core.experiment.stage import Inputs
from recs_core.experiment.stages.fitting import Fitted
from recs_core.experiment.stages.loading import Loaded
from recs_core.experiment.stages.obeying import PreparedRules
from recs_core.experiment.stages.reranking import Rankers
from recs_core.experiment.stages.resolving import Resolved
from recs_core.experiment.stages.splitting import Fold
from recs_core.rankers.ranker import Ranker
from recs_core.reading.files.items import read_stock_list
from recs_core.retrieval.generators.base import Generator, Model
from recs_core.retrieval.generators.imported import Imported
from recs_core.retriever.fitted import Retriever
from recs_core.retriever.recipe import Plan, Recipe, Variant, generators_of, with_ranker
from recs_core.retriever.rules.fitting import fit_rules

ADVICE = "advice"


@dataclass(frozen=True)
class Benchmarked:
    value_of: Callable[[str], Any]
    """A stage's value, by the stage's name. In a backtest, it is the latest fold's."""
    has_ranker: bool
    advised: Mapping[int, str]
    why_no_advice: str = ""
    has_rules: bool = False
    unavailable: str | None = None
    """The file of that rule."""

    @classmethod
    def of(cls, method: Method, fold: Inputs, advised: Mapping[int, str]) -> Self:
        stages = {stage.name: stage for stage in method.stages()}
        has_rules = bool(method.first.rules)
        return cls(lambda name: fold[stages[name]], bool(method.second), advised, "", has_rules)

    @cached_property
    def fold(self) -> Fold:
        fold: Fold = self.value_of("split")
        return fold

    @cached_property
    def resolved(self) -> Resolved:
        resolved: Resolved = self.value_of("retrievers")
        return resolved

    def names(self, name: str, budget: int | None = None) -> dict[int, str]:
        """What a name, or `advice`, stands for at each budget; or at the one that is given."""
        plans = self.resolved.retrievers.plain
        if name not in (*plans, ADVICE):
            raise unknown("retriever", name, [*plans, ADVICE])
        names = dict.fromkeys(plans[name], name) if name in plans else dict(self.advised)
        if not names:
            raise InputError(f"there is nothing to export. {self.why_no_advice}".strip())
        if budget is not None and budget not in names:
            raise unknown("budget", str(budget), map(str, names))
        return names if budget is None else {budget: names[budget]}

    def variant_of(self, name: str, with_ranker: bool) -> Variant:
        """A retriever that is asked for by its name gains no fallback."""
        if with_ranker:
            return Variant.RANKED
        return Variant.PLAIN if name in self.resolved.retrievers.plain else Variant.WITH_FALLBACK

    def plan(self, name: str, variant: Variant, budget: int | None = None) -> Plan:
        return {n: self._recipe(own, variant, n) for n, own in self.names(name, budget).items()}

    def as_judged(self, name: str, plan: Plan) -> Retriever:
        split = self.fold.load()
        models = {g: self.fitted(g).model.load() for g in generators_of(plan.values())}
        rules = self._rules.fitted if self._rules else None
        return Retriever(
            name, plan, models, split.train, split.item_filter, rules, self.unavailable_ids
        )

    def refitted(self, name: str, plan: Plan) -> Retriever:
        """Its generators keep their tuned settings. A ranker is never fitted again."""
        generators = self.refittable(name, generators_of(plan.values()), "Add --benchmarked.")
        loaded: Loaded = self.value_of("interactions")
        splitter = self.fold.splitter
        rows = splitter.for_serving(loaded.all_rows())
        models = {member: Model.fit(each, replace(rows)) for member, each in generators.items()}
        item_filter = splitter.item_filter(rows)
        settings = self._rules.settings if self._rules else None
        rules = fit_rules(settings, rows, item_filter, splitter.blocked)
        return Retriever(name, plan, models, rows, item_filter, rules, self.unavailable_ids)

    @cached_property
    def unavailable_ids(self) -> list[str]:
        return read_stock_list(self.unavailable) if self.unavailable else []

    @cached_property
    def _rules(self) -> PreparedRules | None:
        rules: PreparedRules | None = self.value_of("rules/items") if self.has_rules else None
        return rules

    def fitted(self, generator: str) -> Fitted:
        fitted: Fitted = self.value_of(f"models/{generator}")
        return fitted

    def refittable(
        self, name: str, generators: Iterable[str], way_out: str
    ) -> dict[str, Generator]:
        found = {each: self.fitted(each).generator for each in generators}
        if any(isinstance(generator, Imported) for generator in found.values()):
            raise InputError(f"{name} has imported lists, which cannot be refitted. {way_out}")
        return found

    def _recipe(self, name: str, variant: Variant, n: int) -> Recipe:
        retrievers = self.resolved.retrievers
        if variant == Variant.PLAIN:
            return retrievers.plain[name][n]
        ranker = self._ranker(name) if variant == Variant.RANKED else None
        return with_ranker(retrievers.with_fallback[name], ranker)[n]

    @cached_property
    def _rankers(self) -> Rankers:
        if not self.has_ranker:
            raise InputError("these results have no ranker. Run again with --ranker.")
        rankers: Rankers = self.value_of("ranker/models")
        return rankers

    def _ranker(self, name: str) -> Ranker:
        rankers = self._rankers.rankers
        if name not in rankers:
            raise InputError(
                f"{name} was not ranked; {', '.join(rankers)} were. Add it to `retrievers` under "
                "[ranker], and run again."
            )
        return rankers[name]
