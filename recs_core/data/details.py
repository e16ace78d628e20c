"""What a row is worth, and the segments that it is in. Only the evaluation sees these."""

import polars as pl

WEIGHT = "weight"
SEVERAL = "\x1f"
"""It parts the values of a row that is in several segments of one column, such as genres."""


def is_segment(name: str) -> bool:
    """Such a column is named like `Country=`, so that its name and a value name a segment."""
    return name.endswith("=")


def detail_names(rows: pl.DataFrame) -> list[str]:
    return [name for name in rows.columns if name == WEIGHT or is_segment(name)]
