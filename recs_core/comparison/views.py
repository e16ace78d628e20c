"""The documented tables, each a part of the comparisons under the names that its readers know."""

import polars as pl

from recs_core.data.segment_names import JUDGED

CELL = ["retriever", "budget"]
_TEST = ("delta", "ci_low", "ci_high", "p_value", "verdict", "folds_won")


def versus(comparisons: pl.DataFrame, variant: str, baseline: str) -> pl.DataFrame:
    """Every retriever against the baseline, in every segment."""
    rows = comparisons.filter(variant=variant, metric="recall", other=baseline)
    return rows.select(
        *CELL,
        "segment",
        *_TEST,
        *("users", "folds", "collapsed", "fails_gate"),
        baseline="other",
        recall="value",
        baseline_recall="other_value",
    )


def pairs(comparisons: pl.DataFrame, variant: str, trades: pl.DataFrame) -> pl.DataFrame:
    """`trades` has what each retriever `gained` over each other, and what it `displaced`."""
    rows = comparisons.filter(variant=variant, metric="recall", segment=JUDGED)
    return trades.join(rows, [*CELL, "other"], maintain_order="left").select(
        "budget", "retriever", "other", "delta", "std_error", "gained", "displaced", "folds_won"
    )


def deltas(
    comparisons: pl.DataFrame, variant: str, trades: pl.DataFrame, attribution: pl.DataFrame
) -> pl.DataFrame:
    """Each merge against its best member, and against the best single generator."""
    rows = comparisons.filter(variant=variant, metric="recall")
    best_member = (
        rows.filter(pl.col("best_of_members") > 0)
        .join(trades, [*CELL, "other"], maintain_order="left")
        .select(
            *CELL,
            *_TEST,
            "p_holm",
            "std_error",
            "gained",
            "displaced",
            recall="value",
            best_member="other",
        )
    )
    merges = attribution.select(*CELL, "union_recall").unique(CELL, maintain_order=True)
    return merges.join(best_member, CELL, maintain_order="left").join(
        _against_best_single(rows, *_TEST, "p_holm").drop("metric"), CELL, maintain_order="left"
    )


def ranked_deltas(
    comparisons: pl.DataFrame, ranked: str, unranked: str, baseline: str
) -> pl.DataFrame:
    """The top lists against the baseline's and the best generator's, beside their candidates."""
    judged = comparisons.filter(segment=JUDGED)
    ceilings = judged.filter(variant=unranked, metric="recall").select(
        *CELL, "other", ceiling_delta="delta"
    )
    has_share = (pl.col("metric") == "recall") & (pl.col("ceiling_delta") > 0)
    rows = (
        judged.filter(pl.col("metric").is_in(["recall", "ndcg"]), variant=ranked)
        .join(ceilings, [*CELL, "other"], maintain_order="left")
        .with_columns(share=pl.when(has_share).then(pl.col("delta") / pl.col("ceiling_delta")))
    )
    figures = (*_TEST, "ceiling_delta", "share")
    return (
        rows.filter(other=baseline)
        .select(*CELL, "metric", *figures, baseline="other")
        .join(
            _against_best_single(rows, *figures), [*CELL, "metric"], "left", maintain_order="left"
        )
    )


def _against_best_single(rows: pl.DataFrame, *figures: str) -> pl.DataFrame:
    return rows.filter(pl.col("best_of_singles") > 0).select(
        *CELL, "metric", pl.col(figures).name.suffix("_vs_best_single"), best_single="other"
    )
