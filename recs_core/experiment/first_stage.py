"""The stages from a split to its metrics, in the order in which they follow each other."""

from typing import Any

from recs_core.data.rules import Rules
from recs_core.experiment.stage import Blocks, Inputs, Stage
from recs_core.experiment.stages.evaluating import Evaluate, Measure
from recs_core.experiment.stages.fitting import RANKING, Fit, Fitted, Import, Rank
from recs_core.experiment.stages.learning import LearnMerges
from recs_core.experiment.stages.loading import Load
from recs_core.experiment.stages.merging import Combine
from recs_core.experiment.stages.obeying import CostRules, Obey, PrepareRules, lists_name
from recs_core.experiment.stages.resolving import Resolve
from recs_core.experiment.stages.splitting import Divide, Validate
from recs_core.experiment.stages.tuning import Past, Tune
from recs_core.experiment.suite import Suite
from recs_core.reading.sources import Location
from recs_core.retrieval.generators.imported import Imported
from recs_core.retriever.recipe import Variant, longest_budget, longest_budgets, plan_of


class FirstStage:
    def __init__(
        self, suite: Suite, split: Divide, rules: Rules | None, rows: Load | None = None
    ) -> None:
        self._rows = rows
        """Imported lists are read as its log is."""
        self.suite = suite
        self.split = split
        self.past = self._past() if suite.needs_validation else None
        self.learned = None
        if self.past:
            merges = suite.learning_merges
            self.learned = LearnMerges(
                "learned_merges", self.past, merges, suite.budgets, self._horizons
            )
        self.models = {name: self._model(name) for name in suite.generators}
        self.resolved = Resolve(
            "retrievers",
            split,
            merges=suite.retrievers,
            unlisted=suite.unlisted,
            budgets=suite.budgets,
            fallbacks={name: suite.generators[name] for name in suite.fallbacks},
            horizons=self._horizons,
            imported={name: self.models[name] for name in suite.imported},
            past=self.past,
            learned=self.learned,
        )
        self.rankings: dict[str, Stage[Blocks]] = {
            name: Rank(f"rankings/{name}", split, name, model, suite.depth(name))
            for name, model in self.models.items()
        }
        self.candidates = {} if rules else {n: self._candidates(n) for n in suite.budgets}
        self.rules = self.obeying = self.rule_costs = None
        if rules:
            self.rules = PrepareRules("rules/items", split, rules)
            self.obeying = Obey("rules/candidates", split, self.rules, self.resolved, self.models)
            self.rule_costs = CostRules(
                "rules/costs", split, self.rules, self.resolved, self.obeying
            )
        self.evaluation = Evaluate(
            "evaluation",
            split,
            self.resolved,
            self.rankings,
            self.candidates,
            self.obeying,
            suite.unlisted,
        )
        self.metrics = Measure("metrics", self.evaluation)

    def stages(self) -> list[Stage[Any]]:
        """Each comes after its inputs."""
        tuning = [self.past.validation, *self.past.tunings.values()] if self.past else []
        lists = [
            *self.models.values(),
            *self.rankings.values(),
            self.resolved,
            *self.candidates.values(),
            *filter(None, [self.rules, self.obeying, self.rule_costs]),
        ]
        return [
            self.split,
            *tuning,
            *filter(None, [self.learned]),
            *lists,
            self.evaluation,
            self.metrics,
        ]

    def lists_of(self, fold: Inputs, retriever: str, n: int) -> tuple[Stage[Blocks], str]:
        """The stage whose lists start with a retriever's candidates, and their name there."""
        retrievers = fold[self.resolved].retrievers
        longest = longest_budget(retrievers.plain[retriever], n)
        if self.obeying:
            return self.obeying, lists_name(retrievers, retriever, Variant.PLAIN, longest)
        if retriever in self.rankings:
            return self.rankings[retriever], RANKING
        return self.candidates[longest], retriever

    @property
    def _horizons(self) -> int:
        return self.suite.horizons if self.split.splitter.rule.period else 1

    def _past(self) -> Past:
        suite, splitter = self.suite, self.split.splitter
        has_order = self.split.has_time_column or splitter.ties == "row"
        is_in_order = has_order and splitter.rule.BY_TIME
        validation = Validate("validation", self.split, is_in_order, self._horizons)
        tunings = {
            name: Tune(
                f"tuning/{name}",
                validation,
                name,
                suite.generators[name],
                suite.budgets[-1],
                suite.depth(name),
            )
            for name in suite.validated
        }
        return Past(validation, tunings)

    def _model(self, name: str) -> Stage[Fitted]:
        generator = self.suite.generators[name]
        if isinstance(generator, Imported):
            files = Location(generator.path_at("*"))
            assert self._rows
            judging = (self.suite.budgets, self._rows.settings.timezone, self._rows.erased)
            return Import(f"models/{name}", self.split, name, generator, files, *judging)
        tuning = self.past.tunings[name] if self.past and generator.tune else None
        return Fit(f"models/{name}", self.split, name, generator, tuning)

    def _candidates(self, n: int) -> Stage[Blocks]:
        retrievers, budgets = self.suite.retrievers, self.suite.budgets
        learning = tuple(name for name, merge in retrievers.items() if merge.learns)
        plans = {
            name: plan_of(dict.fromkeys(budgets, retrievers[name]))
            for name in retrievers
            if name not in learning
        }
        fixed = {name: plan[n] for name, plan in plans.items() if n in longest_budgets(plan)}
        resolved = self.resolved if learning else None
        return Combine(f"candidates/n{n}", self.split, self.rankings, n, fixed, learning, resolved)
