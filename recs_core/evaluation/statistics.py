"""Paired t tests on per-user recall, and verdicts that allow for how many were run."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from recs_core.numerics.arrays import Float64Array

ALPHA = 0.05


def clustered_error(
    mean: Float64Array,
    squares: Float64Array,
    products: Float64Array,
    size_squares: float,
    size: float,
    users: int,
) -> Float64Array:
    """The standard error of a mean to which each user adds a total, and a count of values.

    It takes the sums over users of total², total · count, count² and count. It is NaN for one
    user, and so is all that follows from it.
    """
    if users < 2:
        return np.full(np.shape(mean), np.nan)
    spread = squares - 2 * mean * products + mean**2 * size_squares
    # Equal values leave a rounding error here, which would pass for a very precise estimate.
    spread = np.where(spread > 1e-10 * squares, spread, 0)
    return np.asarray(np.sqrt(spread * users / (users - 1)) / size)


def t_quantile(probability: float, users: int) -> float:
    return float(stdtrit(users - 1, probability))


def half_width(error: Float64Array, users: int) -> Float64Array:
    """Of the two-sided 95% interval."""
    return t_quantile(1 - ALPHA / 2, users) * error


def p_values(mean: Float64Array, error: Float64Array, users: int) -> Float64Array:
    """Two-sided."""
    with np.errstate(divide="ignore", invalid="ignore"):
        p = 2 * stdtr(users - 1, -np.abs(mean) / error)
    # Without any spread the t test says nothing, but the sign test still does.
    p = np.where(error > 0, p, 0.5 ** (users - 1))
    return np.where(mean == 0, 1.0, p)


def holm(p: Float64Array) -> Float64Array:
    """Holm's step-down correction (1979)."""
    order = np.argsort(p, kind="stable")
    corrected = np.empty(len(p))
    corrected[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)))
    return corrected


def holm_once_each(p: Float64Array, comparisons: pl.DataFrame) -> Float64Array:
    """`holm`, where equal rows of `comparisons`, as for Auto and its choice, are one test."""
    alike = comparisons.select(pl.struct(pl.all()).rank("dense")).to_series()
    _, first, twin = np.unique(alike, return_index=True, return_inverse=True)
    return holm(p[first])[twin]


def verdicts(delta: Float64Array, p_holm: Float64Array, rivals: ArrayLike = 1) -> list[str]:
    """`pays`, `loses` or `unclear`, against the best of so many `rivals`.

    The best of several equal rivals is best by luck, which gives a merge that many chances to
    seem to lose. A two-sided p allows for two chances, so beyond two a loss must be clearer.
    """
    pays = (delta > 0) & (p_holm < ALPHA)
    loses = (delta < 0) & (p_holm * np.maximum(1, np.asarray(rivals) / 2) < ALPHA)
    return list(map(str, np.select([pays, loses], ["pays", "loses"], "unclear")))


def detectable(error: float, users: int) -> float:
    """The smallest true difference that one such test finds four times in five."""
    return (t_quantile(1 - ALPHA / 2, users) + t_quantile(0.8, users)) * error
