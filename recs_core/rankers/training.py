"""A ranker's training lists, and its fit."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recs_core.data.requests import TIMELESS_SHARE, HeldOut, Requests
from recs_core.numerics.arrays import Float32Array, Mask
from recs_core.rankers.features import TIMED, Features, Layout
from recs_core.rankers.learners import Examples, Learner
from recs_core.rankers.ranker import Ranker
from recs_core.retrieval.candidates import CandidateLists

_LEAST_LISTS = 20


class LabelledList(NamedTuple):
    is_cold: bool
    features: Float32Array
    labels: Mask


def labelled_lists(
    features: Features, lists: CandidateLists, requests: Requests, held_out: HeldOut
) -> Iterator[LabelledList]:
    """Those with a hit and a miss, which alone can teach an order, in a random order."""
    random = np.random.default_rng(0)
    timed = np.isin(features.layout.names, TIMED)
    for request in random.permutation(held_out.count).tolist():
        items = lists.items[request, : lists.lengths[request]]
        labels = np.isin(items, held_out.rows_of(request)[0])
        if labels.any() and not labels.all():
            values = features.of(requests, request, items)
            if random.random() < TIMELESS_SHARE:
                values[timed] = 0
            yield LabelledList(not requests.lengths[request], values, labels)


def fit_ranker(learner: Learner, layout: Layout, lists: Sequence[LabelledList]) -> Ranker:
    cold = sum(each.is_cold for each in lists)
    reorders_warm = len(lists) - cold >= _LEAST_LISTS
    reorders_cold = cold >= _LEAST_LISTS
    if not (reorders_warm or reorders_cold):
        return Ranker(learner, layout, False, False, {})
    examples = Examples(
        layout.names,
        np.concatenate([each.features.T for each in lists]),
        np.concatenate([each.labels for each in lists]),
        np.array([len(each.labels) for each in lists], np.int32),
    )
    return Ranker(learner, layout, reorders_warm, reorders_cold, learner.fit(examples))
