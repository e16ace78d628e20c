"""How many more visits a split needs than an interleaving, in a replay of Online Retail."""

from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

import recs_core
from benchmarks import tables
from recs_core.live.interleaving import interleave

_CUT, _N = datetime(2011, 11, 12), 10


def measure(retail: Path) -> str:
    """Each later week of a known customer is a visit, which buys what it really bought."""
    results = recs_core.benchmark(
        retail,
        filter="Quantity > 0 AND UnitPrice > 0",
        allow_repeats=True,
        split={"kind": "time-cut", "date": _CUT},
        suite="reference",
        budgets=[_N],
    )
    ease = results.retriever("EASE")
    rows = results.benchmarked.value_of("interactions").all_rows().to_rows()
    week = (pl.col("time").cast(pl.Datetime("ns")) - _CUT).dt.total_seconds() // (7 * 86_400)
    later = rows.filter(week >= 0, pl.col("user").is_in(ease.user_ids.implode()))
    visits = later.group_by("user", week=week, maintain_order=True).agg("item")["user", "item"]
    random, table = np.random.default_rng(0), []
    for name in ("BM25", "RP3Beta"):
        other, hits, credit = results.retriever(name), [], []
        for user, bought in visits.rows():
            lists = [each.retrieve(user, _N).item_ids for each in (other, ease)]
            hits.append([np.isin(own, bought).sum() for own in lists])
            for _ in range(10):  # so that the figure hardly depends on the coins
                items, teams = interleave(other, lists[0], lists[1], _N, random.bytes(_N))
                credit.append(np.isin(items, bought) @ np.array(teams))
        split = 2 * np.var(hits, axis=0).sum() / np.diff(np.mean(hits, axis=0)).item() ** 2
        interleaved = np.var(credit) / np.mean(credit) ** 2
        table.append(
            [f"`EASE` against `{name}`", f"{len(visits):,}", f"{split / interleaved:.1f}×"]
        )
    return tables.table(
        ["trial", "visits replayed", "a split needs so many times the visits"], table
    )
