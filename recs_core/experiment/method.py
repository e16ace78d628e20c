"""Every stage of an experiment, declared once. The assets and `benchmark()` both run these."""

from collections.abc import Iterator
from typing import Any

from recs_core.decision.record import Case
from recs_core.decision.sufficiency import NO_ADVICE
from recs_core.experiment.description import Experiment
from recs_core.experiment.first_stage import FirstStage
from recs_core.experiment.stage import Inputs, Stage
from recs_core.experiment.stages.comparing import Compare, SecondStage
from recs_core.experiment.stages.loading import Load, Titles
from recs_core.experiment.stages.repeating import Repeat
from recs_core.experiment.stages.reranking import FitRankers, PickForRanking, Rerank
from recs_core.experiment.stages.splitting import Divide
from recs_core.experiment.stages.top_tables import TabulateTopLists
from recs_core.experiment.stages.weighing import Weigh
from recs_core.rankers.ranker import RankerSettings
from recs_core.retriever import timing
from recs_core.retriever.recipe import Plan, Variant, generators_of, with_ranker


class Method:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        suite, decision, sources = experiment.suite, experiment.decision, experiment.sources
        self.rows = Load(
            "interactions",
            sources.log,
            sources.test,
            sources.items,
            sources.users,
            experiment.reading,
            experiment.erased,
        )
        self.split = Divide(
            "split",
            self.rows,
            experiment.splitter,
            sources.eligible,
            experiment.has_time_column,
            experiment.has_times,
            experiment.rules.block,
        )
        self.first = first = FirstStage(suite, self.split, experiment.rules.judged, self.rows)
        self.second = self._second_stage(suite.ranker) if suite.ranker else None
        judged = (self.split, first.resolved, first.models, first.metrics, self.second)
        self.compared = Compare(
            "deltas", *judged, suite, decision.baseline, decision.margin, experiment.served_budget
        )
        self.options = Weigh("options", *judged, decision.metric)
        self.top_tables = None
        if self.second:
            self.top_tables = TabulateTopLists(
                "ranker/deltas", self.second, self.compared, decision.baseline
            )
        has_attributes = bool(sources.items or experiment.reading.item_columns)
        self.titles = Titles(
            "titles", self.rows, sources.log, sources.titles, has_attributes, experiment.reading
        )
        self.repeats = None
        if experiment.repeats:
            self.repeats = Repeat(
                "repeats",
                self.rows,
                self.split,
                suite.refittable,
                experiment.rules.judged,
                experiment.repeats,
            )

    def stages(self) -> list[Stage[Any]]:
        """Each comes after its inputs."""
        second: list[Stage[Any]] = []
        if self.second:
            second = [*self.second.rankers.inputs(), self.second.rankers, self.second.lists]
        last = [self.compared, self.options, self.top_tables, self.titles, self.repeats]
        stages = [self.rows, *self.first.stages(), *second, *filter(None, last)]
        return list({stage.name: stage for stage in stages}.values())

    def _second_stage(self, settings: RankerSettings) -> SecondStage:
        experiment, first, suite = self.experiment, self.first, self.experiment.suite
        assert first.past
        always = {
            experiment.decision.baseline,
            *settings.retrievers,
            *experiment.in_service,
        }
        picked = PickForRanking(
            "ranker/retrievers",
            first.resolved,
            generators=tuple(suite.generators),
            fixed_merges=tuple(name for name, merge in suite.merges.items() if not merge.learns),
            unlisted=suite.unlisted,
            always=tuple(sorted(always)),
            margin=experiment.decision.margin,
        )
        rankers = FitRankers(
            "ranker/models",
            picked,
            first.resolved,
            first.past,
            settings.learner(),
            settings.features,
            settings.horizons,
            settings.top,
        )
        lists = Rerank(
            "ranker/lists",
            self.split,
            first.resolved,
            rankers,
            first.models,
            first.rankings,
            first.rules,
            settings.top,
        )
        return SecondStage(self.split, rankers, lists, settings.top)

    def case(self, inputs: Inputs) -> Case:
        """What the advice is decided from."""
        suite = self.experiment.suite
        compared = inputs[self.compared].tables["comparisons"]
        comparisons = compared.filter(variant=suite.advised_variant)
        refusals = (note for note in inputs.notes(self.compared) if note.code == NO_ADVICE)
        ruled_out = {n for note in refusals for n in note.budgets}
        budgets = [n for n in suite.budgets if n not in ruled_out]
        return Case(
            self.experiment.decision, comparisons, inputs[self.options], budgets, suite.advice_basis
        )

    def plans(self, inputs: Inputs, variant: Variant) -> dict[str, Plan]:
        """The latest fold's retrievers. Of those that are not listed, only a ranked one."""
        retrievers = inputs[self.first.resolved].retrievers
        if variant == Variant.RANKED and self.second:
            rankers = inputs[self.second.rankers].rankers
            return {
                name: with_ranker(retrievers.with_fallback[name], each)
                for name, each in rankers.items()
            }
        plans = retrievers.plain if variant == Variant.PLAIN else retrievers.with_fallback
        return {
            name: plan for name, plan in plans.items() if name not in self.experiment.suite.unlisted
        }

    def latencies(
        self, inputs: Inputs, variant: Variant
    ) -> Iterator[tuple[str, int, timing.Latency]]:
        """Measured now, on this machine."""
        plans = self.plans(inputs, variant)
        needed = generators_of(recipe for plan in plans.values() for recipe in plan.values())
        models = {name: inputs[self.first.models[name]].model.load() for name in needed}
        rules = inputs[self.first.rules].fitted if self.first.rules else {}
        return timing.latencies(inputs[self.split].load(), models, plans, rules)
