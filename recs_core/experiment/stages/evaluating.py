"""From candidates to metrics, a block of users at a time, and from metrics to verdicts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.evaluation.deltas import deltas, luck_of
from recs_core.evaluation.evaluator import EvaluationSums, Evaluator
from recs_core.evaluation.findings import findings
from recs_core.evaluation.paired import Luck
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tables import MetricTables, metric_tables
from recs_core.experiment.retrievers import describe_retrievers
from recs_core.experiment.stages import merging
from recs_core.experiment.suite import Suite
from recs_core.numerics.arrays import Int64Array
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Generator
from recs_core.retrieval.merges import Plan
from recs_core.retrieval.rankings import Rankings


class Comparison(NamedTuple):
    deltas: pl.DataFrame
    retrievers: pl.DataFrame
    findings: pl.DataFrame
    luck: Luck


def evaluate(
    plans: Mapping[str, Plan],
    rankings: Rankings,
    held_out: Interactions,
    item_filter: ItemFilter,
    segments: Segments,
    stored: Callable[[str, int], CandidateLists] | None = None,
) -> tuple[EvaluationSums, Int64Array]:
    """One block's sums and hits. Candidates that are not `stored` are merged and checked here."""

    def merged(name: str, n: int) -> CandidateLists:
        return merging.candidates(name, plans[name][n], rankings, item_filter, n).require()

    return Evaluator(rankings, held_out, item_filter, segments).evaluate(plans, stored or merged)


def summarize(
    blocks: Iterable[EvaluationSums],
    plans: Mapping[str, Plan],
    generators: Sequence[str],
    segments: Segments,
) -> MetricTables:
    return metric_tables(reduce(EvaluationSums.plus, blocks), plans, generators, segments)


def compare(
    suite: Suite, fitted: Mapping[str, Generator], plans: Mapping[str, Plan], tables: MetricTables
) -> Comparison:
    """`fitted` holds the generators' settings after tuning. In a backtest, it and `plans` are the
    latest fold's, and `tables` are pooled.
    """
    luck, retrievers = luck_of(tables, list(fitted)), describe_retrievers(suite, fitted, plans)
    table = deltas(tables, list(fitted), luck)
    return Comparison(table, retrievers, findings(tables.recall, table, retrievers), luck)
