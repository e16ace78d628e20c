"""Attributes as labels, such as `genres=Comedy`, which an item or a user has or lacks."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from recs_core.data.attributes import ID
from recs_core.data.cells import as_text
from recs_core.data.columns import find_column
from recs_core.errors import InputError

_MOST_NUMBERS = 12
_BINS = 5


def chosen_columns(table: pl.DataFrame, names: list[str] | None, kind: str) -> pl.DataFrame:
    """The attributes that a generator of this `kind` names; by default, all."""
    if names is None:
        return table
    try:
        return table[
            list(dict.fromkeys([ID, *(find_column(name, table.columns) for name in names)]))
        ]
    except InputError as error:
        raise InputError(f"the `columns` of {kind}: {error}") from None


def labels(column: pl.Series) -> pl.Series:
    """A list for each row. Numbers of many values go by their fifth; embeddings have no labels."""
    if column.dtype == pl.List:
        return column.fill_null([])
    if column.dtype == pl.Array:
        return pl.Series(column.name, [[]] * len(column), pl.List(pl.String))
    names = _binned(column) if column.dtype == pl.Float64 else column
    return pl.select(pl.concat_list(names).list.drop_nulls()).to_series().alias(column.name)


def _binned(numbers: pl.Series) -> pl.Series:
    if numbers.drop_nulls().n_unique() <= _MOST_NUMBERS:
        return as_text(numbers)
    number = pl.col("number")
    fifth = (number.rank("min") - 1).cast(pl.Int64) * _BINS // number.count()
    ends = numbers.to_frame("number").select(
        low=number.min().over(fifth), high=number.max().over(fifth)
    )
    return as_text(ends["low"]) + " to " + as_text(ends["high"])


class LabelMatrix(NamedTuple):
    """Rows × labels, with a 1 where the row has the label."""

    matrix: csr_array
    names: pl.Series
    """In order of code point."""

    @classmethod
    def of(cls, table: pl.DataFrame, words: bool = False) -> Self:
        """With `words`, each word of a label is one too, whichever column it is in."""
        pairs = [pl.DataFrame(schema={"row": pl.UInt32, "label": pl.String})]
        for column in table.drop(ID):
            own = _pairs(labels(column).to_frame("label").with_row_index("row"))
            pairs.append(own.with_columns(label=pl.lit(f"{column.name}=") + pl.col("label")))
            if words and column.dtype != pl.Float64:
                text = pl.col("label").str.to_lowercase()
                pairs.append(_pairs(own.with_columns(text.str.extract_all(r"\w\w+"))))
        rows = pl.concat(pairs).unique()
        names = rows["label"].unique().sort()
        places = (rows["row"].to_numpy(), rows["label"].rank("dense").to_numpy() - 1)
        matrix = csr_array((np.ones(len(rows)), places), shape=(len(table), len(names)))
        matrix.sort_indices()
        return cls(matrix, names)


def _pairs(lists: pl.DataFrame) -> pl.DataFrame:
    return lists.explode("label", empty_as_null=True).drop_nulls()
