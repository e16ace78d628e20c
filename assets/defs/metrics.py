"""The metrics, and the repeats."""

import dagster as dg
import numpy as np
import polars as pl

from assets.artifacts.base import Artifact
from assets.artifacts.data import InteractionsArtifact, SplitArtifact
from assets.artifacts.results import MetricsArtifact
from assets.artifacts.retrieval import read_lists
from assets.artifacts.storage import ArtifactFiles
from assets.artifacts.store import code_version
from assets.dataset import Dataset
from assets.defs.candidates import StoredLists
from assets.defs.folds import by_fold
from assets.defs.io import AssetIO, FoldInputs, key, keys, schema_of, stored
from assets.defs.models import generator_identity
from recs_core.data.interactions import Interactions
from recs_core.evaluation.evaluator import EvaluationSums
from recs_core.evaluation.pooling import pool
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tables import MetricTables
from recs_core.experiment import in_memory
from recs_core.experiment.stages import evaluating
from recs_core.numerics.arrays import Int64Array
from recs_core.numerics.parallel import distribute
from recs_core.progress import with_progress
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges import MERGES
from recs_core.splits.splitter import Split
from warehouse.prose.grids import usual_budget


def metrics(dataset: Dataset) -> dg.AssetsDefinition:
    suite, names = dataset.suite, [*dataset.suite.generators, *dataset.suite.merges]

    @dg.asset(
        key=key(dataset, "metrics"),
        deps=keys(dataset, *StoredLists.inputs(suite, suite.budgets)),
        description="Every metric of every retriever and budget, with each user's hits.",
        group_name="results",
        kinds={"numba", "parquet"},
        code_version=code_version(__name__, MetricsArtifact, evaluating, pool, settings=names),
    )
    @stored
    @by_fold(pool=_pooled)
    def asset(fold: FoldInputs, output: ArtifactFiles) -> MetricsArtifact:
        lists, address = StoredLists.of(fold, suite, suite.budgets), output.address
        plans, blocks, segments = lists.plans, lists.blocks, Segments.of(lists.split.load())

        def evaluate(split: Split, block: int) -> tuple[ArtifactFiles, EvaluationSums]:
            histories, held_out = split.block(split.blocks[block])
            rankings = lists.load_rankings(block, split.train, histories)

            def candidates(name: str, n: int) -> CandidateLists:
                is_generator = name in rankings.names
                return (
                    rankings.lists(name) if is_generator else read_lists(lists.path(name, n, block))
                )

            sums, hits = evaluating.evaluate(
                plans, rankings, held_out, split.item_filter, segments, candidates
            )
            part = ArtifactFiles(address)
            part.put_table(f"hits{block}", _user_hits(hits, names, suite.budgets, held_out))
            return part, sums

        def join(result: tuple[ArtifactFiles, EvaluationSums]) -> EvaluationSums:
            output.join(result[0])
            return result[1]

        results = distribute(evaluate, lists.split.load, blocks)
        sums = map(join, with_progress("metrics, blocks of users", results, len(blocks)))
        tables = evaluating.summarize(sums, plans, list(suite.generators), segments)
        return _put(tables, output, len(blocks))

    return asset


def _pooled(io: AssetIO, folds: list[Artifact]) -> MetricsArtifact:
    return _put(pool([MetricsArtifact(**dict(each)).tables() for each in folds]), io.output, 0)


def _put(tables: MetricTables, output: ArtifactFiles, blocks: int) -> MetricsArtifact:
    output.put_tables(tables._asdict())
    best = tables.recall.group_by("budget", maintain_order=True).agg(pl.max("recall"))
    metadata = {f"best_recall_at_{n}": recall for n, recall in best.iter_rows()}
    n = usual_budget(best["budget"])
    alone = tables.recall.filter(budget=n).join(tables.attribution, "retriever", "anti")
    metadata |= {f"{name} recall at N = {n}": r for name, r in alone["retriever", "recall"].rows()}
    return MetricsArtifact(
        files=output, blocks=blocks, metadata=metadata | schema_of(tables.metrics)
    )


def _user_hits(
    hits: Int64Array, names: list[str], budgets: tuple[int, ...], held: Interactions
) -> pl.DataFrame:
    retriever, budget, user = np.indices(hits.shape).reshape(3, -1)
    return pl.DataFrame(
        {
            "retriever": pl.Series(names).cast(pl.Enum(names)).gather(retriever),
            "budget": np.array(budgets, np.int32)[budget],
            "user_id": held.user_ids.cast(pl.Enum(held.user_ids)).gather(user),
            "hits": hits.ravel().astype(np.int32),
            "held_out": held.lengths[user].astype(np.int32),
        }
    )


def repeats(dataset: Dataset) -> dg.AssetsDefinition:
    suite, count = dataset.refittable, dataset.repeats
    generators = [[name, generator_identity(each)] for name, each in suite.generators.items()]
    merges = [MERGES.dump(merge) for merge in suite.merges.values()]

    @dg.asset(
        key=key(dataset, "repeats"),
        deps=keys(dataset, "interactions", "split"),
        description="The benchmark again under other seeds and tie orders, for each cell's spread.",
        group_name="results",
        kinds={"numba", "parquet"},
        code_version=code_version(
            __name__, in_memory, settings=[count, generators, merges, suite.budgets]
        ),
    )
    @stored
    def asset(io: AssetIO) -> Artifact:
        log = io.input("interactions", InteractionsArtifact)
        splitter = dataset.splitter(io.folds[0].input("split", SplitArtifact).eligible())

        def repeat(rows: Interactions, number: int) -> pl.DataFrame:
            return in_memory.repeat(suite, splitter, rows, number).with_columns(repeat=number)

        tables = distribute(repeat, log.rows, range(1, count + 1))
        table = pl.concat(list(with_progress("repeats", tables, count)))
        table = table.select("repeat", "retriever", "budget", "recall")
        io.output.put_table("repeats", table)
        return Artifact(files=io.output, metadata={"repeats": count} | schema_of(table))

    return asset
