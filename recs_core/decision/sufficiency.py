"""Whether the data can carry advice at all.

In a backtest, the outcomes are pooled, and the latest fold's split stands for the catalogue.
"""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recs_core.comparison.statistics import ALPHA, t_quantile
from recs_core.notes import Note, at_budgets
from recs_core.numerics.arrays import Float64Array
from recs_core.splits.account import reachable
from recs_core.splits.splitter import Split

NO_ADVICE = "no_advice"
MIN_USERS = 30
"""With fewer, a t test on recalls, which are mostly 0 or 1, cannot be trusted."""


def insufficient(split: Split, recall: pl.DataFrame, users: int) -> list[Note]:
    """A warning for each reason why some budgets get no advice. `users` are the judged ones."""
    budgets = recall["budget"].unique().sort().to_list()
    if reason := _unusable(split, users):
        return [no_advice(budgets, reason)]
    choices = _choices(split)
    usual = int(np.median(choices))
    too_large = [n for n in budgets if n >= usual]
    reasons = {
        "on held-out rows, no retriever clearly beats picking items at random. Check the roles of "
        "the columns, or give more rows.": [
            n for n in _at_chance(split, recall, users, choices) if n not in too_large
        ],
        f"most users have only {usual:,} items to be offered, so every retriever offers all of "
        "them. Use smaller --budgets.": too_large,
    }
    return [no_advice(own, reason) for reason, own in reasons.items() if own]


def no_advice(budgets: list[int], reason: str) -> Note:
    return Note.warning(
        NO_ADVICE, f"there is no advice at {at_budgets(budgets)}: {reason}", budgets
    )


def _unusable(split: Split, users: int) -> str | None:
    if not reachable(split).any():
        return (
            "no held-out item is both in the train rows and eligible, so every recall is 0. Check "
            "that --item names an id that recurs, or try --split leave-one-out or random."
        )
    if split.train.lengths.max() < 2:
        return (
            "no user has two train rows, so no model has seen which items go together. Raise any "
            "`max_history`, or check that --user names an id that recurs."
        )
    if users < MIN_USERS:
        return (
            f"only {users:,} {'user is' if users == 1 else 'users are'} judged on held-out rows, "
            f"and it takes {MIN_USERS}. --split leave-one-out judges every user with two rows, "
            "and `allow_repeats` those who choose an item again."
        )
    return None


def _at_chance(split: Split, recall: pl.DataFrame, users: int, choices: Float64Array) -> list[int]:
    """The budgets at which no retriever clearly beats a list drawn at random."""
    held = split.held_out.span(slice(split.n_judged))
    reach = np.bincount(held.groups(), reachable(split)) / held.lengths
    # Every cell has a chance to look good, so each is tested at its share of the level.
    widen = t_quantile(1 - ALPHA / len(recall), users) / t_quantile(1 - ALPHA / 2, users)
    low = pl.col("recall") - widen * (pl.col("recall") - pl.col("ci_low"))
    return [
        n
        for n, assured in recall.group_by("budget").agg(low.max()).sort("budget").iter_rows()
        if (assured or 0) <= np.mean(reach * np.minimum(1, n / np.maximum(choices, 1)))
    ]


def _choices(split: Split) -> Float64Array:
    """For each judged request, the number of items that may be offered."""
    allowed = np.ones(split.train.n_items)
    allowed[split.item_filter.blocked] = 0
    if split.item_filter.allow_repeats and not split.placement.hides_context:
        return np.full(split.n_judged, allowed.sum())
    seen = []
    for requests, _ in split.judged_batches():
        rows = split.item_filter.seen(requests)
        own = csr_array(
            (np.ones(len(rows), bool), rows.items.copy(), rows.indptr.copy()),
            (rows.count, rows.n_items),
        )
        own.sum_duplicates()
        seen.append(own @ allowed)
    return np.asarray(allowed.sum() - np.concatenate(seen))
