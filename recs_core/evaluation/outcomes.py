"""Which retriever found which held-out item. All that needs more than a sum comes from this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.comparison.paired import Sample
from recs_core.data.details import SEVERAL, WEIGHT, is_segment
from recs_core.data.requests import HeldOut
from recs_core.data.segment_names import (
    COLD,
    EVERYONE,
    GUESTS,
    ITEM_SEGMENTS,
    JUDGED,
    USER_SEGMENTS,
)
from recs_core.evaluation.segments import Segments
from recs_core.numerics.arrays import Float64Array, Int64Array, Mask
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.hits import Hits

Bits = NDArray[np.uint8]

RECALL, WEIGHTED = "recall", "recall_weighted"
LABELS = pl.col("^(user_id|request)$")
"""The columns of `HeldOut.labels`."""
_MOST_VALUES = 30
"""A column's less common values make up one segment together."""


def found_by(lists: Mapping[int, CandidateLists], held_out: HeldOut) -> Mask:
    """Budgets × held-out rows, for one retriever."""
    return np.array([Hits.find(each, held_out, n).found() for n, each in lists.items()])


def outcome_rows(
    held_out: HeldOut, segments: Segments, found: Mapping[Any, Sequence[Mask]]
) -> pl.DataFrame:
    """One row for each item that a request wants. `found` has each variant's `found_by`."""
    owners = held_out.groups()
    histories = pl.Series(USER_SEGMENTS[1:], dtype=pl.Enum(USER_SEGMENTS))
    of_requests = histories.gather(segments.of_requests(held_out)[1:].argmax(axis=0))
    of_items = pl.Series(ITEM_SEGMENTS, dtype=pl.Enum(ITEM_SEGMENTS))
    rows = held_out.to_rows().drop("user", "time", strict=False).rename({"item": "item_id"})
    return (
        held_out.labels()[owners]
        .hstack(rows)
        .with_columns(
            pl.col(pl.Categorical).cast(pl.String),
            starts_request=np.diff(owners, prepend=-1) > 0,
            history=of_requests.gather(owners),
            popularity=of_items.gather(segments.of_items[held_out.items]),
            sample_weight=np.where(held_out.is_judged, 1.0, segments.cold_weight)[owners],
            **{str(variant): _as_bits(each) for variant, each in found.items()},
        )
    )


def _as_bits(found: Sequence[Mask]) -> Bits:
    by_row = np.transpose(found)  # rows × budgets × retrievers
    return np.packbits(by_row, axis=2).reshape(len(by_row), -1)


@dataclass(frozen=True, eq=False)
class Outcomes:
    rows: pl.DataFrame
    """Of `outcome_rows`, each with the number of its `fold`."""
    retrievers: tuple[str, ...]
    budgets: tuple[int, ...]

    @classmethod
    def pooled(cls, folds: Sequence["Outcomes"]) -> "Outcomes":
        return cls(numbered([fold.rows for fold in folds]), folds[0].retrievers, folds[0].budgets)

    @property
    def metrics(self) -> tuple[str, ...]:
        return (RECALL, WEIGHTED) if WEIGHT in self.rows else (RECALL,)

    @cached_property
    def requests(self) -> Int64Array:
        """Each row's request."""
        return np.cumsum(self.rows["starts_request"].to_numpy())

    def segment(self, name: str) -> "Segment":
        return next(segment for segment in self.segments() if segment.name == name)

    def segments(self) -> Iterator["Segment"]:
        """The item segments are of judged users, and the log's own segments of everyone."""
        history, popularity = self.rows["history"], self.rows["popularity"]
        is_judged = history != COLD
        yield Segment(JUDGED, self, is_judged)
        impossible = COLD if "request" in self.rows else GUESTS
        for name in (each for each in USER_SEGMENTS[1:] if each != impossible):
            yield Segment(name, self, history == name)
        for name in ITEM_SEGMENTS:
            yield Segment(name, self, is_judged & (popularity == name), of_users=False)
        yield Segment(EVERYONE, self, history.is_not_null())
        for prefix in filter(is_segment, self.rows.columns):
            yield from self._by_value(prefix)

    def _by_value(self, prefix: str) -> Iterator["Segment"]:
        column = self.rows[prefix].alias("cell")
        of_users = self._mixed_share(prefix, "user_id") < self._mixed_share(prefix, "item_id")
        cells = column.value_counts().with_columns(value=pl.col("cell").str.split(SEVERAL))
        cells = cells.explode("value", empty_as_null=True)
        values = cells.group_by("value").agg(pl.sum("count"), "cell")
        common = values.sort("count", "value", descending=[True, False]).head(_MOST_VALUES)
        for value, _, own in common.iter_rows():
            yield Segment(prefix + value, self, column.is_in(own), of_users)
        if len(others := cells.join(common, "value", "anti")):
            is_other = column.is_in(others["cell"].implode())
            yield Segment(f"{prefix}(all others)", self, is_other, of_users)

    def _mixed_share(self, column: str, owner: str) -> float:
        """The share of users or of items that have several values. A country belongs to a user,
        and a genre to an item."""
        is_mixed = self.rows.group_by(owner).agg(pl.col(column).n_unique() > 1)[column]
        return int(is_mixed.sum()) / len(is_mixed)


def numbered(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Each fold's rows, with its number."""
    return pl.concat(t.with_columns(fold=pl.lit(n, pl.Int32)) for n, t in enumerate(tables, 1))


@dataclass(frozen=True, eq=False)
class Segment:
    """Some of the held-out rows, and the requests that want any of them."""

    name: str
    outcomes: Outcomes
    includes: pl.Series
    of_users: bool = True
    """If not, it is a group of items."""

    @cached_property
    def rows(self) -> Int64Array:
        return self.includes.arg_true().cast(pl.Int64).to_numpy(writable=True)

    @cached_property
    def starts(self) -> Int64Array:
        """Where in `rows` each request starts, and the last ends."""
        return np.flatnonzero(np.diff(self.outcomes.requests[self.rows], prepend=-1, append=-2))

    @cached_property
    def requests(self) -> pl.DataFrame:
        columns = self.outcomes.rows.select(LABELS, "fold", "sample_weight", "history")
        return columns[self.rows[self.starts[:-1]]].with_columns(
            user=pl.col("user_id").rank("dense") - 1
        )

    def hits(self, variant: str, budget: int) -> Float64Array:
        """Requests × retrievers."""
        return self._sum_found(variant, budget, np.ones(len(self.rows)))

    def sample(self, variant: str, budget: int, metric: str = RECALL) -> Sample:
        if metric == RECALL:
            return self.sample_of(self.hits(variant, budget) / np.diff(self.starts)[:, None])
        rows = self.outcomes.rows
        weights = (rows[WEIGHT] * rows["sample_weight"]).to_numpy()[self.rows]
        wanted = np.add.reduceat(weights, self.starts[:-1])
        return self._sample(self._sum_found(variant, budget, weights), wanted)

    def sample_of(self, values: Float64Array) -> Sample:
        """For a figure that is the mean of these values, requests × retrievers."""
        weights = self.requests["sample_weight"].to_numpy()
        return self._sample(values * weights[:, None], weights)

    def _sample(self, totals: Float64Array, sizes: Float64Array) -> Sample:
        users, folds = (self.requests[name].cast(pl.Int64).to_numpy() for name in ("user", "fold"))
        return Sample(totals, sizes, users, folds)

    def _sum_found(self, variant: str, budget: int, weights: Float64Array) -> Float64Array:
        rows = self.outcomes.rows
        retrievers = self.outcomes.retrievers
        budgets = self.outcomes.budgets
        bits = rows[variant].to_numpy().reshape(len(rows), len(budgets), -1)
        sums = np.zeros((len(self.starts) - 1, len(retrievers)))
        _sum_bits(bits[self.rows, budgets.index(budget)], self.starts, weights, sums)
        return sums


@kernel
def _sum_bits(bits: Bits, starts: Int64Array, weights: Float64Array, sums: Float64Array) -> None:
    for request in range(len(sums)):
        for row in range(starts[request], starts[request + 1]):
            for byte in range(bits.shape[1]):
                eight = bits[row, byte]
                if eight:
                    for column in range(8 * byte, min(8 * byte + 8, sums.shape[1])):
                        sums[request, column] += weights[row] * ((eight >> (7 - (column & 7))) & 1)
