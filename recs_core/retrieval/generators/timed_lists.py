"""Imported lists that were served over time, as one list a user that has the same hits."""

from collections.abc import Sequence

import polars as pl

from recs_core.data.served_lists import meeting
from recs_core.splits.splitter import Split

_PAIR = ["user", "item"]


def as_met(
    lists: pl.DataFrame, servings: pl.DataFrame, split: Split, budgets: Sequence[int]
) -> pl.DataFrame:
    """Each held-out item gets its rank in the latest list before it, if that list has it.

    The lists' other items fill the places between. Under a placement with a context, a user's
    requests cannot share such a list, so they all get the one that the first of them met.
    """
    wanted = split.held_out.to_rows().select(*_PAIR, "time")
    met = meeting(wanted, servings)
    ranked = lists.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user", "served"))
    if split.placement.has_context:
        first = meeting(wanted.group_by("user").agg(pl.min("time")), servings)
        return ranked.join(first, ["user", "served"], "semi", maintain_order="left")[_PAIR]
    hits = _placed(met.join(ranked, [*_PAIR, "served"]), budgets)
    others = (
        ranked.join(met, ["user", "served"], "semi", maintain_order="left")
        .join(wanted, _PAIR, "anti", maintain_order="left")
        .unique(_PAIR, keep="first", maintain_order=True)
        .select(*_PAIR, others_before=pl.int_range(pl.len()).over("user"))
    )
    return pl.concat([hits, others]).sort("user", "others_before", maintain_order=True)[_PAIR]


def _placed(hits: pl.DataFrame, budgets: Sequence[int]) -> pl.DataFrame:
    """Hits of equal rank stand side by side, between the same two budgets if there is room."""
    ends = pl.Series([0, *budgets, 2**31])
    band = ends.search_sorted(hits["rank"])
    hits = hits.with_columns(low=ends.gather(band - 1), high=ends.gather(band))
    number = pl.int_range(pl.len())
    pushed_down = (pl.col("rank") - number).cum_max() + number
    place = pl.min_horizontal(pushed_down, pl.col("high") - (pl.len() - 1 - number))
    place = pl.max_horizontal(place, pl.col("low") + 1 + number)
    hits = hits.sort("user", "rank", "item").with_columns(place=place.over("user", "high"))
    return hits.select(*_PAIR, others_before=(pl.col("place") - 1 - number).cum_max().over("user"))
