"""Validation users' lists with their answers: all that tuning and learning get to see."""

from typing import NamedTuple

import numpy as np

from recs_core.arrays import Mask
from recs_core.interactions import Interactions
from recs_core.lists import Lists
from recs_core.metrics.hits import Hits
from recs_core.pool import Pool


class Examples(NamedTuple):
    pool: Pool
    held_out: Interactions

    def where(self, users: Mask) -> "Examples":
        pool, user_ids = self.pool, self.held_out.user_ids.filter(users)
        items, scores, lengths = (
            array.compress(users, axis=1) for array in (pool.items, pool.scores, pool.lengths)
        )
        histories = pool.histories.of_users(user_ids)
        return Examples(
            Pool(pool.names, items, scores, lengths, pool.train, histories),
            self.held_out.of_users(user_ids),
        )


def mean_recall(lists: Lists, held_out: Interactions, budget: int) -> float:
    hits = Hits.find(lists, held_out, budget)
    return float(np.mean(hits.h / hits.t))


def overall_recall(lists: Lists, held_out: Interactions, largest: int) -> float:
    """Recall averaged over every budget from a twentieth of `largest` up, evenly in log N.

    One figure for all budgets is steadier than any one of them, and does not change when a
    smaller budget is added.
    """
    hits = Hits.find(lists, held_out, largest)
    share_of_budgets = np.minimum(1, np.log((largest + 1) / hits.ranks) / np.log(20))
    return float(np.mean(hits.total(share_of_budgets) / hits.t))
