"""The methods of merging."""

from collections.abc import Mapping
from typing import Any

from recs_core.retrieval.merges.auto import Auto
from recs_core.retrieval.merges.base import Merge, Plan, Single
from recs_core.retrieval.merges.fusion import RRF, ScoreSum, WeightedRRF
from recs_core.retrieval.merges.learned import Learned
from recs_core.retrieval.merges.quota import Quota
from recs_core.retrieval.merges.round_robin import RoundRobin
from recs_core.settings import Registry

MERGES = Registry[Merge](
    "merge", "method", [Single, RoundRobin, RRF, WeightedRRF, ScoreSum, Quota, Learned, Auto]
)


def dump_plan(plan: Plan) -> dict[str, Any]:
    return {str(n): MERGES.dump(merge) for n, merge in plan.items()}


def parse_plan(tables: Mapping[str, Any]) -> Plan:
    return {int(n): MERGES.parse(table) for n, table in tables.items()}


__all__ = ["MERGES", "Auto", "Merge", "Plan", "Single", "dump_plan", "parse_plan"]
