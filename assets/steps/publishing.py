"""published → report."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from assets.codecs import get_split
from assets.overview import overview_tables
from assets.step import Run, Step
from assets.steps.evaluation import get_measures
from assets.steps.retrieval import Ranked, list_files
from assets.store import Draft, prune
from recs_core.merges import dump_plan
from warehouse import history, publications
from warehouse.publications import Publication
from warehouse.rebuild import is_current, rebuild
from warehouse.report import write_report


class IntegrityError(Exception):
    """Results that failed a blocking check were about to be published."""


@dataclass(frozen=True)
class Finished:
    """The steps whose artifacts hold a dataset's results."""

    ranked: Ranked
    interactions: Step
    titles: Step
    tunings: Mapping[str, Step]
    candidates: Mapping[int, Step]
    metrics: Step
    deltas: Step
    repeats: Step | None


def published(finished: Finished) -> Step:
    ranked, dataset = finished.ranked, finished.ranked.dataset

    def build(run: Run, draft: Draft) -> None:
        lineage = step.lineage[:-1]
        _refuse_offenders(run, lineage)
        metrics, before = run.get(finished.metrics), publications.find(run.folder, dataset.name)
        files = list_files(run, ranked, finished.candidates)
        previous = before.previous_artifacts if before else []
        if before and before.key != run.key(step):
            previous = list(before.artifacts.values())
        publication = Publication(
            dataset.name,
            run.key(step),
            {each.name: run.address(each) for each in lineage},
            previous,
            [(name, n, paths) for (name, n), paths in files.items()],
            [metrics.path(name) for name in metrics.facts["hits"]],
            {name: dump_plan(plan) for name, plan in ranked.plans(run).items()},
        )
        tables = _tables(run, finished)
        notes = [note for each in lineage for note in run.get(each).facts.get("notes", [])]
        tables |= overview_tables(
            dataset,
            get_split(run.get(ranked.split)),
            run.get(finished.interactions).facts,
            run.get(finished.titles).table("titles"),
            tables["deltas"],
            tables["pairs"],
            notes,
            {name: paths[0] for (name, n), paths in files.items() if n == dataset.suite.budgets[0]},
        )
        publications.commit(run.folder, publication, tables)
        history.append(run.folder, _record(run, finished, publication))
        rebuild(run.folder)
        draft.show(
            recall_markdown=run.get(finished.deltas).facts["shown"]["recall_markdown"],
            warehouse=str(run.folder.database),
            table_rows={name: len(table) for name, table in sorted(tables.items())},
            artifacts_pruned=_prune(run, publication, dataset.keep_runs, before),
        )

    def in_place(run: Run) -> bool:
        found = publications.find(run.folder, dataset.name)
        metrics = run.find(finished.metrics)
        if not (found and metrics and found.key == run.key(step)):
            return False
        same_files = found.hit_files == [metrics.path(name) for name in metrics.facts["hits"]]
        return same_files and is_current(run.folder)

    step = Step(
        dataset.name,
        "published",
        "The dataset's tables in the warehouse, swapped in whole once its checks have passed.",
        build,
        [finished.deltas, finished.titles, *filter(None, [finished.repeats])],
        dataset.suite.notes,
        group="results",
        kinds=["duckdb"],
        in_place=in_place,
    )
    return step


def _refuse_offenders(run: Run, steps: list[Step]) -> None:
    """Dagster stops at a failed check, but a later run may select this step without the check."""
    for step in steps:
        artifact = run.get(step)
        for check in step.checks:
            if check.blocking and len(found := check.offenders(run, artifact)):
                raise IntegrityError(
                    f"not published: {step.name} fails {check.name} in {len(found):,} rows, "
                    f"such as {found.row(0, named=True)}."
                )


def _tables(run: Run, finished: Finished) -> dict[str, pl.DataFrame]:
    tables: dict[str, pl.DataFrame] = get_measures(run.get(finished.metrics))._asdict()
    for name in ("deltas", "retrievers", "findings", "shortlist"):
        tables[name] = run.get(finished.deltas).table(name)
    if learning := finished.ranked.learning:
        for name in ("selection", "choices", "shortlist"):
            tables[name] = run.get(learning).table(name)
    tables["shortlist"] = tables["shortlist"].rename({"recall": "basis_recall"})
    generators = finished.ranked.dataset.suite.generators
    if tuned := [name for name in finished.tunings if generators[name].tune]:
        tables["trials"] = pl.concat(
            run.get(finished.tunings[name]).table("trials").with_columns(generator=pl.lit(name))
            for name in tuned
        )
    if finished.repeats:
        others = run.get(finished.repeats).table("repeats")
        main = tables["recall"].with_columns(repeat=0).select(others.columns)
        tables["repeats"] = pl.concat([main, others])
    return tables


def _record(run: Run, finished: Finished, publication: Publication) -> history.Record:
    fingerprints = {
        "fingerprint": run.get(finished.interactions).facts["figures"]["fingerprint"],
        "split_fingerprint": run.get(finished.ranked.split).facts["fingerprint"],
    }
    recall = run.get(finished.metrics).table("recall").select("retriever", "budget", "recall")
    tables = {"history.publications": [fingerprints], "history.recall": recall.to_dicts()}
    return history.Record(
        run.run_id, publication.dataset, run.trigger, publication.key, tables, publication.hit_files
    )


def _prune(run: Run, publication: Publication, keep_runs: int, before: Publication | None) -> int:
    """Keep the current and the previous results, and the per-user hits of recent runs."""
    if before and before.key == publication.key:
        return 0
    recent = list(history.results(run.folder, publication.dataset))[:keep_runs]
    hits = [record.hit_files[0].rpartition("/")[0] for record in recent]
    keep = [*publication.artifacts.values(), *publication.previous_artifacts, *hits]
    return prune(f"{run.store}/{publication.dataset}", keep)


def report(dataset: str, name: str, after: Step, group: str) -> Step:
    def build(run: Run, draft: Draft) -> None:
        run.get(after)
        draft.show(report=str(write_report(run.folder)))

    return Step(
        dataset,
        name,
        "One self-contained HTML page on every published dataset, with timings if there are any.",
        build,
        [after],
        group=group,
        kinds=["html"],
        in_place=lambda run: (run.folder.root / "report.html").exists(),
    )
