"""The items in the most lists, among which a reader would spot postage at once."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from recs_core.evaluation.evaluator import EvaluationSums
from recs_core.retrieval.top_k import top_k_of_row
from recs_core.retriever.recipe import Plan
from recs_core.splits.splitter import Split

_SHOWN = 6
_COLUMNS = {"retriever": str, "budget": int, "rank": int, "item_id": str, "share": float}


def most_recommended(sums: EvaluationSums, plans: Mapping[str, Plan], split: Split) -> pl.DataFrame:
    rows = []
    items, shares = np.empty(_SHOWN, np.int32), np.empty(_SHOWN)
    for (name, plan), by_budget in zip(plans.items(), sums.cells.exposure, strict=True):
        for n, exposure in zip(sorted(plan), by_budget, strict=True):
            found = top_k_of_row(exposure / split.n_judged, items, shares)
            rows += [
                (name, n, at + 1, split.train.item_ids[int(items[at])], shares[at])
                for at in range(found)
                if shares[at]
            ]
    return pl.DataFrame(rows, _COLUMNS, orient="row")
