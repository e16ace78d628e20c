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

_TESTED_USERS = 10


def versus_baseline(
    outcomes: Outcomes, luck: Luck, decision: Decision, recalls: Recalls = Sample.recalls
) -> pl.DataFrame:
    """`recalls` is for the retrievers. The baseline always counts as it is."""
    judged, parts = len(outcomes.segment(JUDGED).units.users), []
    for sample in (each for each in outcomes.segments() if len(each.rows)):
        own = luck.for_share(len(sample.units.users) / judged, len(sample.units.by_fold))
        parts += [
            _compared(sample, n, recalls(sample, n), own, decision.baseline)
            for n in outcomes.budgets
        ]
    rows, is_overall = pl.concat(parts), pl.col("segment").is_in([EVERYONE, JUDGED])

    # The gate asks about one retriever, in two one-sided tests, each wrong half as often as ALPHA.
    p_gate = np.ones(len(rows))
    for _, family in rows.with_row_index().group_by("retriever", overall=is_overall):
        p_gate[family["index"]] = _corrected(family)
    allowed = pl.when(is_overall).then(decision.margin * pl.col("baseline_recall")).otherwise(0)
    return rows.with_columns(
        verdict=pl.Series(verdicts(rows["delta"].to_numpy(), _corrected(rows))),
        fails_gate=(pl.col("delta") < -allowed) & pl.Series(p_gate < ALPHA),
    ).drop("p_verdict", "std_error")


def _corrected(rows: pl.DataFrame) -> Float64Array:
    """A segment of a handful of users gets no verdict, and so costs the others nothing."""
    p, tested = (
        np.ones(len(rows)),
        rows.with_row_index("at").filter(pl.col("users") >= _TESTED_USERS),
    )
    alike = tested["budget", "delta", "std_error"]
    p[tested["at"]] = holm_once_each(tested["p_verdict"].to_numpy(), alike)
    return p


def _compared(
    sample: Sample, budget: int, recalls: Float64Array, luck: Luck, baseline: str
) -> pl.DataFrame:
    names, units = sample.outcomes.names, sample.units
    theirs = sample.recalls(budget)[[names.index(baseline)]]
    gap, users = units.estimate(recalls - theirs), units.n_users
    reach, p = half_width(gap.error, users), p_values(gap.mean, gap.error, users)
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
        "p_value": p,
        "p_verdict": np.max([p, least, luck.p_values(gap)], axis=0),
        "folds": luck.folds,
        "folds_won": gap.folds_won,
        "users": users,
    }
    table = pl.DataFrame(columns, nan_to_null=True)
    return table.filter(pl.col("retriever").is_in([*sample.outcomes.retrievers, baseline]))
