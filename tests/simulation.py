"""Backtests with no log and no model: each retriever finds each held-out item with some chance."""

import numpy as np
import polars as pl

from recs_core.comparison.table import Rivals, compare
from recs_core.data.segment_names import ITEM_SEGMENTS, USER_SEGMENTS
from recs_core.decision.gate import with_refusals
from recs_core.evaluation.outcomes import Outcomes
from recs_core.experiment.stages.comparing import samples
from recs_core.retriever.recipe import Variant

ITEMS = 8
"""That each request wants. The even ones are of the segment head, and the odd ones of tail."""


def visits(random, folds, users):
    """The fold, from 0, and the user of each request. Half the users come in each fold."""
    return np.nonzero(random.random((folds, users)) < 0.5)


def history_of(user):
    """A user's place among short_history, medium_history, long_history and cold."""
    return user % 4


def outcomes_of(fold, user, found, retrievers, weight=None):
    """By budget, `found` has requests × items × retrievers."""
    first = np.arange(len(user) * ITEMS) % ITEMS == 0
    bits = [np.packbits(each.reshape(-1, len(retrievers)), axis=1) for each in found.values()]
    rows = {
        "fold": np.repeat(fold + 1, ITEMS),
        "user_id": np.repeat(user, ITEMS).astype(str),
        "starts_request": first,
        "history": pl.Series(USER_SEGMENTS[1:]).gather(np.repeat(history_of(user), ITEMS)),
        "popularity": pl.Series(ITEM_SEGMENTS).gather(np.arange(len(first)) % 2),
        "sample_weight": 1.0,
        Variant.PLAIN.value: np.hstack(bits),
    }
    if weight is not None:
        rows["weight"] = np.tile(weight, len(user))
    return Outcomes(pl.DataFrame(rows), tuple(retrievers), tuple(found))


def comparisons_of(outcomes, members=None, margin=0.02, served_budget=None):
    """The first retriever is the baseline, and `members` has those of each merge."""
    names, members = outcomes.retrievers, members or {}
    rivals = Rivals(
        names[0],
        [name for name in names if name not in members],
        {(name, n): own for name, own in members.items() for n in outcomes.budgets},
        served_budget,
    )
    return with_refusals(compare(samples(outcomes, Variant.PLAIN), rivals).rows, margin)
