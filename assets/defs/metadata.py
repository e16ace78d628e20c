"""What each stage's value shows on its asset's page, and on the terminal while a run goes on."""

from dataclasses import asdict
from functools import singledispatch
from typing import Any

import polars as pl

from assets.artifacts.base import Artifact
from assets.artifacts.values import value_of
from assets.dataset import Dataset
from recs_core.comparison.verdicts import PAYS
from recs_core.comparison.views import CELL
from recs_core.data.segment_names import GUESTS, JUDGED
from recs_core.experiment.stage import BlockStage, Stage
from recs_core.experiment.stages.comparing import Compared
from recs_core.experiment.stages.evaluating import Measured
from recs_core.experiment.stages.fitting import Fitted
from recs_core.experiment.stages.learning import LearnedMerges
from recs_core.experiment.stages.loading import Load, Loaded
from recs_core.experiment.stages.reranking import Rankers
from recs_core.experiment.stages.resolving import Resolved
from recs_core.experiment.stages.splitting import Fold
from recs_core.experiment.stages.tuning import Tuned
from recs_core.progress import log
from recs_core.reading.sources import Location
from recs_core.retrieval.generators import GENERATORS
from recs_core.retriever.recipe import Variant
from recs_core.splits.account import FOLDS
from warehouse.prose.grids import RECALL_LEGEND, markdown, recall_grid, usual_budget
from warehouse.prose.plain_text import escape_markdown


def kinds(stage: Stage[Any]) -> set[str]:
    """The icons of its asset."""
    if stage.GROUP == "data":
        return {"polars", "numpy"}
    return {"numba", "parquet" if isinstance(stage, BlockStage) else "numpy"}


def announce(dataset: Dataset, stage: Stage[Any], artifact: Artifact) -> None:
    """How a log was read and any warnings, at once, so that a misread log can be stopped."""
    if stage.GROUP != "data" or not isinstance(dataset.experiment.sources.log, Location):
        return
    lines = [note.text for note in artifact.notes if note.code == FOLDS]
    if isinstance(stage, Load):
        loaded = value_of(artifact)
        lines = [loaded.columns, loaded.found]
    for line in lines:
        log.info("%s: %s", dataset.name, line)
    for note in (note for note in artifact.notes if note.warns):
        log.warning("%s: %s", dataset.name, note)


@singledispatch
def describe(value: object) -> dict[str, Any]:
    return {}


@describe.register
def _table(table: pl.DataFrame) -> dict[str, Any]:
    return {"rows": len(table)} | _schema_of(table)


@describe.register
def _loaded(loaded: Loaded) -> dict[str, Any]:
    rows = loaded.rows.load()
    return {
        **{"columns": loaded.columns, "found": loaded.found, "fingerprint": loaded.fingerprint},
        **{"rows_read": loaded.rows_read, "rows_dropped": sum(loaded.dropped.values())},
        **{"users": rows.n_users, "items": rows.n_items},
        **_schema_of(rows.span(slice(1)).to_rows()),
    }


@describe.register
def _fold(fold: Fold) -> dict[str, Any]:
    return asdict(fold.counts) | {"items": fold.load().train.n_items}


@describe.register
def _tuned(tuned: Tuned) -> dict[str, Any]:
    chosen = GENERATORS.dump(tuned.generator)
    return {"trials": len(tuned.trials), "chosen": chosen} | _schema_of(tuned.trials)


@describe.register
def _learned(learned: LearnedMerges) -> dict[str, Any]:
    return _schema_of(learned.selection)


@describe.register
def _resolved(resolved: Resolved) -> dict[str, Any]:
    return {"fallback": resolved.fallback, "choices": resolved.choices.to_dicts() or None}


@describe.register
def _fitted(fitted: Fitted) -> dict[str, Any]:
    return {
        "settings": GENERATORS.dump(fitted.generator),
        "megabytes": round(fitted.cost.nbytes / 1e6, 2),
    }


@describe.register
def _measured(measured: Measured) -> dict[str, Any]:
    recall = measured.tables.recall
    best = recall.group_by("budget", maintain_order=True).agg(pl.max("recall"))
    n = usual_budget(best["budget"])
    generators = recall.filter(budget=n).join(measured.tables.attribution, "retriever", "anti")
    whom = _whom(measured.tables.segments["segment"])
    return {
        **{f"Best recall at N = {own}, {whom}": value for own, value in best.iter_rows()},
        **{
            f"{name} recall at N = {n}, {whom}": value
            for name, value in generators["retriever", "recall"].rows()
        },
        **_schema_of(measured.tables.metrics),
    }


@describe.register
def _compared(compared: Compared) -> dict[str, Any]:
    comparisons, deltas, retrievers = (
        compared.tables[name] for name in ("comparisons", "deltas", "retrievers")
    )
    own = comparisons.filter(
        pl.col("retriever") == pl.col("other"),
        variant=Variant.PLAIN,
        metric="recall",
        segment=JUDGED,
    )
    cells = retrievers.select("retriever").join(
        own.select(*CELL, recall="value"), "retriever", maintain_order="left_right"
    )
    grid = markdown(recall_grid(cells.join(deltas, CELL, "left", maintain_order="left").to_dicts()))
    autos = retrievers.filter(kind="auto")  # each would count its choice twice
    paying = deltas.filter(verdict_vs_best_single=PAYS).join(autos, "retriever", "anti")
    legend = escape_markdown(f"This is for {_whom(comparisons['segment'])}. {RECALL_LEGEND}")
    return {"recall.md": f"{grid}\n\n{legend}", "merges_that_pay": len(paying)} | _schema_of(deltas)


@describe.register
def _rankers(fitted: Rankers) -> dict[str, Any]:
    return {"features": {name: ranker.layout.names for name, ranker in fitted.rankers.items()}}


def _whom(segments: pl.Series) -> str:
    return "all requests" if GUESTS in segments else "known users"


def _schema_of(table: pl.DataFrame) -> dict[str, Any]:
    return {"dagster/column_schema": {name: str(kind) for name, kind in table.schema.items()}}
