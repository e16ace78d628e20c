"""metrics → deltas, and the repeats."""

import dagster as dg
import numpy as np
import polars as pl

from assets.artifacts.base import Artifact
from assets.artifacts.data import InteractionsArtifact, SplitArtifact
from assets.artifacts.results import MetricsArtifact
from assets.artifacts.retrieval import LearnedMergesArtifact, ModelArtifact, read_lists
from assets.artifacts.storage import ArtifactFiles
from assets.artifacts.store import code_version
from assets.dataset import Dataset
from assets.defs.candidates import StoredLists, load_plans
from assets.defs.io import AssetIO, key, keys, schema_of, stored
from assets.defs.models import generator_identity
from recs_core.data.interactions import Interactions
from recs_core.evaluation.evaluator import EvaluationSums
from recs_core.evaluation.segments import Segments
from recs_core.experiment import in_memory
from recs_core.experiment.stages import evaluating
from recs_core.experiment.stages.advising import Evaluated, advise
from recs_core.numerics.arrays import Int64Array
from recs_core.numerics.parallel import distribute
from recs_core.progress import with_progress
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges import MERGES
from recs_core.splits.splitter import Split
from warehouse.grids import RECALL_LEGEND, escape_markdown, markdown, recall_grid


def metrics(dataset: Dataset) -> dg.AssetsDefinition:
    suite, names = dataset.suite, [*dataset.suite.generators, *dataset.suite.merges]

    @dg.asset(
        key=key(dataset, "metrics"),
        deps=keys(dataset, *StoredLists.inputs(suite, suite.budgets)),
        description="Every metric of every retriever and budget, with each user's hits.",
        group_name="results",
        kinds={"numba", "parquet"},
        code_version=code_version(__name__, MetricsArtifact, evaluating, settings=names),
    )
    @stored
    def asset(io: AssetIO) -> MetricsArtifact:
        lists, address = StoredLists.of(io, suite, suite.budgets), io.output.address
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
            io.output.join(result[0])
            return result[1]

        results = distribute(evaluate, lists.split.load, blocks)
        sums = map(join, with_progress("metrics, blocks of users", results, len(blocks)))
        tables = evaluating.summarize(sums, plans, list(suite.generators), segments)
        io.output.put_tables(tables._asdict())
        best = tables.recall.group_by("budget", maintain_order=True).agg(pl.max("recall"))
        metadata = {f"best_recall_at_{n}": recall for n, recall in best.iter_rows()}
        return MetricsArtifact(
            files=io.output, blocks=len(blocks), metadata=metadata | schema_of(tables.metrics)
        )

    return asset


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


def deltas(dataset: Dataset) -> dg.AssetsDefinition:
    suite, models = dataset.suite, {name: f"models/{name}" for name in dataset.suite.generators}
    validated = ["validation", "learned_merges"] if suite.needs_validation else []

    @dg.asset(
        key=key(dataset, "deltas"),
        deps=keys(dataset, "split", "metrics", *validated, *models.values()),
        description="Each merge against its best member and the best generator, and the advice.",
        group_name="results",
        kinds={"scipy", "parquet"},
        code_version=code_version(__name__, advise, recall_grid, settings=dataset.decision),
    )
    @stored
    def asset(io: AssetIO) -> Artifact:
        tables = io.input("metrics", MetricsArtifact).tables()
        fitted = {name: io.input(each, ModelArtifact).generator for name, each in models.items()}
        comparison = evaluating.compare(suite, fitted, load_plans(io, suite), tables)
        held_out, validation = Evaluated(io.input("split", SplitArtifact).load(), tables), None
        if suite.needs_validation:
            learned = io.input("learned_merges", LearnedMergesArtifact)
            validation = Evaluated(io.input("validation", SplitArtifact).load(), learned.tables())
        advice = advise(held_out, validation, dataset.decision)
        io.output.put_tables(comparison._asdict() | {"shortlist": advice.shortlist})
        table = comparison.deltas
        cells = tables.recall.join(table, ["retriever", "budget"], "left", maintain_order="left")
        recall = f"{markdown(recall_grid(cells.to_dicts()))}\n\n{escape_markdown(RECALL_LEGEND)}"
        autos = comparison.retrievers.filter(kind="auto")  # each would count its choice twice
        pay = len(table.filter(verdict_vs_best_single="pays").join(autos, "retriever", "anti"))
        metadata = {"recall.md": recall, "merges_that_pay": pay} | schema_of(table)
        return Artifact(files=io.output, notes=advice.warnings, metadata=metadata)

    return asset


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
        splitter = dataset.splitter(io.input("split", SplitArtifact).eligible())

        def repeat(rows: Interactions, number: int) -> pl.DataFrame:
            recall = in_memory.repeat(suite, splitter, rows, number).recall
            return recall.with_columns(repeat=number)

        tables = distribute(repeat, log.rows, range(1, count + 1))
        table = pl.concat(list(with_progress("repeats", tables, count)))
        table = table.select("repeat", "retriever", "budget", "recall")
        io.output.put_table("repeats", table)
        return Artifact(files=io.output, metadata={"repeats": count} | schema_of(table))

    return asset
