"""Attributes as a ranker's features: each column of numbers, and the commonest labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.data.attributes import ID
from recs_core.data.labels import labels
from recs_core.numerics.arrays import Float32Array

_MOST_LABELS = 24
_RARE = 0.02


class AttributeFeature(NamedTuple):
    column: str
    label: str | None = None

    @property
    def name(self) -> str:
        return self.column if self.label is None else f"{self.column}={self.label}"


def choose_features(table: pl.DataFrame) -> tuple[AttributeFeature, ...]:
    numbers, counted = [], []
    for column in table.drop(ID):
        if column.dtype == pl.Float64:
            numbers.append(AttributeFeature(column.name))
            continue
        given = labels(column).list.unique().explode(empty_as_null=True).drop_nulls()
        counts = given.alias("label").value_counts()
        usual = counts.filter(
            pl.col("count").is_between(_RARE * len(table), (1 - _RARE) * len(table))
        )
        counted += [(-count, AttributeFeature(column.name, label)) for label, count in usual.rows()]
    return (*numbers, *(feature for _, feature in sorted(counted)[:_MOST_LABELS]))


def feature_matrix(table: pl.DataFrame, features: Sequence[AttributeFeature]) -> Float32Array:
    """Rows × features."""
    matrix = np.empty((len(table), len(features)), np.float32)
    for at, (column, label) in enumerate(features):
        values = table[column] if label is None else labels(table[column]).list.contains(label)
        matrix[:, at] = values.cast(pl.Float32).to_numpy()
    return matrix
