"""The metrics. Each is published under its function's name."""

from collections.abc import Callable

from recs_core.evaluation.metrics import exposure, ranks, sets
from recs_core.evaluation.metrics.cell import Cell
from recs_core.numerics.arrays import Float64Array, Int64Array

PER_REQUEST: list[Callable[[Cell], Float64Array]] = [
    sets.recall,
    sets.recall_capped,
    sets.precision,
    sets.f1,
    sets.hit_rate,
    sets.jaccard,
    sets.popular_recall,
    sets.recall_beyond_popular,
    sets.novelty,
    sets.filler_share,
    ranks.mrr,
    ranks.map_every_rank,
    ranks.mar,
    ranks.maf1,
    ranks.map_capped,
    ranks.map_trec,
    ranks.ndcg,
    ranks.ndcg_graded,
    ranks.ndcg_exponential,
]

OVER_ALL_LISTS: list[Callable[[Int64Array], float]] = [exposure.coverage, exposure.gini]
