"""Candidate lists that another system made."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recs_core.data.indexing import ascending, index_of
from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.data.settings import Column
from recs_core.errors import InputError
from recs_core.numerics.arrays import NO_INDICES, Arrays, Float64Array, Indices, Mask, offsets
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.generators.timed_lists import as_met
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.top_k import seen_by
from recs_core.splits.splitter import Split

CUT = "{cut}"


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
    KNOWS_NEW_ITEMS = True
    NEEDS_USER = True

    path: str
    """In a backtest each fold has its own lists, and `CUT` in the path stands for its cut."""
    time: Column = None
    """The column that says when each list was served, or "none"."""

    def path_at(self, cut: str) -> str:
        return self.path.replace(CUT, cut)

    @property
    def personal(self) -> bool:
        return False  # the other system may well have served cold users

    def fit(self, train: Interactions) -> Arrays:
        raise InputError(
            f"the lists in {self.path} were made elsewhere, so they cannot be fitted to other rows."
        )

    def index(
        self, lists: pl.DataFrame, split: Split, budgets: Sequence[int] = ()
    ) -> tuple[Arrays, SkippedRows]:
        """The model for a frame of user, item and perhaps `served`, with each list best first."""
        train = split.train
        distinct = lists.unique(keep="first", maintain_order=True)
        known = distinct.filter(pl.col("item").is_in(train.item_ids.implode()))
        fresh = known
        if not split.item_filter.allow_repeats:
            fresh = known.join(
                train.to_rows(), on=["user", "item"], how="anti", maintain_order="left"
            )
        counts = [len(lists), len(distinct), len(known), len(fresh)]
        repeated, unknown, seen = (-np.diff(counts)).tolist()
        if "served" in lists and len(known):
            lists = fresh = self._as_met(fresh, lists["user", "served"].unique(), split, budgets)
        judged = split.held_out.user_ids.head(split.n_judged).unique()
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
        return arrays, SkippedRows(repeated, unknown, seen, missing)

    def _as_met(
        self, lists: pl.DataFrame, servings: pl.DataFrame, split: Split, budgets: Sequence[int]
    ) -> pl.DataFrame:
        if split.held_out.times is None or not len(met := as_met(lists, servings, split, budgets)):
            raise InputError(
                f"no list in {self.path} was served before a held-out row of its user, in at least "
                "one fold. Judge only the period that the lists cover, with --horizon, --folds and "
                '--until. If they were made from the train rows alone, set their `time` to "none".'
            )
        return met

    def without_users(
        self, arrays: Arrays, user_ids: Collection[str], train: Interactions
    ) -> Arrays:
        if (keep := ~np.isin(arrays["user_ids"], list(user_ids))).all():
            return arrays
        lengths = np.diff(arrays["indptr"])
        return {
            "user_ids": arrays["user_ids"][keep],
            "indptr": offsets(lengths[keep]),
            "items": arrays["items"][np.repeat(keep, lengths)],
        }

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        return _Lists(arrays)


class _Lists(Scorer):
    reads_user_ids = True

    def __init__(self, arrays: Arrays) -> None:
        self.user_ids, self.indptr, self.items = (
            arrays[k] for k in ("user_ids", "indptr", "items")
        )
        self.order = np.argsort(self.user_ids, kind="stable")

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        out.fill(-np.inf)
        for request, line in enumerate(out, first):
            listed = self._listed(requests.user_ids[request])
            line[listed] = 1 / np.arange(1, len(listed) + 1)

    def top_k(
        self,
        requests: Requests,
        first: int,
        seen: Rows,
        is_blocked: Mask,
        items: Indices,
        scores: Float64Array,
        lengths: Indices,
    ) -> None:
        for row in range(len(items)):
            listed = self._listed(requests.user_ids[first + row])
            left_out = is_blocked[listed] if len(is_blocked) else np.zeros(len(listed), bool)
            left_out |= np.isin(listed, seen_by(seen.indptr, seen.items, first + row))
            kept = np.flatnonzero(~left_out)[: items.shape[1]]
            lengths[row] = length = len(kept)
            items[row, :length], scores[row, :length] = listed[kept], 1 / (kept + 1)

    def _listed(self, user_id: str) -> Indices:
        at = bisect_left(self.order, user_id, key=self.user_ids.__getitem__)
        if at == len(self.order) or self.user_ids[row := self.order[at]] != user_id:
            return NO_INDICES
        return self.items[self.indptr[row] : self.indptr[row + 1]]
