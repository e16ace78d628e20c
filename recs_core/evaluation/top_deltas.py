"""Whether a difference between first stages, or between budgets, survives the ranker."""

from collections.abc import Collection

import numpy as np
import polars as pl

from recs_core.evaluation.paired import Estimate, Luck
from recs_core.evaluation.segments import JUDGED
from recs_core.evaluation.statistics import ALPHA, half_width, holm_once_each, p_values, verdicts
from recs_core.evaluation.tables import CELL, long
from recs_core.evaluation.top_lists import TopLists

_KEY = [*CELL, "metric"]
_TESTED = ("recall", "ndcg")
_FIGURES = (
    "delta",
    "ci_low",
    "ci_high",
    "p_value",
    "verdict",
    "folds_won",
    "ceiling_delta",
    "share",
)


def luck_at_top(lists: TopLists) -> Luck:
    judged, outcomes = lists.outcomes.segment(JUDGED), lists.outcomes
    recalls = (lists.ranked(judged, n)["recall"] for n in outcomes.budgets)
    return Luck.of(judged.units, recalls, len(outcomes.retrievers))


def ranked_deltas(
    lists: TopLists, baseline: str, generators: Collection[str], luck: Luck
) -> pl.DataFrame:
    """Each retriever against the baseline, and each merge against the best ranked generator."""
    pairs, is_single = _pairs(lists, luck), pl.col("retriever").is_in(list(generators))
    versus_baseline = _judged(pairs.filter(other=baseline).with_columns(rivals=1))
    singles = pairs.filter(~is_single, pl.col("other").is_in(list(generators)))
    best = singles.with_columns(rivals=pl.len().over(_KEY)).sort("delta", maintain_order=True)
    best = _judged(best.unique(_KEY, keep="first", maintain_order=True))
    # Where the best generator is the baseline, it is one comparison with one verdict.
    best = best.update(versus_baseline[*_KEY, "other", "verdict"], on=[*_KEY, "other"])

    rivals = singles.join(best.select(*_KEY, "verdict", best="other"), _KEY, maintain_order="left")
    clear = (pl.col("delta") > 0) & (pl.col("p_verdict") * len(best) < ALPHA)
    beaten = (pl.col("verdict") == "pays") | (clear & (pl.col("other") != pl.col("best")))
    beats = rivals.group_by(_KEY).agg(beats=pl.col("other").filter(beaten))
    versus_best = best.join(beats, _KEY).select(
        *_KEY, "beats", pl.col(_FIGURES).name.suffix("_vs_best_single"), best_single="other"
    )
    return versus_baseline.select(*_KEY, *_FIGURES, baseline="other").join(
        versus_best, _KEY, "left", maintain_order="left"
    )


def _pairs(lists: TopLists, luck: Luck) -> pl.DataFrame:
    judged, names, parts = lists.outcomes.segment(JUDGED), lists.outcomes.retrievers, []
    units = judged.units
    for n in lists.outcomes.budgets:
        values, ceiling = lists.ranked(judged, n), units.mean(lists.ceiling(judged, n))
        for metric in _TESTED:
            gap = Estimate._make(map(np.ravel, units.each_pair(values[metric])))
            reach, p = half_width(gap.error, units.n_users), p_values(*gap[:2], units.n_users)
            parts.append(
                long(
                    {"budget": [n], "metric": [metric], "retriever": names, "other": names},
                    delta=gap.mean,
                    ci_low=gap.mean - reach,
                    ci_high=gap.mean + reach,
                    p_value=p,
                    p_verdict=np.maximum(p, luck.p_values(gap)),
                    folds_won=gap.folds_won,
                    ceiling_delta=ceiling[:, None] - ceiling,
                )
            )
    has_share = (pl.col("metric") == "recall") & (pl.col("ceiling_delta") > 0)
    share = pl.when(has_share).then(pl.col("delta") / pl.col("ceiling_delta"))
    return pl.concat(parts).with_columns(share=share)


def _judged(rows: pl.DataFrame) -> pl.DataFrame:
    """Each metric's rows are one Holm family."""
    p, tested = np.ones(len(rows)), rows.with_row_index().filter(pl.col("delta") != 0)
    for _, own in tested.group_by("metric"):
        p[own["index"]] = holm_once_each(own["p_verdict"].to_numpy(), own["delta", "ci_low"])
    found = verdicts(rows["delta"].to_numpy(), p, rows["rivals"].to_numpy())
    return rows.with_columns(verdict=pl.Series(found, dtype=pl.String))


def enough_budgets(lists: TopLists, luck: Luck) -> pl.DataFrame:
    """For each retriever, the smallest budget that no larger one clearly beats in top recall."""
    judged, budgets, rows = lists.outcomes.segment(JUDGED), lists.outcomes.budgets, []
    units, recalls = judged.units, np.array([lists.ranked(judged, n)["recall"] for n in budgets])
    for name, own in zip(lists.outcomes.retrievers, recalls.swapaxes(0, 1), strict=True):
        for at, n in enumerate(budgets):
            gap = units.estimate(own[at:] - own[at])
            p = np.maximum(p_values(gap.mean, gap.error, units.n_users), luck.p_values(gap))
            if not ((gap.mean > 0) & (p < ALPHA)).any():
                gain, reach = gap.mean[-1], half_width(gap.error, units.n_users)[-1]
                rows.append((name, n, units.mean(own)[at], gain, gain - reach, gain + reach))
                break
    columns = ["retriever", "budget", "ranked", "delta", "ci_low", "ci_high"]
    return pl.DataFrame(rows, columns, orient="row").fill_nan(None)
