"""Which retriever found which held-out pair. All that needs more than a sum comes from this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.data.details import SEVERAL, WEIGHT, is_segment
from recs_core.data.interactions import Interactions
from recs_core.evaluation.paired import Units
from recs_core.evaluation.segments import (
    COLD,
    EVERYONE,
    ITEM_SEGMENTS,
    JUDGED,
    USER_SEGMENTS,
    Segments,
)
from recs_core.numerics.arrays import Float64Array, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.merges.base import POPULAR

Bits = NDArray[np.uint8]

_MOST_VALUES = 30
"""A column's less common values make up one segment together."""


def outcome_rows(
    histories: Interactions, held_out: Interactions, segments: Segments, found: Sequence[Mask]
) -> pl.DataFrame:
    """One row a held-out pair. For each budget, `found` is pairs × (retrievers, `MostPopular`)."""
    users, thirds = held_out.users(), pl.Series(USER_SEGMENTS[1:], dtype=pl.Enum(USER_SEGMENTS))
    of_users = thirds.gather(segments.of_users(histories.lengths)[1:].argmax(axis=0))
    of_items = pl.Series(ITEM_SEGMENTS, dtype=pl.Enum(ITEM_SEGMENTS))
    rows = held_out.to_rows().drop("time", strict=False)
    return rows.rename({"user": "user_id", "item": "item_id"}).with_columns(
        pl.col(pl.Categorical).cast(pl.String),
        fold=pl.lit(1, pl.Int32),
        history=of_users.gather(users),
        popularity=of_items.gather(segments.of_items[held_out.items]),
        stands_for=np.where(histories.lengths, 1.0, segments.cold_weight)[users],
        found=np.hstack([np.packbits(each, axis=1) for each in found]),
    )


@dataclass(frozen=True, eq=False)
class Outcomes:
    rows: pl.DataFrame
    """Of `outcome_rows`, for one fold or for several."""
    retrievers: list[str]
    budgets: list[int]

    @cached_property
    def names(self) -> list[str]:
        """The retrievers, and `MostPopular` if it is not among them."""
        return list(dict.fromkeys([*self.retrievers, POPULAR]))

    @cached_property
    def found(self) -> Bits:
        """Pairs × budgets × bytes."""
        bits = self.rows["found"].to_numpy(writable=True)
        return np.ascontiguousarray(bits).reshape(len(self.rows), len(self.budgets), -1)

    @cached_property
    def visits(self) -> Int64Array:
        """A number for each user in each fold, by row."""
        changes = pl.col("fold").rle_id().cast(pl.Int64) + pl.col("user_id").rle_id()
        return self.rows.select(changes).to_series().to_numpy()

    def segment(self, name: str) -> "Sample":
        return next(sample for sample in self.segments() if sample.name == name)

    def segments(self) -> Iterator["Sample"]:
        """The item segments are of judged users, and the log's own segments of everyone."""
        history, popularity = self.rows["history"], self.rows["popularity"]
        yield Sample(JUDGED, self, judged := history != COLD)
        yield from (Sample(name, self, history == name) for name in USER_SEGMENTS[1:])
        yield from (Sample(name, self, judged & (popularity == name)) for name in ITEM_SEGMENTS)
        yield Sample(EVERYONE, self, history.is_not_null())
        for prefix in filter(is_segment, self.rows.columns):
            yield from self._by_value(prefix)

    def _by_value(self, prefix: str) -> Iterator["Sample"]:
        column = self.rows[prefix].alias("cell")
        cells = column.value_counts().with_columns(value=pl.col("cell").str.split(SEVERAL))
        cells = cells.explode("value", empty_as_null=True)
        values = cells.group_by("value").agg(pl.sum("count"), "cell")
        common = values.sort("count", "value", descending=[True, False]).head(_MOST_VALUES)
        for value, _, own in common.iter_rows():
            yield Sample(prefix + value, self, column.is_in(own))
        if len(others := cells.join(common, "value", "anti")):
            yield Sample(f"{prefix}(all others)", self, column.is_in(others["cell"].implode()))


@dataclass(frozen=True, eq=False)
class Sample:
    """A segment's held-out pairs, and the users in each fold who have any: its `units`."""

    name: str
    outcomes: Outcomes
    includes: pl.Series

    @cached_property
    def rows(self) -> Int64Array:
        return self.includes.arg_true().cast(pl.Int64).to_numpy(writable=True)

    @cached_property
    def _starts(self) -> Int64Array:
        """Where in `rows` each unit starts, and the last ends."""
        changes = np.diff(self.outcomes.visits[self.rows], prepend=-1, append=-2)
        return np.flatnonzero(changes)

    @cached_property
    def _firsts(self) -> pl.DataFrame:
        columns = self.outcomes.rows["user_id", "fold", "stands_for", "history"]
        return columns[self.rows[self._starts[:-1]]]

    @cached_property
    def units(self) -> Units:
        return Units.of(*self._firsts["user_id", "fold", "stands_for"])

    @cached_property
    def is_cold(self) -> Mask:
        return (self._firsts["history"] == COLD).to_numpy()

    @property
    def sizes(self) -> Int64Array:
        """Each unit's number of pairs."""
        return np.diff(self._starts)

    def totals(self, values: NDArray[Any]) -> Float64Array:
        """From all pairs × anything to anything × units."""
        return np.add.reduceat(values[self.rows].astype(np.float64), self._starts[:-1]).T

    def recalls(self, budget: int) -> Float64Array:
        """`Outcomes.names` × units."""
        return self._found_of(budget, np.ones(len(self.rows))) / self.sizes

    def weighted_recall(self, budget: int) -> Float64Array:
        """By name, the weight of all hits over that of all pairs. NaN if nothing weighs."""
        worth = (self.outcomes.rows[WEIGHT] * self.outcomes.rows["stands_for"]).to_numpy()
        found = self._found_of(budget, weights := worth[self.rows]).sum(axis=1)
        return np.asarray(found / (weights.sum() or np.nan))

    def _found_of(self, budget: int, weights: Float64Array) -> Float64Array:
        sums = np.zeros((len(self.outcomes.names), len(self._starts) - 1))
        at = self.outcomes.budgets.index(budget)
        _sum_found(self.outcomes.found, at, self.rows, self._starts, weights, sums)
        return sums


@kernel
def _sum_found(
    found: Bits,
    budget: int,
    rows: Int64Array,
    starts: Int64Array,
    weights: Float64Array,
    sums: Float64Array,
) -> None:
    own = np.empty(len(sums))
    for unit in range(len(starts) - 1):
        own[:] = 0
        for at in range(starts[unit], starts[unit + 1]):
            for byte in range((len(own) + 7) >> 3):
                bits = found[rows[at], budget, byte]
                if bits:
                    for name in range(8 * byte, min(8 * byte + 8, len(own))):
                        own[name] += weights[at] * ((bits >> (7 - (name & 7))) & 1)
        for name in range(len(own)):
            sums[name, unit] = own[name]
