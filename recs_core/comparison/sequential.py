"""Intervals that hold however often they are looked at.

They are the asymptotic confidence sequences of Waudby-Smith and others (arXiv 2103.06476).
"""

from math import log, sqrt
from typing import NamedTuple, Self

import numpy as np

from recs_core.comparison.paired import Sample
from recs_core.comparison.statistics import ALPHA
from recs_core.numerics.arrays import Float64Array, Mask

TUNING_USERS = 2000
"""Near so many users, the interval is closest to that of a single look."""


class Estimate(NamedTuple):
    delta: float
    error: float
    """NaN if there are too few users to tell."""
    users: int

    @classmethod
    def paired(cls, own: Float64Array, other: Float64Array) -> Self:
        """Each user has both figures."""
        differences = Sample.of(np.column_stack([own, other])).differences()
        return cls(float(differences.delta[0, 1]), float(differences.error[0, 1]), len(own))

    @classmethod
    def between(cls, outcome: Float64Array, before: Float64Array, is_treated: Mask) -> Self:
        """Of two groups of users, less what their figures from `before` foretell (CUPED)."""
        centred = before - before.mean()
        slope = (centred @ outcome) / (centred @ centred) if centred.any() else 0
        adjusted = outcome - slope * centred
        treated, others = (Sample.of(adjusted[arm]) for arm in (is_treated, ~is_treated))
        error = np.hypot(treated.errors()[0], others.errors()[0])
        return cls(float(treated.means()[0] - others.means()[0]), float(error), len(outcome))

    def half_width(self, tuning_users: int = TUNING_USERS) -> float:
        rho_squared = (-2 * log(ALPHA) + log(1 - 2 * log(ALPHA))) / tuning_users
        time = max(self.users, 1) * rho_squared
        return self.error * sqrt(2 * (time + 1) / time * log(sqrt(time + 1) / ALPHA))

    def interval(self) -> tuple[float, float]:
        return self.delta - self.half_width(), self.delta + self.half_width()

    def grown(self, factor: float) -> Self:
        """As it would be with so many times the users."""
        return self._replace(error=self.error / sqrt(factor), users=round(self.users * factor))
