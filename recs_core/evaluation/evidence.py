"""Whether a split can carry advice at all. Each function gives the reasons against, by budget.

In a backtest, `tables` are pooled, and the latest fold's `split` stands for the catalogue.
"""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recs_core.evaluation.segments import JUDGED
from recs_core.evaluation.statistics import ALPHA, t_quantile
from recs_core.evaluation.tables import MetricTables
from recs_core.numerics.arrays import Float64Array
from recs_core.splits.account import reachable
from recs_core.splits.splitter import Split

MIN_USERS = 30
"""With fewer, a t test on recalls, which are mostly 0 or 1, cannot be trusted."""


def unusable(split: Split, tables: MetricTables, rows: str) -> dict[int, str]:
    """What rules out advice whatever the recall is. `rows` names the held-out side."""
    users, budgets = _users(tables), tables.outcomes().budgets
    if not reachable(split).any():
        reason = (
            f"no {rows} item is both in the train rows and eligible, so every recall is 0. Check "
            "that --item names an id that recurs, or try --split leave-one-out or random."
        )
    elif users < MIN_USERS:
        reason = (
            f"only {users:,} {'user is' if users == 1 else 'users are'} judged on {rows} rows, and "
            f"it takes {MIN_USERS}. --split leave-one-out judges every user with two rows, and "
            "`allow_repeats` those who choose an item again."
        )
    else:
        choices = int(np.median(_choices(split)))
        reason = (
            f"most users have only {choices:,} items to be offered, so every retriever offers all "
            "of them. Use smaller --budgets."
        )
        return {n: reason for n in budgets if n >= choices}
    return dict.fromkeys(budgets, reason)


def at_chance(split: Split, tables: MetricTables, rows: str) -> dict[int, str]:
    """The budgets at which no retriever clearly beats a list drawn at random."""
    users, held = _users(tables), split.held_out.span(slice(0, split.counts.judged_users))
    reach, choices = np.bincount(held.users(), reachable(split)) / held.lengths, _choices(split)
    # Every cell has a chance to look good, so each is tested at its share of the level.
    widen = t_quantile(1 - ALPHA / len(tables.recall), users) / t_quantile(1 - ALPHA / 2, users)
    low = pl.col("recall") - widen * (pl.col("recall") - pl.col("ci_low"))
    reason = (
        f"on {rows} rows, no retriever clearly beats picking items at random. Check the roles of "
        "the columns, or give more rows."
    )
    return {
        n: reason
        for n, assured in tables.recall.group_by("budget").agg(low.max()).iter_rows()
        if (assured or 0) <= np.mean(reach * np.minimum(1, n / np.maximum(choices, 1)))
    }


def _users(tables: MetricTables) -> int:
    return tables.outcomes().segment(JUDGED).units.n_users


def _choices(split: Split) -> Float64Array:
    """For each judged user, the number of items that may be offered."""
    allowed = np.ones(split.train.n_items)
    allowed[split.item_filter.blocked] = 0
    if split.item_filter.allow_repeats:
        return np.full(split.counts.judged_users, allowed.sum())
    seen = []
    for rows, _ in split.judged_blocks():  # `rows.matrix` would cost the catalogue for each block
        own = csr_array(
            (np.ones(len(rows), bool), rows.items.copy(), rows.indptr.copy()),
            (rows.n_users, rows.n_items),
        )
        own.sum_duplicates()
        seen.append(own @ allowed)
    return np.asarray(allowed.sum() - np.concatenate(seen))
