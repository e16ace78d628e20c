"""Candidate lists that another system made."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.data.interactions import Interactions, ascending, index_of
from recs_core.errors import InputError
from recs_core.numerics.arrays import Arrays, Float64Array, offsets
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.scoring import Scorer
from recs_core.splits.splitter import Split


@dataclass(frozen=True)
class SkippedRows:
    """What was wrong with the lists."""

    repeated_items: int
    unknown_items: int
    seen_items: int
    missing_users: int


class Imported(Generator):
    """An item scores one over its rank. Items that are not on a user's list are never filler."""

    KIND = "Imported"

    path: str

    @property
    def personal(self) -> bool:
        return False  # the other system may well have served cold users

    def fit(self, train: Interactions) -> Arrays:
        raise InputError(
            f"the lists in {self.path} were made elsewhere, so they cannot be fitted to other rows."
        )

    def index(self, lists: pl.DataFrame, split: Split) -> tuple[Arrays, SkippedRows]:
        """The model for a frame of user and item, with each user's rows best first."""
        train = split.train
        distinct = lists.unique(["user", "item"], keep="first", maintain_order=True)
        known = distinct.filter(pl.col("item").is_in(train.item_ids.implode()))
        fresh = known
        if not split.item_filter.allow_repeats:
            fresh = known.join(
                train.to_rows(), on=["user", "item"], how="anti", maintain_order="left"
            )
        judged = split.held_out.user_ids.head(split.counts.judged_users)
        missing = int((~judged.is_in(lists["user"].unique().implode())).sum())
        if known.is_empty() or missing == len(judged):
            raise InputError(
                f"{self.path} names no judged user or no train item. Check that it writes ids as "
                "the data does."
            )
        user_ids = ascending(known["user"])
        users = index_of(fresh["user"], user_ids).to_numpy()
        items = index_of(fresh["item"], train.item_ids).to_numpy()
        arrays: Arrays = {
            "user_ids": np.array(user_ids.to_list(), np.str_),
            "indptr": offsets(np.bincount(users, minlength=len(user_ids))),
            "items": items[np.argsort(users, kind="stable")],
        }
        counts = [len(lists), len(distinct), len(known), len(fresh)]
        repeated, unknown, seen = (-np.diff(counts)).tolist()
        return arrays, SkippedRows(repeated, unknown, seen, missing)

    def scorer(self, arrays: Arrays, histories: Interactions) -> Scorer:
        rows = _rows_of(histories.user_ids.to_list(), arrays["user_ids"])
        indptr, items = arrays["indptr"], arrays["items"]

        def score(first: int, out: Float64Array) -> None:
            out.fill(-np.inf)
            for line, row in zip(out, rows[first : first + len(out)], strict=True):
                if row is not None:
                    listed = items[indptr[row] : indptr[row + 1]]
                    line[listed] = 1 / np.arange(1, len(listed) + 1)

        return score


def _rows_of(wanted: list[str], user_ids: NDArray[np.str_]) -> list[int | None]:
    """Without Polars, whose threads a forked worker does not have."""
    if len(wanted) == 1:  # a request
        return [*np.flatnonzero(user_ids == wanted[0]).tolist(), None][:1]
    row_of = {user_id: row for row, user_id in enumerate(user_ids.tolist())}
    return [row_of.get(user_id) for user_id in wanted]
