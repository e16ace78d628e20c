"""The tables that describe a dataset rather than measure a retriever."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import numpy as np
import polars as pl

from assets.artifacts.data import InteractionsArtifact
from assets.artifacts.retrieval import read_lists
from assets.dataset import Dataset
from assets.defs.candidates import StoredLists
from recs_core.evaluation.statistics import detectable
from recs_core.splits.splitter import Split

_EXAMPLE_LENGTH = 10
_OF_ALL_FOLDS = (
    *("held_out_rows", "repeat_rows", "unjudged_rows"),
    *("judged_users", "cold_users", "unjudged_users"),
)


def overview_tables(
    dataset: Dataset,
    log: InteractionsArtifact,
    folds: Sequence[StoredLists],
    titles: pl.DataFrame,
    results: Mapping[str, pl.DataFrame],
    notes: Sequence[str],
    fold_luck: float | None,
) -> dict[str, pl.DataFrame]:
    lists = folds[0]
    split, deltas, pairs = lists.split.load(), results["deltas"], results["pairs"]
    # Merges are what is tested; without any, it is the generators against each other.
    errors = (deltas if len(deltas) else pairs).filter(pl.col("std_error") > 0)["std_error"]
    counts = asdict(split.counts)
    counts |= {name: sum(getattr(f.split.counts, name) for f in folds) for name in _OF_ALL_FOLDS}
    users, dropped = counts["judged_users"], log.dropped | lists.split.dropped
    row = {
        "split": dataset.split_kind,
        "split_params": json.dumps(dataset.split_params),
        "synthetic": dataset.source == "demo",
        **dict(log.figures),
        "rows_dropped": sum(dropped.values()),
        "dropped": json.dumps(dropped),
        **counts,
        "folds": len(folds),
        "fold_luck": fold_luck,
        "items": split.train.n_items,
        "detectable_delta": detectable(float(np.median(errors)), users) if len(errors) else None,
        "advice_basis": "validation" if dataset.suite.needs_validation else "held-out",
        "ranker_top": dataset.suite.ranker.top if dataset.suite.ranker else None,
        **dataset.decision.model_dump(),
    }
    titles = titles.rename({"item": "item_id"})
    items = pl.DataFrame({"item_id": split.train.item_ids, "train_users": split.train.popularity})
    all_notes = pl.Series("note", [*notes, *dataset.suite.notes], pl.String)
    return {
        "datasets": pl.DataFrame([row]),
        "notes": all_notes.to_frame().with_row_index("position", 1),
        **{
            name: table.join(titles, "item_id", "left", maintain_order="left")
            for name, table in [
                ("items", items.with_row_index("item_index")),
                ("example", _example(split, lists, dataset.suite.budgets[0])),
            ]
        },
    }


def _example(split: Split, stored: StoredLists, n: int) -> pl.DataFrame:
    histories, held_out = split.block(split.blocks[0])
    judged = np.flatnonzero(histories.lengths)
    user = judged[np.argsort(histories.lengths[judged], kind="stable")[len(judged) // 2]]
    own = slice(user, user + 1)
    answers = held_out.span(own).items
    lists = {"(history)": histories.span(own).items[::-1][:_EXAMPLE_LENGTH], "(held out)": answers}
    for name in stored.plans:
        candidates = read_lists(stored.path(name, n, 0)).cut(n)
        lists[name] = candidates.items[user, : candidates.lengths[user]][:_EXAMPLE_LENGTH]
    rows = [
        (held_out.user_ids[int(user)], name, rank, held_out.item_ids[int(item)], item in answers)
        for name, items in lists.items()
        for rank, item in enumerate(items, 1)
    ]
    return pl.DataFrame(rows, ["user_id", "list", "rank", "item_id", "hit"], orient="row")
