"""The t test of a mean, and the correction for how many tests were run."""

import numpy as np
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


def detectable(error: float, users: int) -> float:
    """The smallest true difference that one such test finds four times in five."""
    return (t_quantile(1 - ALPHA / 2, users) + t_quantile(0.8, users)) * error
