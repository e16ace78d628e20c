"""The verdicts: each merge against the generators, and each retriever against the baseline."""

import dagster as dg
import polars as pl

from assets.artifacts.data import SplitArtifact
from assets.artifacts.results import DeltasArtifact, MetricsArtifact
from assets.artifacts.retrieval import LearnedMergesArtifact, ModelArtifact
from assets.artifacts.store import code_version
from assets.dataset import Dataset
from assets.defs.candidates import load_plans
from assets.defs.io import AssetIO, key, keys, schema_of, stored
from recs_core.evaluation.pooling import pool
from recs_core.evaluation.shipping import Shipping, best_for_cold_users
from recs_core.experiment.stages import evaluating
from recs_core.experiment.stages.advising import Evaluated, advise
from warehouse.prose.grids import RECALL_LEGEND, markdown, recall_grid
from warehouse.prose.plain_text import escape_markdown


def deltas(dataset: Dataset) -> dg.AssetsDefinition:
    suite, names = dataset.suite, {name: f"models/{name}" for name in dataset.suite.generators}
    validated = ["validation", "learned_merges"] if suite.needs_validation else []

    @dg.asset(
        key=key(dataset, "deltas"),
        deps=keys(dataset, "split", "metrics", *validated, *names.values()),
        description="Each merge against its best member and the best generator, and each "
        "retriever against the baseline.",
        group_name="results",
        kinds={"scipy", "parquet"},
        code_version=code_version(__name__, advise, pool, recall_grid, settings=dataset.decision),
    )
    @stored
    def asset(io: AssetIO) -> DeltasArtifact:
        latest, tables = io.folds[0], io.input("metrics", MetricsArtifact).tables()
        models = {name: latest.input(each, ModelArtifact) for name, each in names.items()}
        fitted, plans = {n: each.generator for n, each in models.items()}, load_plans(latest, suite)
        comparison = evaluating.compare(suite, fitted, plans, tables)

        held_out, validation = Evaluated(latest.input("split", SplitArtifact).load(), tables), None
        fallbacks = [best_for_cold_users(tables, suite.fallbacks)] * len(io.folds)
        if suite.needs_validation:
            learned = [fold.input("learned_merges", LearnedMergesArtifact) for fold in io.folds]
            pooled, fallbacks = pool([e.tables() for e in learned]), [e.fallback for e in learned]
            validation = Evaluated(latest.input("validation", SplitArtifact).load(), pooled)
        shipping = Shipping(plans, fitted, fallbacks)
        evidence = advise(held_out, validation, shipping, comparison, dataset.decision)

        history_bytes = sum(array.nbytes for array in held_out.split.train.arrays().values())
        costs = shipping.costs({name: each.nbytes for name, each in models.items()}, history_bytes)
        results = comparison._asdict() | evidence._asdict() | {"costs": costs}
        io.output.put_tables({name: results[name] for name in DeltasArtifact.TABLES})
        return DeltasArtifact(
            files=io.output,
            fold_luck=comparison.luck.factor if len(io.folds) > 1 else None,
            notes=evidence.warnings,
            metadata=_shown(tables.recall, comparison) | schema_of(comparison.deltas),
        )

    return asset


def _shown(recall: pl.DataFrame, comparison: evaluating.Comparison) -> dict[str, object]:
    table = comparison.deltas
    cells = recall.join(table, ["retriever", "budget"], "left", maintain_order="left")
    grid = f"{markdown(recall_grid(cells.to_dicts()))}\n\n{escape_markdown(RECALL_LEGEND)}"
    autos = comparison.retrievers.filter(kind="auto")  # each would count its choice twice
    pay = len(table.filter(verdict_vs_best_single="pays").join(autos, "retriever", "anti"))
    return {"recall.md": grid, "merges_that_pay": pay}
