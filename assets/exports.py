"""A published retriever, as it was benchmarked or refitted on all rows, and its lists."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import polars as pl

from assets.artifacts.base import Artifact
from assets.artifacts.data import InteractionsArtifact, SplitArtifact
from assets.artifacts.rankers import RankersArtifact
from assets.artifacts.retrieval import ModelArtifact
from assets.dataset import SPLITTER_KEYS
from assets.recommendations import write_recommendations
from recs_core.data.interactions import Interactions
from recs_core.errors import InputError, unknown
from recs_core.experiment.in_memory import refit
from recs_core.experiment.stages.reranking import SecondStage
from recs_core.rankers.ranker import Ranker
from recs_core.retrieval.generators import Custom, Generator, Imported
from recs_core.retrieval.merges import Plan, parse_plan
from recs_core.retriever.fitted import Retriever, generators_of
from recs_core.splits import SPLITS, Random, default_kind
from recs_core.splits.leave_one_out import LeaveOneOut
from recs_core.splits.splitter import Split, Splitter
from warehouse.prose.advice import Advice, read_advice
from warehouse.prose.grids import Row
from warehouse.storage.folder import Folder
from warehouse.storage.publications import Publication, read_tables

Kind = TypeVar("Kind", bound=Artifact)

ADVICE = "advice"


@dataclass(frozen=True)
class Exporter:
    folder: Folder
    publication: Publication

    def _artifact(self, name: str, kind: type[Kind]) -> Kind:
        if artifact := kind.find(self.publication.artifacts[name]):
            return artifact
        dataset = self.publication.dataset
        raise InputError(
            f"{dataset}/{name} is lost. `recs-bench run --dataset {dataset}` mends it."
        )

    @cached_property
    def _split(self) -> Split:
        return self._artifact("split", SplitArtifact).load()

    def _plan(self, retriever: str, budget: int | None = None) -> Plan:
        """With a `budget`, the advice for that one alone."""
        if retriever in self.publication.plans:
            return parse_plan(self.publication.plans[retriever])
        if retriever != ADVICE:
            raise unknown("retriever", retriever, [*self.publication.plans, ADVICE])
        plan = {}
        for n in [self._budget(ADVICE, budget)] if budget else self._advised:
            cell = self._advised[n]
            if cell["retriever"] not in self.publication.plans:
                raise InputError(
                    f"the advice at N = {n} is to keep the baseline, {cell['retriever']}, which is "
                    "not in the suite. Add it to `generators` and run again to export it."
                )
            merge = self._plan(cell["retriever"])[n]
            plan[n] = merge.with_params(fallback=merge.fallback or cell["fallback"])
        return plan

    @cached_property
    def advice(self) -> Advice:
        return read_advice(self.folder, self.publication.dataset)

    @cached_property
    def _advised(self) -> dict[int, Row]:
        if not self.advice.cells:
            raise InputError(" ".join(["there is nothing to export.", *self.advice.gaps()]))
        return {cell["budget"]: cell for cell in self.advice.cells}

    @property
    def has_ranker(self) -> bool:
        return "ranker/models" in self.publication.artifacts

    def name_at(self, retriever: str, n: int) -> str:
        """The retriever's own name, also if it was asked for as the advice."""
        return retriever if retriever in self.publication.plans else self._advised[n]["retriever"]

    def _models(self, names: Iterable[str]) -> dict[str, ModelArtifact]:
        models = {name: self._artifact(f"models/{name}", ModelArtifact) for name in names}
        for name, model in models.items():
            is_own = isinstance(model.generator, Custom) and not model.generator.is_adapter
            if is_own and model.generator.own_code() != model.own_code:
                raise InputError(f"the code of {name} changed after it was benchmarked. Run again.")
        return models

    def _budget(self, retriever: str, budget: int | None) -> int:
        is_advice = retriever == ADVICE and retriever not in self.publication.plans
        budgets = list(self._advised if is_advice else self._plan(retriever))
        if (n := budget or max(budgets)) not in budgets:
            raise unknown("budget", str(n), map(str, budgets))
        return n

    def _with_rankers(self, name: str, plan: Plan) -> tuple[Plan, dict[int, Ranker]]:
        stage = SecondStage({}, {})
        if self.has_ranker:
            stage = self._artifact("ranker/models", RankersArtifact).load()
        parts = {n: stage.of(self.name_at(name, n)) for n in plan}
        return {n: parts[n][0][n] for n in plan}, {n: parts[n][1][n] for n in plan}

    def retriever(
        self, name: str, benchmarked: bool, budget: int | None = None, with_ranker: bool = False
    ) -> Retriever:
        """With a `budget`, the advice for that one alone. A ranker is never fitted again."""
        plan = self._plan(name, budget)
        plan, rankers = self._with_rankers(name, plan) if with_ranker else (plan, {})
        return self._fitted(name, plan, rankers, benchmarked)

    def as_gated(self, name: str, n: int, with_ranker: bool, benchmarked: bool) -> Retriever:
        """For one budget. Under a ranker the gate judges a retriever with the fallback."""
        plan, rankers = {n: self._plan(name, n)[n]}, dict[int, Ranker]()
        if self.has_ranker:
            plan, rankers = self._with_rankers(name, plan)
        return self._fitted(
            self.name_at(name, n), plan, rankers if with_ranker else {}, benchmarked
        )

    def _fitted(
        self, name: str, plan: Plan, rankers: dict[int, Ranker], benchmarked: bool
    ) -> Retriever:
        models = self._models(generators_of(plan, rankers))
        if benchmarked:
            loaded, split = {member: model.load() for member, model in models.items()}, self._split
            return Retriever(name, plan, loaded, split.train, split.item_filter, rankers)
        generators = require_refittable(name, models, "Add --benchmarked.")
        splitter = self._splitter()
        if self._about["split"] == "given" and isinstance(splitter.rule, LeaveOneOut):
            splitter = replace(splitter, rule=Random())  # the run capped no user's train rows
        return refit(name, plan, generators, splitter, self._all_rows(), rankers)

    def recommendations(
        self, name: str, benchmarked: bool, budget: int | None, with_ranker: bool, to: str
    ) -> list[str]:
        n = self._budget(name, budget)
        return [write_recommendations(self.retriever(name, benchmarked, n, with_ranker), n, to)]

    @cached_property
    def _about(self) -> Row:
        return read_tables(self.folder, self.publication.dataset)["datasets"].row(0, named=True)

    def _splitter(self) -> Splitter:
        """Beside a held-out file, the run had the usual rule for its log."""
        params, split = (
            json.loads(self._about["split_params"]),
            self._artifact("split", SplitArtifact),
        )
        own = {key: params.pop(key) for key in SPLITTER_KEYS | {"ties"} if key in params}
        usual = default_kind(split.cut is not None, own.get("ties", "item"))
        return Splitter(SPLITS.parse(params, usual), eligible=split.eligible(), **own)

    def _all_rows(self) -> Interactions:
        stored = self._artifact("interactions", InteractionsArtifact)
        rows, test = stored.rows(), stored.test_rows()
        if test is None:
            return rows
        both = pl.concat(
            [replace(each, details=None).to_rows() for each in (rows, test)], how="diagonal"
        )
        if "time" in both.columns:  # held-out rows without a time come last
            last = pl.col("time").fill_null(pl.max("time") + 1)
            both = both.drop("time") if rows.times is None else both.with_columns(last)
        joined = Interactions.from_rows(both, rows.binary, "row")  # each part is in order
        return replace(joined, attributes=rows.attributes)


def require_refittable(
    name: str, models: Mapping[str, ModelArtifact], advice: str
) -> dict[str, Generator]:
    if any(isinstance(model.generator, Imported) for model in models.values()):
        raise InputError(f"{name} has imported lists, which cannot be refitted. {advice}")
    return {member: model.generator for member, model in models.items()}
