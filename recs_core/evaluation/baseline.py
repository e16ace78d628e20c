"""Every retriever against the baseline, in every segment; and whether it may replace it."""

from collections.abc import Callable

import numpy as np
import polars as pl

from recs_core.evaluation.decision import Decision
from recs_core.evaluation.outcomes import Outcomes, Sample
from recs_core.evaluation.paired import Luck
from recs_core.evaluation.segments import EVERYONE, JUDGED
from recs_core.evaluation.statistics import ALPHA, half_width, holm_once_each, p_values, verdicts
from recs_core.numerics.arrays import Float64Array

Recalls = Callable[[Sample, int], Float64Array]


def versus_baseline(
    outcomes: Outcomes, luck: Luck, decision: Decision, recalls: Recalls = Sample.recalls
) -> pl.DataFrame:
    """`recalls` is for the retrievers. The baseline always counts as it is."""
    rows = pl.concat(
        _compared(sample, n, recalls(sample, n), luck, decision.baseline)
        for sample in outcomes.segments()
        for n in outcomes.budgets
        if len(sample.rows)
    )
    is_overall = pl.col("segment").is_in([EVERYONE, JUDGED])
    own_tests = pl.Series(np.ones(len(rows)))
    for _, own in rows.with_row_index().group_by("retriever", overall=is_overall):
        own_tests[own["index"]] = _corrected(own)
    # Each of the gate's two tests is one-sided, and so wrong half as often as ALPHA.
    allowed = pl.when(is_overall).then(decision.margin * pl.col("baseline_recall")).otherwise(0)
    return rows.with_columns(
        verdict=pl.Series(verdicts(rows["delta"].to_numpy(), _corrected(rows))),
        fails_gate=(pl.col("delta") < -allowed) & (own_tests < ALPHA),
    ).drop("p_verdict", "std_error")


def _corrected(rows: pl.DataFrame) -> Float64Array:
    return holm_once_each(rows["p_verdict"].to_numpy(), rows["budget", "delta", "std_error"])


def _compared(
    sample: Sample, budget: int, recalls: Float64Array, luck: Luck, baseline: str
) -> pl.DataFrame:
    names, units = sample.outcomes.names, sample.units
    theirs = sample.recalls(budget)[[names.index(baseline)]]
    gap, users = units.estimate(recalls - theirs), units.n_users
    reach, folds = half_width(gap.error, users), len(units.by_fold)
    # However alike a few users' differences are, they are no surer than that many coin tosses.
    least = 0.5 ** np.maximum(0, np.minimum((recalls != theirs).sum(axis=1), users) - 1)
    columns = {
        "retriever": names,
        "budget": budget,
        "segment": sample.name,
        "baseline": baseline,
        "recall": units.mean(recalls),
        "baseline_recall": units.mean(theirs)[0],
        "delta": gap.mean,
        "ci_low": gap.mean - reach,
        "ci_high": gap.mean + reach,
        "std_error": gap.error,
        "p_value": p_values(gap.mean, gap.error, users),
        "p_verdict": np.maximum(luck.p_values(gap, users, folds), least),
        "folds": folds,
        "folds_won": gap.folds_won,
        "users": users,
    }
    table = pl.DataFrame(columns, nan_to_null=True)
    return table.filter(pl.col("retriever").is_in([*sample.outcomes.retrievers, baseline]))
