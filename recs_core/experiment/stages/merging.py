"""From the generators' rankings to one retriever's candidates."""

import polars as pl

from recs_core.data.item_filter import ItemFilter
from recs_core.evaluation.integrity import faulty_lists
from recs_core.experiment.stages.checked import Checked
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges.base import Merge
from recs_core.retrieval.rankings import Rankings

CHECKS = {"valid_lists": "Lists are distinct, unseen and within budget."}


def candidates(
    name: str, merge: Merge, rankings: Rankings, item_filter: ItemFilter, n: int
) -> Checked[CandidateLists]:
    lists = merge.candidates(rankings, n)
    faults = faulty_lists(lists, rankings.histories, item_filter, n)
    return Checked(lists, {"valid_lists": faults.select(pl.lit(name).alias("retriever"), pl.all())})
