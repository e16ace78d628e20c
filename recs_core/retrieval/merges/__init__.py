"""The methods of merging."""

from recs_core.retrieval.merges.auto import Auto
from recs_core.retrieval.merges.base import Merge, Single
from recs_core.retrieval.merges.fusion import RRF, ScoreSum, WeightedRRF
from recs_core.retrieval.merges.learned import Learned
from recs_core.retrieval.merges.quota import Quota
from recs_core.retrieval.merges.round_robin import RoundRobin
from recs_core.settings import Registry

MERGES = Registry[Merge](
    "merge", "method", [Single, RoundRobin, RRF, WeightedRRF, ScoreSum, Quota, Learned, Auto]
)


__all__ = ["MERGES", "Auto", "Merge", "Single"]
