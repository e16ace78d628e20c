"""Every retriever against the baseline, in every segment; and whether it may replace it."""

import numpy as np
import polars as pl

from recs_core.evaluation.decision import Decision
from recs_core.evaluation.outcomes import Outcomes, Sample
from recs_core.evaluation.paired import Luck, Units
from recs_core.evaluation.segments import COLD, EVERYONE, JUDGED
from recs_core.evaluation.shipping import Shipping
from recs_core.evaluation.statistics import ALPHA, half_width, holm_once_each, p_values, verdicts
from recs_core.numerics.arrays import Float64Array, Mask

_TESTED_USERS = 10
_COLLAPSE_P = 0.001


def versus_baseline(
    outcomes: Outcomes, shipping: Shipping, luck: Luck, decision: Decision
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """For the retrievers as they are, and with their fallbacks. The baseline never gets one."""
    judged, as_they_are, with_fallbacks = len(outcomes.segment(JUDGED).units.users), [], []
    for sample in (each for each in outcomes.segments() if len(each.rows)):
        own = luck.for_share(len(sample.units.users) / judged, len(sample.units.by_fold))
        for n in outcomes.budgets:
            theirs = (recalls := sample.recalls(n))[[outcomes.names.index(decision.baseline)]]
            as_they_are.append(rows := _compared(sample, n, recalls, theirs, own))
            if sample.is_cold.any():
                rows = _compared(
                    sample, n, shipping.with_fallbacks(recalls, sample, n), theirs, own
                )
            with_fallbacks.append(rows)
    shown = pl.col("retriever").is_in([*outcomes.retrievers, decision.baseline])
    first, second = (
        _judged(pl.concat(parts).filter(shown), decision) for parts in (as_they_are, with_fallbacks)
    )
    return first, second


def agreeing(versus: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """One comparison gets one verdict, though it stands in several families of tests.

    `known` holds verdicts on a `retriever` against a `baseline` for the judged users, and these
    win. Without cold users, the segments `everyone` and `all` are one comparison too.
    """
    key = ["retriever", "baseline", "budget"]
    opposite = pl.col("verdict").replace({"pays": "loses", "loses": "pays"})
    verdicts = [known, known.select("budget", opposite, retriever="baseline", baseline="retriever")]
    same_users = [JUDGED] if COLD in versus["segment"] else [JUDGED, EVERYONE]
    if EVERYONE in same_users:
        verdicts.append(versus.filter(segment=EVERYONE))
    schema = versus[*key, "verdict"].schema
    first = pl.concat(each[schema.names()].cast(schema) for each in verdicts).unique(
        key, keep="first"
    )
    in_each = first.join(pl.DataFrame({"segment": same_users}), how="cross")
    return versus.update(in_each, on=[*key, "segment"])


def _judged(rows: pl.DataFrame, decision: Decision) -> pl.DataFrame:
    is_overall = pl.col("segment").is_in([EVERYONE, JUDGED])
    p_verdict = _corrected_within(rows, pl.col("segment") == EVERYONE)
    # The gate asks about one retriever, in two one-sided tests, each wrong half as often as ALPHA.
    p_gate = _corrected_within(rows, pl.struct("retriever", overall=is_overall))
    allowed = pl.when(is_overall).then(decision.margin * pl.col("baseline_recall")).otherwise(0)
    is_worse = (pl.col("delta") < -allowed) & pl.Series(p_gate < ALPHA)
    return rows.with_columns(
        baseline=pl.lit(decision.baseline),
        verdict=pl.Series(verdicts(rows["delta"].to_numpy(), p_verdict)),
        fails_gate=is_worse | pl.col("collapsed"),
    ).drop("p_verdict", "std_error")


def _corrected_within(rows: pl.DataFrame, family: pl.Expr) -> Float64Array:
    """A segment of a handful of users gets no verdict, and so costs the others nothing."""
    p, tested = np.ones(len(rows)), rows.with_row_index().filter(pl.col("users") >= _TESTED_USERS)
    for _, own in tested.group_by(family=family):
        alike = own["budget", "delta", "std_error"]
        p[own["index"]] = holm_once_each(own["p_verdict"].to_numpy(), alike)
    return p


def _collapsed(units: Units, recalls: Float64Array, theirs: Float64Array) -> Mask:
    """Whether the latest fold alone shows a break, which the pool would take for luck."""
    users = int((latest := units.by_fold[0]).sum())
    alone = units.within(latest)
    gap = alone.estimate((recalls - theirs)[:, latest])
    is_clear = p_values(gap.mean, gap.error, users) < _COLLAPSE_P
    return np.asarray(is_clear & (gap.mean < -alone.mean(theirs[:, latest]) / 2))


def _compared(
    sample: Sample, budget: int, recalls: Float64Array, theirs: Float64Array, luck: Luck
) -> pl.DataFrame:
    names, units = sample.outcomes.names, sample.units
    gap, users = units.estimate(recalls - theirs), units.n_users
    reach, p = half_width(gap.error, users), p_values(gap.mean, gap.error, users)
    # However alike a few users' differences are, they are no surer than that many coin tosses.
    least = 0.5 ** np.maximum(0, np.minimum((recalls != theirs).sum(axis=1), users) - 1)
    columns = {
        "retriever": names,
        "budget": budget,
        "segment": sample.name,
        "recall": units.mean(recalls),
        "baseline_recall": units.mean(theirs)[0],
        "delta": gap.mean,
        "ci_low": np.maximum(gap.mean - reach, -1),
        "ci_high": np.minimum(gap.mean + reach, 1),
        "std_error": gap.error,
        "p_value": p,
        "p_verdict": np.max([p, least, luck.p_values(gap)], axis=0),
        "folds": luck.folds,
        "folds_won": gap.folds_won,
        "users": users,
        "collapsed": sample.name == JUDGED
        and luck.folds > 1
        and _collapsed(units, recalls, theirs),
    }
    return pl.DataFrame(columns, nan_to_null=True)
