"""The work of a typical request. It is counted, so it is the same on every machine and night."""

from collections.abc import Mapping

import numpy as np

from recs_core.rankers.ranker import Ranker
from recs_core.retrieval.generator_cost import GeneratorCost
from recs_core.retrieval.merges.base import Single
from recs_core.retrieval.work import CALL, SCATTERED, SORTING
from recs_core.retriever.recipe import Recipe

_MERGE_CALLS = 3
_RANKER_CALLS = 10
_CONTEXT_WORK = 4 * SORTING
"""For the features of one candidate that need no generator."""
_USUAL_TREE_STEPS = 400
"""What a ranker of the user's own is taken to do for a candidate."""


def request_cost(recipe: Recipe, n: int, costs: Mapping[str, GeneratorCost], n_items: int) -> float:
    """For a request with a history, in the units of `retrieval.work`."""
    merge = recipe.merge
    depth = min(merge.member_depth(n), n_items)
    n = min(n, n_items)
    members = [costs[name] for name in merge.members]
    work = sum(member.of_top(depth) for member in members)
    if not isinstance(merge, Single):
        work += _MERGE_CALLS * CALL + merge.work(n, depth * len(members))
    if merge.fills_in:
        work += sum(member.of_scores(n) for member in members)
    if recipe.ranker:
        work += _ranker_cost(recipe.ranker, n, costs, n_items)
    return work


def _ranker_cost(ranker: Ranker, n: int, costs: Mapping[str, GeneratorCost], n_items: int) -> float:
    depth = min(ranker.layout.depth, n_items)
    generators = [costs[name] for name in ranker.layout.generators]
    opinions = sum(each.of_top(depth) + each.of_scores(n) + CALL for each in generators)
    tree_steps = np.sum(ranker.arrays.get("depths", _USUAL_TREE_STEPS))
    return float(opinions + _RANKER_CALLS * CALL + n * (_CONTEXT_WORK + SCATTERED * tree_steps))


def megabytes(recipe: Recipe, costs: Mapping[str, GeneratorCost], history_bytes: int) -> float:
    """Of its models, any ranker and the users' train rows."""
    models = sum(costs[name].nbytes for name in recipe.generators)
    ranker = sum(array.nbytes for array in recipe.ranker.arrays.values()) if recipe.ranker else 0
    return (models + ranker + history_bytes) / 1e6
