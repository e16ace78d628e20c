"""Which served list a row meets."""

import polars as pl


def meeting(rows: pl.DataFrame, lists: pl.DataFrame, window: int | None = None) -> pl.DataFrame:
    """The rows that come after a list of their `user`, each with the columns of the latest.

    A row has a `time`, and a list was `served`. Of lists with equal times, the last counts.
    """
    met = rows.sort("time", maintain_order=True).join_asof(
        lists.sort("served", maintain_order=True),
        left_on="time",
        right_on="served",
        by="user",
        tolerance=window,
        allow_exact_matches=False,
        check_sortedness=False,
    )
    return met.drop_nulls("served")
