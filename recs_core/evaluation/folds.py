"""Each fold's own figures."""

from collections.abc import Sequence

import polars as pl

from recs_core.evaluation.pooling import numbered
from recs_core.evaluation.tables import CELL
from recs_core.splits import SplitRule
from recs_core.splits.horizons import nanoseconds
from recs_core.splits.splitter import SplitCounts


def fold_tables(
    rule: SplitRule | None,
    cuts: Sequence[int | None],
    counts: Sequence[SplitCounts],
    recalls: Sequence[pl.DataFrame],
) -> dict[str, pl.DataFrame]:
    """The tables `folds` and `fold_recall`. Only a time cut has a `cut`."""
    horizon = rule.period if rule else None
    cut = pl.Series(cuts if rule else [None], dtype=pl.Int64)
    times = pl.DataFrame({"cut": cut, "until": cut + nanoseconds(horizon) if horizon else None})
    sizes = pl.DataFrame(counts)["train_rows", "held_out_rows", "judged_users", "cold_users"]
    folds = times.cast(pl.Datetime("ns")).cast(pl.Datetime("us")).hstack(sizes)
    return {
        "folds": folds.with_row_index("fold", 1),
        "fold_recall": numbered(recalls)["fold", *CELL, "recall"],
    }
