"""Verdicts that allow for how many comparisons were made. A comparison gets exactly one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from recs_core.comparison.statistics import ALPHA, holm
from recs_core.data.segment_names import EVERYONE
from recs_core.numerics.arrays import Float64Array, Mask

PAYS, LOSES, UNCLEAR = "pays", "loses", "unclear"
LEAST_USERS = 10
"""A segment with fewer gets no verdict, and so costs the others nothing."""


class Family(NamedTuple):
    """Rows that are corrected together."""

    rows: pl.DataFrame
    best_of: ArrayLike = 1
    """How many rivals each row's `other` was picked from."""


def with_verdicts(rows: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """Rows with the same figures are one test, whichever way round and under whatever names.

    So are `Auto` and its choice, and a retriever with and without a fallback that no request
    needed. A test may belong to several families, and the first of them decides it.
    """
    figures = pl.struct("budget", "users", "std_error", size=pl.col("delta").abs())
    rows = rows.with_columns(test=figures.rank("dense"))
    count = len(rows) + 1
    is_decided = np.zeros(count, bool)
    is_clear = np.zeros(count, bool)
    p_holm = np.ones(count)
    for family, best_of in _families(rows, baseline):
        tests, first, twin = np.unique(family["test"], return_index=True, return_inverse=True)
        strict = holm(family["p_strict"].to_numpy()[first])[twin]
        clear = are_clear(family["delta"].to_numpy(), strict, best_of)[first]
        corrected = holm(family["p_value"].to_numpy()[first])
        is_new = ~is_decided[tests]
        is_clear[tests[is_new]] = clear[is_new]
        p_holm[tests[is_new]] = corrected[is_new]
        is_decided[tests] = True

    test = rows["test"].to_numpy()
    delta = pl.col("delta")
    sign = pl.when(delta > 0).then(pl.lit(PAYS)).otherwise(pl.lit(LOSES))
    verdict = pl.when(pl.Series(is_clear[test])).then(sign).otherwise(pl.lit(UNCLEAR))
    return rows.drop("test", "p_strict").with_columns(p_holm=p_holm[test], verdict=verdict)


def are_clear(delta: Float64Array, p_holm: Float64Array, best_of: ArrayLike = 1) -> Mask:
    """The best of several equal rivals is best by luck, which gives a merge that many chances to
    seem to lose. A two-sided p allows for two chances, so beyond two a loss must be clearer.
    """
    chances = np.where(delta < 0, np.maximum(1, np.asarray(best_of) / 2), 1)
    return np.asarray(p_holm * chances < ALPHA)


def _families(rows: pl.DataFrame, baseline: str) -> Iterator[Family]:
    """Merges against their best member; against the best generator; and then, for each retriever
    from the baseline on, all others against it: for everyone, and apart from that in the segments.
    """
    is_pair = pl.col("retriever") != pl.col("other")
    rows = rows.filter(is_pair, pl.col("users") >= LEAST_USERS)
    for best_of in ("best_of_members", "best_of_singles"):
        for family in rows.filter(pl.col(best_of) > 0).partition_by("variant", "metric"):
            yield Family(family, family[best_of].to_numpy())
    rows = rows.with_columns(is_segment=pl.col("segment") != EVERYONE)
    rows = rows.sort(pl.col("other") != baseline, "is_segment", maintain_order=True)
    yield from map(Family, rows.partition_by("other", "is_segment", "variant", "metric"))
