"""What must hold for any result to mean something. Each function lists the offenders."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recs_core.data.item_filter import ItemFilter
from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.data.rules import MAX_PER
from recs_core.numerics.arrays import Arrays, Indices, Int64Array, offsets
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.candidates import CandidateLists
from recs_core.splits import SplitRule, TimeCut
from recs_core.splits.splitter import Split

_FAULTS = ("over budget", "not in the catalogue", "listed twice", "already seen", "not eligible")


def overlapping_rows(split: Split) -> pl.DataFrame:
    """Items that a request wants twice, or wants although it may not be offered them.

    It joins on the ids, and so cannot share a fault with the kernel that removes such pairs.
    """

    def pairs(rows: Rows) -> pl.DataFrame:
        return rows.to_rows().select("user", "item", request=rows.groups())

    def of_block(span: slice) -> pl.DataFrame:
        requests, held_out = split.batch(span)
        held, seen = pairs(held_out), pairs(split.item_filter.seen(requests))
        known = held.join(seen, ["request", "item"], "semi", maintain_order="left")
        return pl.concat([known, held.filter(held.is_duplicated())]).drop("request")

    return pl.concat(map(of_block, split.blocks))


def leaking_rows(split: Split, rule: SplitRule | None) -> pl.DataFrame:
    """Held-out rows that come before a train row of their user or, under a time cut, of anyone."""
    train = split.train
    held = split.held_out.to_rows()
    assert train.times is not None
    if isinstance(rule, TimeCut):
        return held.filter(pl.col("time") <= train.times.max()).select("user", "item")
    latest = {"user": train.user_ids, "latest": np.maximum.reduceat(train.times, train.indptr[:-1])}
    held = held.join(pl.DataFrame(latest), "user", maintain_order="left")
    return held.filter(pl.col("time") < pl.col("latest")).select("user", "item")


def faulty_lists(
    lists: CandidateLists, requests: Requests, item_filter: ItemFilter, n: int
) -> pl.DataFrame:
    """The users whose list is too long, or holds an item that it may not."""
    seen = item_filter.seen(requests)
    given = (lists.items, lists.lengths, seen.indptr, seen.items, item_filter.blocked)
    faults = _first_faults(*given, requests.n_items, n)
    users = np.flatnonzero(faults >= 0)
    return pl.DataFrame(
        {
            "user": requests.user_ids.gather(users),
            "fault": pl.Series(_FAULTS).gather(faults[users]),
        }
    )


def over_caps(
    lists: CandidateLists, requests: Requests, rules: Mapping[str, Arrays]
) -> pl.DataFrame:
    """The users whose list breaks `max_per`. It counts by a product, and not as the walk does."""
    broken = np.zeros(0, np.int64)
    if caps := rules.get(MAX_PER):
        items = lists.items[lists.filled()]
        shape = (requests.n_items, len(caps["limits"]))
        groups = csr_array((np.ones(len(caps["groups"])), caps["groups"], caps["indptr"]), shape)
        listed = csr_array(
            (np.ones(len(items)), items, offsets(lists.lengths)), (requests.count, shape[0])
        )
        counts = (listed @ groups).tocoo()
        broken = np.unique(counts.row[counts.data > caps["limits"][counts.col]])
    users = requests.user_ids.gather(broken).to_frame("user")
    return users.with_columns(fault=pl.lit("over a cap of `max_per`"))


@kernel
def _first_faults(
    items: Indices,
    lengths: Indices,
    seen_indptr: Int64Array,
    seen_items: Indices,
    blocked: Indices,
    n_items: int,
    n: int,
) -> Int64Array:
    faults = np.full(len(lengths), -1)
    met_by = np.full(n_items, -1, np.int32)
    reason = np.zeros(n_items, np.int8)
    is_blocked = np.zeros(n_items, np.bool_)
    for item in blocked:
        is_blocked[item] = True
    for user in range(len(lengths)):
        if lengths[user] > n:
            faults[user] = 0
            continue
        if len(seen_items):
            for at in range(seen_indptr[user], seen_indptr[user + 1]):
                met_by[seen_items[at]], reason[seen_items[at]] = user, 3
        for slot in range(lengths[user]):
            item = np.uint32(items[user, slot])
            if item >= n_items:
                faults[user] = 1
                break
            if met_by[item] == user or is_blocked[item]:
                faults[user] = 4 if is_blocked[item] else reason[item]
                break
            met_by[item], reason[item] = user, 2
    return faults
