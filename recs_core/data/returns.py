"""Returned goods. A return cancels the user's earlier purchases of the item, the latest first."""

import numpy as np
import polars as pl

from recs_core.data.indexing import index_of
from recs_core.data.rows import Rows
from recs_core.numerics.arrays import Float64Array, Int64Array, Mask
from recs_core.numerics.kernels import kernel

_PAIR = ["user", "item"]
_PURCHASE = [*_PAIR, "time"]
_ROUNDING = 1e-9


def match_returns(purchases: pl.DataFrame, returns: pl.DataFrame) -> pl.DataFrame:
    """From rows of user, item, value and perhaps time, in which a return's value is negative.

    It gives a row whenever a return takes from a purchase: that purchase's `user`, `item`, `time`
    and `value`, when it was `returned`, and the share of it that is then `left`. Purchases of one
    item at one time count as one. No match depends on a later row.
    """
    both = pl.concat([purchases.join(returns, _PAIR, "semi"), returns])
    if "time" not in both:
        both = both.with_columns(time=pl.lit(0, pl.Int64))
    ledger = (
        both.with_columns(pl.col(_PAIR).cast(pl.String), is_return=pl.col("value") < 0)
        .group_by(*_PURCHASE, "is_return")
        .agg(pl.col("value").sort().sum())
        .sort(*_PURCHASE, "is_return")
    )
    starts_pair = ledger.select(pl.struct(_PAIR).is_first_distinct()).to_series()
    bought, returned, left = _match(starts_pair.to_numpy(), ledger["value"].to_numpy())
    matches = ledger[bought].select(*_PURCHASE, "value")
    return matches.with_columns(returned=ledger["time"].gather(returned), left=left)


@kernel
def _match(starts_pair: Mask, amounts: Float64Array) -> tuple[Int64Array, Int64Array, Float64Array]:
    """Each match uses up a purchase or a return, so there are no more matches than rows."""
    bought = np.empty(len(amounts), np.int64)
    returned = np.empty(len(amounts), np.int64)
    shares = np.empty(len(amounts))
    open_purchases = np.empty(len(amounts), np.int64)
    left = amounts.copy()
    matches = height = 0
    for row in range(len(amounts)):
        if starts_pair[row]:
            height = 0
        if amounts[row] > 0:
            open_purchases[height] = row
            height += 1
        while left[row] < 0 and height:
            latest = open_purchases[height - 1]
            taken = min(-left[row], left[latest])
            left[row] += taken
            left[latest] -= taken
            if left[latest] <= _ROUNDING * amounts[latest]:
                left[latest] = 0
                height -= 1
            bought[matches] = latest
            returned[matches] = row
            shares[matches] = left[latest] / amounts[latest]
            matches += 1
    return bought[:matches], returned[:matches], shares[:matches]


def shares_left(rows: Rows, matches: pl.DataFrame) -> Float64Array:
    """For each row, what is left of it after these matches."""
    least = matches.group_by(_PURCHASE).agg(pl.min("left"))
    users = index_of(least["user"], rows.user_ids)
    least = least.with_columns(user=users, item=index_of(least["item"], rows.item_ids))
    has_returns = np.zeros(rows.count, bool)
    has_returns[users.drop_nulls().to_numpy()] = True

    groups = rows.groups()
    theirs = np.flatnonzero(has_returns[groups])
    times = np.zeros_like(theirs) if rows.times is None else rows.times[theirs]
    own = {"row": theirs, "user": groups[theirs], "item": rows.items[theirs], "time": times}
    found = pl.DataFrame(own).join(least, _PURCHASE)
    shares = np.ones(len(rows))
    shares[found["row"].to_numpy()] = found["left"].to_numpy()
    return shares
