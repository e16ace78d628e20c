"""The second stage: ranker/retrievers → ranker/models → ranker/lists → ranker/deltas."""

from collections.abc import Mapping, Sequence

import dagster as dg
import numpy as np
import polars as pl

from assets.artifacts.base import Artifact
from assets.artifacts.code import digest
from assets.artifacts.rankers import ContendersArtifact, RankersArtifact, TopListsArtifact
from assets.artifacts.retrieval import LearnedMergesArtifact, ModelArtifact, TuningArtifact
from assets.artifacts.storage import ArtifactFiles
from assets.artifacts.store import code_version
from assets.dataset import Dataset
from assets.defs.candidates import StoredLists, load_plans
from assets.defs.folds import by_fold
from assets.defs.io import AssetIO, FoldInputs, key, keys, schema_of, stored
from assets.defs.tuning import load_horizons
from recs_core.data.interactions import Interactions
from recs_core.evaluation.pooling import pool
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.shipping import Shipping
from recs_core.evaluation.top_lists import BothStages, top_list_rows
from recs_core.experiment.stages import judging_top, reranking
from recs_core.experiment.suite import Suite
from recs_core.numerics.parallel import distribute
from recs_core.progress import with_progress
from recs_core.rankers.ranker import RankerSettings, Reranker
from recs_core.retrieval.generators import Model
from recs_core.retrieval.merges import Plan
from recs_core.splits.splitter import Split

TABLES = (*judging_top.RankedTables._fields, "costs")


def ranker_assets(dataset: Dataset) -> list[dg.AssetsDefinition]:
    if not (settings := dataset.suite.ranker):
        return []
    return [
        retrievers(dataset),
        models(dataset, settings),
        lists(dataset, settings),
        deltas(dataset),
    ]


def _tunings(suite: Suite) -> list[str]:
    return ["learned_merges", *(f"tuning/{name}" for name in suite.validated)]


def _shipping(suite: Suite, folds: Sequence[FoldInputs]) -> Shipping:
    """For an asset that has `_tunings`."""
    tuned = {g: folds[0].input(f"tuning/{g}", TuningArtifact).generator for g in suite.validated}
    fallbacks = [fold.input("learned_merges", LearnedMergesArtifact).fallback for fold in folds]
    return Shipping(load_plans(folds[0], suite), {**suite.generators, **tuned}, fallbacks)


def retrievers(dataset: Dataset) -> dg.AssetsDefinition:
    suite, decision = dataset.suite, dataset.decision
    assert suite.ranker

    @dg.asset(
        key=key(dataset, "ranker/retrievers"),
        deps=keys(dataset, *_tunings(suite)),
        description="Which retrievers are ranked: the baseline, and the leaders on validation.",
        group_name="results",
        code_version=code_version(
            __name__, reranking, settings=[suite.ranker.retrievers, decision]
        ),
    )
    @stored
    def asset(io: AssetIO) -> ContendersArtifact:
        tables = pool([f.input("learned_merges", LearnedMergesArtifact).tables() for f in io.folds])
        names = reranking.contenders(suite, tables, _shipping(suite, io.folds), decision)
        return ContendersArtifact(
            files=io.output, names=names, content_version=digest(names), metadata={"names": names}
        )

    return asset


def models(dataset: Dataset, settings: RankerSettings) -> dg.AssetsDefinition:
    suite, baseline = dataset.suite, dataset.decision.baseline
    identity = [settings.model_dump(exclude={"retrievers"}), settings.own_code(), baseline]

    @dg.asset(
        key=key(dataset, "ranker/models"),
        deps=keys(dataset, "ranker/retrievers", "validation", *_tunings(suite)),
        description="A ranker for each of those, fitted on its candidates for the validation rows.",
        group_name="results",
        kinds={"python" if settings.source else "lightgbm"},
        code_version=code_version(
            *(__name__, RankersArtifact, reranking),
            settings=[identity, settings.learner().libraries()],
        ),
    )
    @stored
    @by_fold(fan_out=not settings.source)
    def asset(fold: FoldInputs, output: ArtifactFiles) -> RankersArtifact:
        shipping = _shipping(suite, [fold])
        names = fold.input("ranker/retrievers", ContendersArtifact).names
        plans = reranking.as_shipped(shipping, names, baseline)
        horizons = load_horizons(dataset, fold)
        crossed = fold.input("learned_merges", LearnedMergesArtifact).crossed
        stage, validation = reranking.fit_rankers(
            settings, plans, shipping.generators, horizons, crossed
        )
        output.put_table("validation", validation)
        for at, ranker in enumerate(stage.rankers.values()):
            output.put_arrays(f"ranker{at}", ranker.arrays)
        return RankersArtifact(
            files=output,
            plans=plans,
            rankers={name: ranker.describe() for name, ranker in stage.rankers.items()},
            own_code=settings.own_code(),
            metadata={"features": {name: r.layout.names for name, r in stage.rankers.items()}},
        )

    return asset


def model_inputs(suite: Suite) -> list[str]:
    return ["ranker/models", *(f"models/{name}" for name in suite.validated)]


def load_stage(fold: FoldInputs) -> tuple[reranking.SecondStage, dict[str, Model]]:
    """For an asset that has `model_inputs`."""
    stage = fold.input("ranker/models", RankersArtifact).load()
    needed = {name for ranker in stage.rankers.values() for name in ranker.layout.generators}
    return stage, {name: fold.input(f"models/{name}", ModelArtifact).load() for name in needed}


def lists(dataset: Dataset, settings: RankerSettings) -> dg.AssetsDefinition:
    suite = dataset.suite

    @dg.asset(
        key=key(dataset, "ranker/lists"),
        deps=keys(dataset, *StoredLists.inputs(suite, ()), *model_inputs(suite)),
        description=f"Each user's top {settings.top} after the ranker, at every budget.",
        group_name="results",
        kinds={"numba", "parquet"},
        code_version=code_version(__name__, reranking),
    )
    @stored
    @by_fold()
    def asset(fold: FoldInputs, output: ArtifactFiles) -> TopListsArtifact:
        first, address = StoredLists.of(fold, suite, ()), output.address
        plans = fold.input("ranker/models", RankersArtifact).plans
        segments = Segments.of(first.split.load())

        def load() -> tuple[Split, dict[str, Reranker]]:
            return (split := first.split.load()), reranking.rerankers(*load_stage(fold), split)

        def rerank(
            loaded: tuple[Split, dict[str, Reranker]], block: int
        ) -> tuple[ArtifactFiles, pl.DataFrame]:
            (split, ready), part = loaded, ArtifactFiles(address)
            histories, held_out = split.block(split.blocks[block])
            rankings = first.load_rankings(block, split.train, histories)
            both = reranking.rerank(plans, ready, rankings, settings.top)
            part.put_table(f"top{block}", _as_rows(plans, both, histories))
            return part, top_list_rows(histories, held_out, segments, both)

        rows, parts = [], distribute(rerank, load, first.blocks)
        for part, own in with_progress("ranker/lists, blocks of users", parts, len(first.blocks)):
            output.join(part)
            rows.append(own)
        output.put_table("held_out", pl.concat(rows))
        return TopListsArtifact(files=output, blocks=len(rows))

    return asset


def _as_rows(
    plans: Mapping[str, Plan], both: Sequence[Sequence[BothStages]], histories: Interactions
) -> pl.DataFrame:
    parts = []
    for (name, plan), by_budget in zip(plans.items(), both, strict=True):
        for n, (_, top) in zip(plan, by_budget, strict=True):
            users, slots = np.nonzero(top.filled())
            columns = {
                "user_id": histories.user_ids.gather(users),
                "rank": slots + 1,
                "item_id": histories.item_ids.gather(top.items[users, slots]),
                "score": top.scores[users, slots],
            }
            parts.append(pl.DataFrame(columns).with_columns(retriever=pl.lit(name), budget=n))
    return pl.concat(parts)


def deltas(dataset: Dataset) -> dg.AssetsDefinition:
    suite = dataset.suite

    @dg.asset(
        key=key(dataset, "ranker/deltas"),
        deps=keys(dataset, "ranker/lists", "deltas", *model_inputs(suite), *_tunings(suite)),
        description="The top lists' metrics, and whether a better first stage still shows in them.",
        group_name="results",
        kinds={"scipy", "parquet"},
        code_version=code_version(__name__, judging_top, settings=dataset.decision),
    )
    @stored
    def asset(io: AssetIO) -> Artifact:
        stages = [fold.input("ranker/models", RankersArtifact).load() for fold in io.folds]
        folds = [
            judging_top.RankedFold(
                stage.rankers,
                fold.table("ranker/models", "validation"),
                fold.table("ranker/lists", "held_out"),
            )
            for stage, fold in zip(stages, io.folds, strict=True)
        ]
        shortlist, shipping = io.table("deltas", "shortlist"), _shipping(suite, io.folds)
        tables = judging_top.judge(suite, folds, shipping, shortlist, dataset.decision)
        sizes = {g: io.folds[0].input(f"models/{g}", ModelArtifact).nbytes for g in suite.validated}
        costs = judging_top.with_ranker_sizes(io.table("deltas", "costs"), stages[0], sizes)
        io.output.put_tables(tables._asdict() | {"costs": costs})
        notes = judging_top.notes(folds)
        return Artifact(files=io.output, notes=notes, metadata=schema_of(tables.ranked_deltas))

    return asset
