"""metrics → deltas, and the repeats."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import polars as pl

from assets.checks import drift_check, published_table_check
from assets.codecs import get_interactions, get_split, lists_in
from assets.dataset import Dataset
from assets.step import Run, Step
from assets.steps.data import splitter
from assets.steps.retrieval import Ranked, identity, list_files, load_pool
from assets.store import Artifact, Draft
from recs_core.arrays import Longs
from recs_core.evaluation.deltas import deltas as compute_deltas
from recs_core.evaluation.findings import findings
from recs_core.evaluation.measures import Measures, measure
from recs_core.evaluation.retrievers import describe_retrievers
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.shortlist import shortlist
from recs_core.evaluation.tally import Judge, Tally
from recs_core.generators import GENERATORS
from recs_core.in_memory import resplit_recall
from recs_core.interactions import Interactions
from recs_core.lists import Lists
from recs_core.merges import MERGES
from recs_core.parallel import spread
from recs_core.progress import with_progress
from recs_core.split import Split
from warehouse.grids import RECALL_LEGEND, escape_markdown, markdown, recall_grid


def metrics(ranked: Ranked, candidates: Mapping[int, Step], raw: Step) -> Step:
    dataset = ranked.dataset

    def build(run: Run, draft: Draft) -> None:
        stored_split, rankings, address = run.get(ranked.split), ranked.stored(run), draft.address
        plans, files = ranked.plans(run), list_files(run, ranked, candidates)
        segments = Segments.of(get_split(stored_split))

        def judge(split: Split, block: int) -> tuple[Draft, Tally]:
            histories, held_out = split.block(split.blocks[block])
            pool = load_pool(rankings, block, split.train, histories)

            def stored(name: str, n: int) -> Lists:
                return pool.lists(name) if name in rankings else lists_in(files[name, n][block])

            tally, hits = Judge(pool, held_out, split.rules, segments).tally(plans, stored)
            table = _user_hits(hits, list(plans), list(candidates), held_out)
            (part := Draft(address)).put_table(f"hits{block}", table)
            return part, tally

        def joined(result: tuple[Draft, Tally]) -> Tally:
            draft.join(result[0])
            return result[1]

        blocks = range(len(get_split(stored_split).blocks))
        results = spread(judge, lambda: get_split(stored_split), blocks)
        tallies = map(joined, with_progress("metrics, blocks of users", results, len(blocks)))
        measures = measure(reduce(Tally.plus, tallies), plans, list(rankings), segments)
        draft.put_table("metrics", measures.metrics)  # first, so that the UI shows its columns
        for name, table in measures._asdict().items():
            draft.put_table(name, table)
        draft.facts["hits"] = [f"hits{block}.parquet" for block in blocks]
        best = measures.recall.group_by("budget", maintain_order=True).agg(pl.max("recall"))
        draft.show(**{f"best_recall_at_{n}": recall for n, recall in best.iter_rows()})

    return Step(
        dataset.name,
        "metrics",
        "Every metric of every retriever and budget, by segment, with each user's hits.",
        build,
        list(candidates.values()),
        group="results",
        checks=[drift_check(dataset), *published_table_check(dataset, raw)],
    )


def _user_hits(
    hits: Longs, names: list[str], budgets: list[int], held: Interactions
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


def get_measures(artifact: Artifact) -> Measures:
    return Measures(*map(artifact.table, Measures._fields))


def deltas(ranked: Ranked, models: Mapping[str, Step], metrics: Step) -> Step:
    dataset = ranked.dataset

    def build(run: Run, draft: Draft) -> None:
        measures = get_measures(run.get(metrics))
        fitted = {
            name: GENERATORS.parse(run.get(m).facts["generator"]) for name, m in models.items()
        }
        retrievers = describe_retrievers(dataset.suite, fitted, ranked.plans(run))
        table = compute_deltas(measures, list(models))
        draft.put_table("deltas", table)
        draft.put_table("retrievers", retrievers)
        draft.put_table("findings", findings(measures.recall, table, retrievers))
        draft.put_table("shortlist", shortlist(measures, dataset.decision))
        cells = measures.recall.join(table, ["retriever", "budget"], "left", maintain_order="left")
        recall = markdown(recall_grid(cells.to_dicts()))
        draft.show(
            recall_markdown=f"{recall}\n\n{escape_markdown(RECALL_LEGEND)}",
            merges_that_pay=len(table.filter(verdict_vs_best_single="pays")),
        )

    return Step(
        dataset.name,
        "deltas",
        "Each merge against its best member and the best generator, with verdicts and findings.",
        build,
        [metrics],
        dataset.decision,
        group="results",
        kinds=["scipy", "parquet"],
    )


def repeats(dataset: Dataset, interactions: Step, split: Step) -> Step:
    suite = dataset.refittable

    def build(run: Run, draft: Draft) -> None:
        data, cutter = (
            get_interactions(run.get(interactions), "rows"),
            splitter(dataset, run.get(split)),
        )
        tables = (
            resplit_recall(suite, cutter, data, repeat).with_columns(repeat=repeat)
            for repeat in range(1, dataset.repeats + 1)
        )
        table = pl.concat(list(with_progress("repeats", tables, dataset.repeats)))
        draft.put_table("repeats", table.select("repeat", "retriever", "budget", "recall"))
        draft.show(repeats=dataset.repeats)

    generators = [[name, identity(g)] for name, g in suite.generators.items()]
    return Step(
        dataset.name,
        "repeats",
        "The whole benchmark again under other seeds and tie orders, for each cell's spread.",
        build,
        [interactions, split],
        [dataset.repeats, generators, list(map(MERGES.dump, suite.merges.values())), suite.budgets],
        group="results",
    )
