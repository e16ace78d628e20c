"""Exports: a retriever, the split, TREC files, or a ranker's training table."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from assets.artifacts.base import Artifact
from assets.artifacts.data import InteractionsArtifact, SplitArtifact
from assets.artifacts.rankers import RankersArtifact
from assets.artifacts.retrieval import ModelArtifact, read_lists
from assets.dataset import SPLITTER_KEYS
from assets.recommendations import write_recommendations
from recs_core.data.interactions import Interactions
from recs_core.errors import InputError, unknown
from recs_core.experiment.in_memory import refit
from recs_core.experiment.stages.reranking import SecondStage, layout_for
from recs_core.experiment.stages.splitting import validation_split
from recs_core.rankers.ranker import Ranker, RankerSettings
from recs_core.retrieval.generators import Custom, Generator, Imported
from recs_core.retrieval.merges import Plan, parse_plan
from recs_core.serving.retriever import Retriever, generators_of
from recs_core.serving.training_table import feature_tables, training_table
from recs_core.splits import SPLITS, Random
from recs_core.splits.splitter import Split, Splitter
from recs_core.splits.time_cut import moment_name
from warehouse.advice import read_advice
from warehouse.folder import Folder, replacing
from warehouse.grids import Row
from warehouse.publications import Publication, in_fold, read_tables

Kind = TypeVar("Kind", bound=Artifact)

ADVICE = "advice"
_MARK = "recs-bench"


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

    def _plan(self, retriever: str) -> Plan:
        if retriever in self.publication.plans:
            return parse_plan(self.publication.plans[retriever])
        if retriever != ADVICE:
            raise unknown("retriever", retriever, [*self.publication.plans, ADVICE])
        return {
            n: merge.with_params(fallback=merge.fallback or cell["fallback"])
            for n, cell in self._advised.items()
            for merge in [self._plan(cell["retriever"])[n]]
        }

    @cached_property
    def _advised(self) -> dict[int, Row]:
        advice = read_advice(self.folder, self.publication.dataset)
        if not advice.cells:
            raise InputError(" ".join(["there is nothing to export.", *advice.gaps()]))
        if any(cell["retriever"] not in self.publication.plans for cell in advice.cells):
            raise InputError(
                f"the advice is to keep the baseline, {advice.about['baseline']}, which is not in "
                "the suite. Add it to `generators` and run again to export it."
            )
        return {cell["budget"]: cell for cell in advice.cells}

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
        plan = self._plan(retriever)
        if (n := budget or max(plan)) not in plan:
            raise unknown("budget", str(n), map(str, plan))
        return n

    def _files(self, retriever: str, budget: int | None) -> tuple[int, list[str]]:
        n, cells = self._budget(retriever, budget), self.publication.list_files
        retriever = self.name_at(retriever, n)
        return n, next(files for name, at, files in cells if (name, at) == (retriever, n))

    def _with_rankers(self, name: str, plan: Plan) -> tuple[Plan, dict[int, Ranker]]:
        stage = SecondStage({}, {})
        if "ranker/models" in self.publication.artifacts:
            stage = self._artifact("ranker/models", RankersArtifact).load()
        parts = {n: stage.of(self.name_at(name, n)) for n in plan}
        return {n: parts[n][0][n] for n in plan}, {n: parts[n][1][n] for n in plan}

    def retriever(
        self, name: str, benchmarked: bool, budget: int | None = None, with_ranker: bool = False
    ) -> Retriever:
        """With a `budget`, the advice for that one alone. A ranker is never fitted again."""
        plan = self._plan(name)
        if budget and name not in self.publication.plans:
            plan = {budget: plan[self._budget(name, budget)]}
        plan, rankers = self._with_rankers(name, plan) if with_ranker else (plan, {})
        return self._fitted(name, plan, rankers, benchmarked)

    def as_gated(self, name: str, n: int, with_ranker: bool, benchmarked: bool) -> Retriever:
        """For one budget. Under a ranker the gate judges a retriever with the fallback."""
        plan, rankers = {n: self._plan(name)[n]}, dict[int, Ranker]()
        if "ranker/models" in self.publication.artifacts:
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
        generators = _refittable(name, models, "Add --benchmarked.")
        return refit(name, plan, generators, self._splitter(), self._all_rows(), rankers)

    def recommendations(
        self, name: str, benchmarked: bool, budget: int | None, with_ranker: bool, to: str
    ) -> list[str]:
        n = self._budget(name, budget)
        return [write_recommendations(self.retriever(name, benchmarked, n, with_ranker), n, to)]

    def _splitter(self) -> Splitter:
        (about,) = read_tables(self.folder, self.publication.dataset)["datasets"].to_dicts()
        params, split = json.loads(about["split_params"]), self._artifact("split", SplitArtifact)
        own = {key: params.pop(key) for key in SPLITTER_KEYS | {"ties"} if key in params}
        return Splitter(SPLITS.parse(params, Random.KIND), eligible=split.eligible(), **own)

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

    def split(self, to: Path) -> list[Path]:
        """A backtest gets a folder for each fold, named after its cut."""
        parts, count = {}, len(self.publication.folds())
        for fold in range(1, count + 1):
            split = self._artifact(in_fold("split", fold), SplitArtifact)
            folder = to / moment_name(split.cut or 0) if self.publication.is_backtest else to
            parts[folder / "train.parquet"] = split, "train"
            parts[folder / "held_out.parquet"] = split, "held_out"
        for path in parts:
            if path.exists() and not _is_our_split(path):
                raise InputError(
                    f"{path} exists, and is not an earlier export. Use another folder."
                )
        for path, (split, side) in parts.items():
            part = getattr(split.load(), side)
            rows = part.to_rows().rename({"user": "user_id", "item": "item_id"})
            if part.times is not None:
                rows = rows.with_columns(pl.col("time").cast(pl.Datetime("ns", "UTC")))
            with replacing(path) as scratch:
                rows.write_parquet(scratch, metadata={_MARK: "split"})
        return list(parts)

    def trec(self, retriever: str, budget: int | None, to: Path) -> list[Path]:
        """A run and its qrels, for judged users. Scores count down: trec_eval sorts by them."""
        (n, files), split = self._files(retriever, budget), self._split
        users, items = _trec_ids(split.held_out.user_ids), _trec_ids(split.held_out.item_ids)
        plain = {"separator": " ", "include_header": False, "quote_style": "never"}
        with replacing(to / "run.trec") as scratch, scratch.open("wb") as out:
            for block, file in zip(split.blocks, files, strict=True):
                lists = read_lists(file).cut(n)
                user, slot = np.nonzero(
                    lists.filled()[: max(0, split.counts.judged_users - block.start)]
                )
                columns = {"user": users.gather(user + block.start), "Q0": "Q0"}
                columns |= {"item": items.gather(lists.items[user, slot]), "rank": slot + 1}
                columns |= {"score": n - slot, "tag": retriever.replace(" ", "_")}
                pl.DataFrame(columns).write_csv(out, **plain)  # type: ignore[call-overload]
        held = split.held_out.span(slice(0, split.counts.judged_users))
        # A grade is a whole number, and anything under 1 would not count as relevant.
        grades = np.clip(np.ceil(held.values), 1, 2**31 - 1).astype(np.int64)
        qrels = {"user": users.gather(held.users()), "zero": 0, "item": items.gather(held.items)}
        with replacing(to / "qrels.trec") as scratch:
            pl.DataFrame(qrels | {"grade": grades}).write_csv(scratch, **plain)  # type: ignore[call-overload]
        return [to / "run.trec", to / "qrels.trec"]

    def training(self, retriever: str, budget: int | None, to: Path) -> list[Path]:
        (n, files), split, plan = self._files(retriever, budget), self._split, self._plan(retriever)
        models = {name: each.load() for name, each in self._models(plan[n].sources).items()}
        tables = (
            training_table(split, block, read_lists(file).cut(n), models, plan[n].member_depth(n))
            for block, file in zip(split.blocks, files, strict=True)
        )
        return _write_training(tables, to)

    def validation_training(self, retriever: str, budget: int | None, to: Path) -> list[Path]:
        """What the ranker of a run learns from, with the features that it is given."""
        n, plan = self._budget(retriever, budget), self._plan(retriever)
        split = validation_split(self._splitter(), self._split).require()
        if "ranker/models" in self.publication.artifacts:
            plan, rankers = self._with_rankers(retriever, plan)
            layout = rankers[n].layout
        else:
            layout = layout_for(plan, RankerSettings(), split.train)
        generators = _refittable(
            retriever, self._models(layout.generators), "Use --labels held-out."
        )
        return _write_training(feature_tables(split, plan[n], n, generators, layout), to)


def _refittable(
    name: str, models: Mapping[str, ModelArtifact], advice: str
) -> dict[str, Generator]:
    if any(isinstance(model.generator, Imported) for model in models.values()):
        raise InputError(f"{name} has imported lists, which cannot be refitted. {advice}")
    return {member: model.generator for member, model in models.items()}


def _write_training(blocks: Iterator[pl.DataFrame], to: Path) -> list[Path]:
    tables, path = map(pl.DataFrame.to_arrow, blocks), to / "training.parquet"
    first = next(tables)
    with replacing(path) as scratch, pq.ParquetWriter(scratch, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    return [path]


def _is_our_split(path: Path) -> bool:
    """The user's own log may well be called train.parquet."""
    with suppress(OSError, ValueError):
        return _MARK.encode() in (pq.read_metadata(path).metadata or {})
    return False


def _trec_ids(ids: pl.Series) -> pl.Series:
    """TREC files split on whitespace, so that and `%` are percent-encoded."""
    return pl.Series([re.sub(r"[\s%]", lambda found: quote(found[0]), text) for text in ids])
