"""The tables that describe a dataset rather than measure a retriever."""

import json
from collections.abc import Mapping

import numpy as np
import polars as pl

from recs_core.comparison.statistics import detectable
from recs_core.evaluation.tables import without
from recs_core.experiment.summary import Summary
from recs_core.retriever.recipe import Variant

_EXAMPLE_LENGTH = 10


def overview_tables(
    summary: Summary, tables: Mapping[str, pl.DataFrame]
) -> dict[str, pl.DataFrame]:
    method, inputs = summary.method, summary.inputs
    train = inputs[method.split].load().train
    items = pl.DataFrame({"item_id": train.item_ids, "train_users": train.popularity})
    titles = inputs[method.titles].rename({"item": "item_id"})
    most = without(
        inputs[method.first.evaluation].most_recommended, method.experiment.suite.unlisted
    )
    return {
        "most_recommended": most.join(titles, "item_id", "left", maintain_order="left"),
        "datasets": pl.DataFrame([_about(summary, tables) | {"items": train.n_items}]),
        "items": items.with_row_index("item_index").join(
            titles, "item_id", "left", maintain_order="left"
        ),
        "example": _example(summary).join(titles, "item_id", "left", maintain_order="left"),
    }


def _about(summary: Summary, tables: Mapping[str, pl.DataFrame]) -> dict[str, object]:
    method, inputs = summary.method, summary.inputs
    experiment, loaded = method.experiment, inputs[method.rows]
    # Merges are what is tested; without any, it is the generators against each other.
    tested = tables["deltas"] if len(tables["deltas"]) else tables["pairs"]
    errors = tested.filter(pl.col("std_error") > 0)["std_error"]
    users = summary.counts["judged_users"]
    return {
        "placement": str(experiment.placement),
        "allow_repeats": experiment.splitter.allow_repeats,
        "split": experiment.split_kind,
        "split_params": json.dumps(experiment.split_params),
        "synthetic": experiment.is_synthetic,
        "fingerprint": loaded.fingerprint,
        "rows_read": loaded.rows_read,
        "rows_dropped": sum(summary.dropped.values()),
        "dropped": json.dumps(summary.dropped),
        **summary.counts,
        "folds": len(inputs.folds),
        "fold_luck": inputs[method.compared].fold_effect,
        "detectable_delta": detectable(float(np.median(errors)), users) if len(errors) else None,
        "advice_basis": experiment.suite.advice_basis,
        "ranker_top": experiment.suite.ranker.top if experiment.suite.ranker else None,
        **experiment.decision.model_dump(),
    }


def _example(summary: Summary) -> pl.DataFrame:
    """The judged request of the first block that knows a median number of rows."""
    method, inputs = summary.method, summary.inputs
    split = inputs[method.split].load()
    requests, held_out = split.batch(split.blocks[0])
    judged = np.flatnonzero(held_out.is_judged)
    request = int(judged[np.argsort(requests.lengths[judged], kind="stable")[len(judged) // 2]])
    answers = held_out.rows_of(request)[0]
    lists = {
        "(history)": requests.rows_of(request)[0][::-1][:_EXAMPLE_LENGTH],
        "(held out)": answers,
    }
    for name, plan in method.plans(inputs, Variant.PLAIN).items():
        stage, own = method.first.lists_of(inputs, name, n := min(plan))
        candidates = inputs[stage].block(0)[own].cut(min(n, _EXAMPLE_LENGTH))
        lists[name] = candidates.items[request, : candidates.lengths[request]]
    rows = [
        (held_out.user_ids[request], name, rank, held_out.item_ids[int(item)], item in answers)
        for name, items in lists.items()
        for rank, item in enumerate(items, 1)
    ]
    return pl.DataFrame(rows, ["user_id", "list", "rank", "item_id", "hit"], orient="row")
